package mint

import (
	"slices"

	"irca/gateway/approval"
	"irca/gateway/registry"
	"irca/internal/wire"
)

// File puts a call to a person, or returns the approval that it has.
func (m *Mint) File(caller registry.Caller, filing wire.Filing) (*wire.Approved, error) {
	req := filing.Request()
	req.Capability, req.IdempotencyKey, req.Unused = filing.Capability, filing.IdempotencyKey, filing.Unused
	if err := validate(req); err != nil {
		return nil, err
	}
	capability, err := wire.ParseCapability(req.Capability)
	if err != nil {
		return nil, wire.Refuse(wire.Malformed, "%v", err)
	}
	routes, err := m.Registry.Routes(caller, capability)
	if err != nil {
		return nil, err
	}
	offer := routes[max(0, slices.IndexFunc(routes, func(r registry.Route) bool { return r.Target.Instance == filing.Instance }))].Offer
	if !offer.Rule.MayNeedApproval() {
		return nil, wire.Refuse(wire.StaleState, "the policy asks for no approval of %s; repeat the call", capability)
	}
	if err := m.release(caller, req); err != nil {
		return nil, err
	}
	return m.Approvals.File(approval.Call{
		Filing: filing, Caller: caller.Node, SchemaDigest: offer.Definition.Digest, Disclose: offer.Rule.Disclose, PolicyDigest: caller.State.Policy.Digest,
		Offered: func(digest string) bool { return len(withDefinition(routes, digest)) > 0 },
	})
}

// release unties a call from the instance that refused it, which may be gone by the time a person has decided.
func (m *Mint) release(caller registry.Caller, req wire.AuthorizeRequest) error {
	use := keyUse(caller, req)
	if req.IdempotencyKey == "" {
		return m.twins.release(m.Store, use.Key, req.Unused, m.Now())
	}
	_, err := m.Store.Place(use, m.Now()) // which proposes nowhere
	return err
}

// approvedRoutes returns the routes to the definition for which req's call was approved.
func (m *Mint) approvedRoutes(caller registry.Caller, req wire.AuthorizeRequest, routes []registry.Route) ([]registry.Route, error) {
	digest, err := m.Approvals.Covers(caller.Node, req)
	if err != nil {
		return nil, err
	}
	if routes = withDefinition(routes, digest); len(routes) == 0 {
		return nil, wire.Refuse(wire.SchemaChanged, "the definition of %s has changed since this call was approved; look it up, and ask again", req.Capability)
	}
	return routes, nil
}

func withDefinition(routes []registry.Route, digest string) []registry.Route {
	return slices.DeleteFunc(slices.Clone(routes), func(r registry.Route) bool { return r.Offer.Definition.Digest != digest })
}
