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
	d := delivery{AuthorizeRequest: wire.AuthorizeRequest{Node: node}}
	if r.Class() == mcp.Call {
		d = r.callOf(wire.Capability{Node: node, Name: r.Name}.String(), r.http.Header.Get(IdempotencyHeader))
		d.canonical = func() []byte { return det.Canonical(r.Method, r.Params) }
	}
	// A session lives on one instance, whose id the egress puts in front of the session's.
	session := r.http.Header.Get(mcp.SessionHeader)
	instance, session, sticky := strings.Cut(session, ".")
	if instance != "" && !sticky {
		return nil, mcp.SessionGone()
	}
	d.Instance = instance
	if r.http.Method == http.MethodGet || r.Method == mcp.MethodListen {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		stop := context.AfterFunc(e.streams, cancel)
		context.AfterFunc(ctx, func() { stop() })
	}

	err = e.deliver(ctx, d, func(l link) error {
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
		if resp, err = l.Do(ctx, out); err != nil {
			return err
		}
		mcp.TrimResponse(resp)
		if id := resp.Header.Get(mcp.SessionHeader); id != "" {
			resp.Header.Set(mcp.SessionHeader, l.Target.Instance+"."+id)
		}
		return nil
	})
	if sticky && wire.IsRefusal(err, wire.UpstreamUnavailable) {
		return nil, mcp.SessionGone() // a new session can start on another instance
	}
	return resp, err
}

// callOf starts the delivery of a call that r asks for.
func (r request) callOf(capability, idempotencyKey string) delivery {
	return delivery{AuthorizeRequest: wire.AuthorizeRequest{Capability: capability, IdempotencyKey: idempotencyKey, TraceID: r.TraceID(r.http.Header)}}
}
