package gateway

import (
	"cmp"

	"irca/identity/det"
	"irca/internal/wire"
)

func (g *gateway) authorize(r *request, in wire.AuthorizeRequest) (*wire.Authorization, error) {
	r.subject = cmp.Or(in.Capability, in.Node)
	return g.mint.Authorize(r.caller(in.Channels), in)
}

func (g *gateway) fileCall(r *request, in wire.Filing) (*wire.Approved, error) {
	r.subject = in.Capability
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
