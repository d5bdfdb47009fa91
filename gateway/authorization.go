package gateway

import (
	"cmp"

	"irca/identity/det"
	"irca/internal/wire"
)

func (g *gateway) authorize(r *request, in wire.AuthorizeRequest) (*wire.Authorization, error) {
	r.subject = cmp.Or(in.Capability, in.Node)
	if wire.IsHex(in.TraceID, 32) {
		r.trace = in.TraceID
	}
	caller := r.caller(in.Channels)
	parent, err := g.mint.Parent(caller, in)
	if err != nil {
		return nil, err
	}
	if parent != nil {
		r.trace, r.parent, in.Actor = parent.TraceID, parent.DecisionID, cmp.Or(in.Actor, parent.Actor)
	}
	return g.mint.Authorize(caller, in, parent)
}

func (g *gateway) fileCall(r *request, in wire.Filing) (*wire.Approved, error) {
	if r.subject = in.Capability; wire.IsHex(in.Unused, 32) {
		r.parent = in.Unused
	}
	return g.mint.File(r.caller(in.Channels), in)
}

func (g *gateway) spend(r *request, in wire.Spend) (*wire.Spent, error) {
	return g.mint.Spend(r.caller(nil), in)
}

func (g *gateway) refund(r *request, in wire.Refund) (wire.Empty, error) {
	return wire.Empty{}, g.mint.Refund(r.caller(nil), in)
}

func (g *gateway) keys(r *request, _ wire.Empty) (*wire.KeySet, error) {
	set := new(wire.KeySet)
	for _, key := range r.state.Keys.VerificationKeys() {
		set.Keys = append(set.Keys, wire.PublicKey{ID: det.KeyID(key), Key: det.PASERK(key)})
	}
	return set, nil
}
