package mint

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"slices"

	"irca/gateway/registry"
	"irca/gateway/store"
	"irca/identity/det"
	"irca/internal/wire"
)

// place routes a write that has the caller's own idempotency key. Only the
// ledger that saw the key first can tell whether it ran, so the key goes there
// or nowhere. A lookup of a key that was never placed has no route and no error.
func (m *Mint) place(caller registry.Caller, req wire.AuthorizeRequest, routes []registry.Route, claims *det.Claims) (*registry.Route, error) {
	use := keyUse(caller, req)
	use.Decision = claims.DecisionID
	if allowed := allowedBy(req, routes); len(allowed) > 0 {
		target := rendezvous(use.Key, allowed).Target
		use.Proposed = store.Placement{Instance: target.Instance, Boot: target.Boot}
	}
	placed, err := m.placement(req, use)
	switch {
	case errors.Is(err, store.ErrTooManyKeys):
		return nil, wire.Refuse(wire.RateLimited, "%s has %d idempotency keys in use; wait for some to expire", caller.Node, store.MaxPlacements)
	case err != nil:
		return nil, err
	case placed == store.Placement{} && req.Lookup:
		return nil, nil
	case placed == store.Placement{}:
		return pick(req, routes) // which says why nothing was proposed
	}
	at := slices.IndexFunc(routes, func(r registry.Route) bool { return r.Target.Instance == placed.Instance })
	if at < 0 || slices.Contains(req.Avoid, placed.Instance) {
		return nil, errKeyStranded()
	}
	claims.IdempotencyKey, claims.FirstBoot = req.IdempotencyKey, placed.Boot
	return &routes[at], nil
}

// unroutable returns the refusal for a capability that has no route. If it is
// merely down, "nothing ran" would be a lie about a key that was sent before.
func (m *Mint) unroutable(caller registry.Caller, req wire.AuthorizeRequest, refusal error) error {
	if req.IdempotencyKey == "" || !registry.IsDown(refusal) {
		return refusal
	}
	placed, err := m.placement(req, keyUse(caller, req))
	switch {
	case err != nil:
		return err
	case placed != store.Placement{}:
		return errKeyStranded()
	}
	return refusal
}

func (m *Mint) placement(req wire.AuthorizeRequest, use store.KeyUse) (store.Placement, error) {
	if req.Lookup {
		return m.Store.Placement(use.Key)
	}
	return m.Store.Place(use, m.Now())
}

func errKeyStranded() error {
	return wire.Refuse(wire.OutcomeUnknown, "the instance that first got this idempotency key cannot be reached, and no other may run it; "+
		"repeat the call later with the same key, or find out whether it took effect before using a new one")
}

func keyUse(caller registry.Caller, req wire.AuthorizeRequest) store.KeyUse {
	owner := wire.Owner(caller.Node, req.Behalf().UserName())
	return store.KeyUse{Key: store.PlacementKey(owner, req.Capability, det.KeyHash(req.IdempotencyKey)), Caller: caller.Node, Unused: req.Unused}
}

// rendezvous picks by hash, so that a key finds the same ledger even if a
// restore of the gateway has lost its placement.
func rendezvous(key []byte, routes []registry.Route) registry.Route {
	weight := func(r registry.Route) []byte {
		sum := sha256.Sum256(slices.Concat(key, []byte(r.Target.Instance)))
		return sum[:]
	}
	return slices.MaxFunc(routes, func(a, b registry.Route) int { return bytes.Compare(weight(a), weight(b)) })
}
