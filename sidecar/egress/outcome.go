package egress

import (
	"context"

	"irca/identity/det"
	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/ledger"
	"irca/sidecar/mcp"
)

// outcome answers irca/outcome {name: "node/tool", idempotency_key}, and runs nothing.
func (e *Egress) outcome(ctx context.Context, r request, path string) (*hop.Response, error) {
	capability, err := wire.ParseCapability(r.Name)
	if err != nil {
		return nil, wire.Refuse(wire.InvalidArguments, "%v", err)
	}
	if r.behalf.User && path != PathTools && path != PathAll && path != PathTools+"/"+capability.Node {
		return nil, wire.Absent(r.Name, "") // the user's token may be for this endpoint alone
	}
	params := func() jsonrpc.Object { return jsonrpc.Object{}.WithText("name", capability.Name) }
	d := r.callOf(capability.String(), r.Params.Get("idempotency_key").Text())
	d.Lookup = true
	d.canonical = func() []byte {
		parsed, _ := strictjson.Parse(params().JSON())
		return det.Canonical(mcp.MethodOutcome, parsed)
	}
	var status strictjson.Value
	err = e.deliver(ctx, d, func(l link) (err error) {
		if l.DET != "" { // or else the gateway has never placed the key
			status, err = (&mcp.Session{Version: mcp.Modern}).Call(ctx, l, mcp.MethodOutcome, params())
		}
		return err
	})
	state, detail := status.Get("state").Text(), ""
	switch {
	case wire.IsRefusal(err, wire.OutcomeUnknown):
		state, detail = ledger.Unknown, "the instance that got this key cannot be reached"
	case err != nil:
		return nil, err
	case state == ledger.Unknown:
		detail = "the call may have run, and will not run again under this key"
	case state == "" || state == ledger.Absent:
		state, detail = ledger.Unknown, "no write with this key has arrived in the last 24 hours"
	}
	answer := jsonrpc.Object{}.WithText("state", state)
	if decision := status.Get("decision_id").Text(); decision != "" {
		answer = answer.WithText("decision_id", decision)
	}
	if detail != "" {
		answer = answer.WithText("detail", detail)
	}
	return r.Answer(answer), nil
}
