package gateway

import "irca/internal/wire"

func (g *gateway) status(r *request, _ wire.Empty) (*wire.Status, error) {
	status := &wire.Status{
		TrustDomain:  r.state.Policy.TrustDomain,
		Revision:     r.state.Revision,
		PolicyDigest: r.state.Policy.Digest,
		PolicyError:  *g.policyFile.problem.Load(),
		Nodes:        g.registry.Status(r.state),
	}
	if warning := g.witness.rollback.Load(); warning != nil {
		status.Rollback = *warning
	}
	for _, d := range r.state.Records {
		if !d.IsWithdrawal() {
			status.Revoked = append(status.Revoked, d.Denial)
		}
	}
	return status, nil
}
