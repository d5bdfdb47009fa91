package egress

import (
	"context"
	"net/http"
	"strings"

	"irca/identity/det"
	"irca/internal/hop"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// serveNode passes a message to one node and its answer back, both unchanged.
func (e *Egress) serveNode(ctx context.Context, r request, node string) (resp *hop.Response, err error) {
	d := delivery{AuthorizeRequest: r.behalf.Request(), parents: r.parents, once: r.ChangesTask()}
	d.Node = node
	if r.IsCall() {
		d = r.callOf(wire.Capability{Node: node, Name: r.Capability()}.String(), r.http.Header.Get(IdempotencyHeader))
		d.canonical = func() []byte { return det.Canonical(r.Method, r.Params) }
		d.arguments, d.dropMeta = det.Arguments(r.Method, r.Params), func() { r = r.withoutBoundMeta() }
	}
	// A session lives on one instance, whose id the egress puts in front of the session's.
	session := r.http.Header.Get(mcp.SessionHeader)
	instance, session, sticky := strings.Cut(session, ".")
	if instance != "" && !sticky {
		return nil, mcp.SessionGone()
	}
	d.Instance = instance
	if r.http.Method == http.MethodGet || r.Method == mcp.MethodListen {
		var release func()
		ctx, release = e.untilShutdown(ctx)
		context.AfterFunc(ctx, release)
	}

	send := func(l link) (*hop.Response, error) {
		if l.Target.IsAgent() {
			return nil, d.absent()
		}
		out := mcp.Forward(r.http)
		if sticky {
			out.Header.Set(mcp.SessionHeader, session)
		}
		if sticky && l.Target.Instance != instance { // the call's idempotency key lives elsewhere
			out.Header.Delete(mcp.SessionHeader)
		}
		if r.stdio && r.Version != "" {
			mcp.SetMirrors(&out.Header, l.Mirrors, r.Arguments())
		}
		resp, err := l.Do(ctx, out)
		if err == nil && resp.Header.Get(mcp.SessionHeader) != "" {
			resp.Header.Set(mcp.SessionHeader, l.Target.Instance+"."+resp.Header.Get(mcp.SessionHeader))
		}
		return resp, err
	}
	if sought := r.sought(); sought != "" && !sticky && d.IdempotencyKey == "" {
		resp, err = e.seek(ctx, d, node, sought, send)
	} else {
		resp, err = e.fetch(ctx, d, send)
	}
	switch {
	case err == nil:
		mcp.TrimResponse(resp)
	case sticky && wire.IsRefusal(err, wire.UpstreamUnavailable):
		return nil, mcp.SessionGone() // a new session can start on another instance
	case r.Class() == mcp.Unknown && wire.IsRefusal(err, wire.NotFound):
		return nil, r.NoSuchMethod()
	case r.Method == mcp.MethodCallTool && wire.IsRefusal(err, wire.InvalidArguments) && !r.Params.Get("task").Exists():
		return r.Answer(mcp.ToolRefusal(wire.AsRefusal(err, wire.InvalidArguments, ""))), nil
	case r.Method == mcp.MethodGetPrompt && wire.IsRefusal(err, wire.NotFound):
		fault := mcp.NoSuchPrompt("")
		fault.Refusal.ID = wire.AsRefusal(err, wire.NotFound, "").ID // under which the gateway recorded it
		return nil, fault
	}
	return resp, err
}

// callOf starts the delivery of a call that r asks for.
func (r request) callOf(capability, idempotencyKey string) delivery {
	d := delivery{AuthorizeRequest: r.behalf.Request(), parents: r.parents, trace: r.trace}
	d.Capability, d.IdempotencyKey, d.TraceID = capability, idempotencyKey, r.trace.TraceID
	return d
}
