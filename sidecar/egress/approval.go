package egress

import (
	"bytes"
	"context"

	"irca/identity/det"
	"irca/internal/jsonrpc"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// file puts to the gateway a call that the ingress behind l will not run without approval.
// If the call has one, d is ready for another attempt. The egress keeps nothing in between.
func (e *Egress) file(ctx context.Context, d *delivery, l link) error {
	if d.dropMeta != nil {
		d.dropMeta()
	}
	d.inDoubt, d.Unused = false, l.DecisionID // no attempt without an approval can have run
	call := d.canonical()
	if err := wire.CheckApprovalCall(call); err != nil {
		return err
	}
	var approved wire.Approved
	if err := e.ask(ctx, wire.PathFileCall, wire.Filing{
		Capability: d.Capability, Call: call, Behalf: d.Behalf(), Channels: d.Channels,
		IdempotencyKey: d.IdempotencyKey, Instance: l.Target.Instance, Unused: l.DecisionID,
	}, &approved); err != nil {
		return err
	}
	salt, err := det.ParseSalt(approved.Salt)
	d.ApprovalID, d.salt, d.ParamsDigest = approved.ID, approved.Salt, det.Digest(salt, call)
	return err
}

// withoutBoundMeta returns r without the keys of _meta that a digest covers. Clients put a new
// value there at each repeat, so the approver can neither see nor approve the one that would run.
func (r request) withoutBoundMeta() request {
	var kept jsonrpc.Object
	for name, value := range r.Meta().Members() {
		if det.IsTransportKey(name) {
			kept = kept.With(name, value.Raw())
		}
	}
	if !r.Meta().Exists() {
		return r
	}
	return r.withMeta(kept)
}

// withMeta returns r with some of the _meta that it has.
func (r request) withMeta(kept jsonrpc.Object) request {
	req := *r.http
	req.Body = bytes.Join(jsonrpc.Splice(req.Body, jsonrpc.Edit{At: jsonrpc.SpanOf(r.Meta()), With: kept.JSON()}), nil)
	r.http = &req
	r.Message, _ = mcp.Parse(req.Body) // it has been parsed with more in it
	return r
}
