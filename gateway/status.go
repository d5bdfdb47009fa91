package gateway

import (
	"maps"
	"slices"

	"irca/gateway/state"
	"irca/identity"
	"irca/internal/wire"
)

func (g *gateway) status(r *request, _ wire.Empty) (*wire.Status, error) {
	status, err := g.statusAt(r.state)
	if err != nil {
		return nil, err
	}
	return status, g.viewed(r)
}

// briefStatus has none of the status's lists, since each open page of the dashboard asks for it every two seconds.
func (g *gateway) briefStatus(s *state.Snapshot) (*wire.Status, error) {
	pending, err := g.waiting(s)
	status := &wire.Status{TrustDomain: s.Policy.TrustDomain, Revision: s.Revision, PolicyError: *g.policyFile.problem.Load(), Pending: len(pending)}
	if warning := g.witness.rollback.Load(); warning != nil {
		status.Rollback = *warning
	}
	return status, err
}

func (g *gateway) statusAt(s *state.Snapshot) (*wire.Status, error) {
	status, err := g.briefStatus(s)
	if err != nil {
		return nil, err
	}
	status.PolicyDigest, status.Search, status.Nodes = s.Policy.Digest, g.finder.status(), g.registry.Status(s)
	for _, d := range s.Denied() {
		if !d.IsWithdrawal() {
			status.Revoked = append(status.Revoked, d.Denial)
		}
	}
	if status.Operators, err = g.operatorStatus(s); err != nil {
		return nil, err
	}
	return status, nil
}

func (g *gateway) operatorStatus(s *state.Snapshot) (operators []wire.OperatorStatus, _ error) {
	keys, err := g.store.OperatorKeys()
	for _, holder := range slices.Sorted(maps.Keys(keys)) {
		var status wire.OperatorStatus
		_, status.Name = identity.ParseHolder(holder)
		status.Keys = slices.DeleteFunc(keys[holder], func(id string) bool { return s.Denials.HasInstance(holder, id) })
		if operator, ok := s.Policy.Operator(status.Name); ok {
			for _, right := range operator.Rights {
				status.Rights = append(status.Rights, string(right))
			}
		}
		operators = append(operators, status)
	}
	return operators, err
}
