package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"irca/gateway/store"
	"irca/identity"
	"irca/identity/platform"
	"irca/internal/audit"
	"irca/internal/wire"
)

const (
	platformTimeout = 5 * time.Second

	// These bound the work for the API server or the SPIRE agent, in each platformPool.
	maxPlatformCalls           = 64
	maxPlatformCallsPerAddress = 8

	// outlivesRetention keeps a departed key until the last records that it signed have been pruned.
	outlivesRetention = 7 * 24 * time.Hour
)

// Platforms can vouch for an instance in place of a join token. Each is optional.
type Platforms struct {
	Kubernetes *platform.Cluster
	SPIFFE     *platform.WorkloadAPI
}

func (p Platforms) verifier(name string) (platform.Verifier, error) {
	switch {
	case name == platform.Kubernetes && p.Kubernetes != nil:
		return p.Kubernetes, nil
	case name == platform.SPIFFE && p.SPIFFE != nil:
		return p.SPIFFE, nil
	}
	return nil, wire.Refuse(wire.PolicyDenied, "this gateway takes no word from the platform %.40q: start it with --kubernetes-api or --spiffe-socket, or use a join token", name)
}

func (r *request) pin() identity.Pin { return identity.PinOf(r.state.Keys.Root.Cert) }

// A platformPool has limits of its own, so that strangers cannot crowd out renewals.
type platformPool string

const (
	strangers platformPool = "strangers"
	knownKeys platformPool = "known keys"
)

// askPlatform runs ask within the limits, and turns its error into a refusal.
func (g *gateway) askPlatform(r *request, pool platformPool, ask func(context.Context) error) error {
	asker := string(pool) + " " + r.address
	if !g.askers.Enter(asker) {
		return wire.Refuse(wire.RateLimited, "the gateway is checking %d tokens from this address already; try again", maxPlatformCallsPerAddress)
	}
	defer g.askers.Leave(asker)
	if !g.attesting.Enter(string(pool)) {
		return wire.Refuse(wire.RateLimited, "the gateway is checking %d tokens already; try again", maxPlatformCalls)
	}
	defer g.attesting.Leave(string(pool))
	ctx, cancel := context.WithTimeout(r.ctx, platformTimeout)
	defer cancel()
	switch err := ask(ctx); {
	case errors.Is(err, platform.ErrRejected):
		return wire.Refuse(wire.PolicyDenied, "%v", err)
	case err != nil:
		g.Logger.Error("could not ask the platform", "error", err)
		return wire.Refuse(wire.GatewayUnavailable, "the gateway got no answer from Kubernetes or the Workload API; try again, and see the gateway's log if it lasts").Because(err.Error())
	}
	return nil
}

// admitAttested is asked at each renewal too, so an instance ends with its pod, its SPIFFE ID or its line in the policy.
func (g *gateway) admitAttested(r *request, a store.Applicant, word wire.Attestation) (w platform.Workload, isNew bool, err error) {
	verifier, err := g.Platforms.verifier(word.Platform)
	if err != nil {
		return w, false, err
	}
	if word.Token == "" {
		return w, false, wire.Refuse(wire.Malformed, "the attestation has no token")
	}
	pool := strangers
	if known, err := g.store.IsAttested(a.Instance); err != nil {
		return w, false, err
	} else if known { // and the challenge has shown that the applicant holds it
		pool = knownKeys
	}
	if err := g.askPlatform(r, pool, func(ctx context.Context) (err error) {
		w, err = verifier.Verify(ctx, word.Token, r.pin(), a.Instance)
		return err
	}); err != nil {
		return w, false, err
	}
	// The answer is the same whether or not the policy has the node.
	if kind, _ := identity.ParseHolder(a.Node); kind != identity.Node || !r.state.Policy.Enrols(a.Node, w.Name) {
		return w, false, wire.Refuse(wire.PolicyDenied, "the policy does not let %s enrol as %s: list it under that node's service_accounts or spiffe_ids", w.Name, a.Node)
	}
	isNew, err = g.store.AdmitAttested(a, w.PodUID, g.Now(), g.Now().Add(g.SVIDLifetime))
	return w, isNew, err
}

// voucher lets a sidecar that knows the gateway's SPIFFE ID learn the mesh's root.
func (g *gateway) voucher(r *request, _ wire.Empty) (voucher *wire.Attestation, err error) {
	if g.Platforms.SPIFFE == nil {
		return nil, wire.Refuse(wire.NotFound, "this gateway has no SPIFFE ID from a Workload API: start it with --spiffe-socket")
	}
	err = g.askPlatform(r, strangers, func(ctx context.Context) (err error) {
		voucher, err = g.Platforms.SPIFFE.Voucher(ctx, r.pin())
		return err
	})
	return voucher, err
}

// forgetDeparted drops the attested instances whose last certificate expired a lifetime ago.
func (g *gateway) forgetDeparted() error {
	if g.Platforms == (Platforms{}) {
		return nil
	}
	retention := cmp.Or(g.AuditRetention, audit.DefaultRetention)
	dropped, err := g.store.DropDeparted(g.Now().Add(-g.SVIDLifetime), g.Now().Add(-retention-outlivesRetention))
	if err != nil || !dropped {
		return err
	}
	return g.registry.Sweep()
}
