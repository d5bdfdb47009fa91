package mesh

import (
	"context"
	"net/http"
	"path"

	"irca/sidecar/chain"
	"irca/sidecar/egress"
	"irca/sidecar/ingress"
	"irca/sidecar/upstream"
)

// A Caller is the node that made a request, as its certificate and the gateway's DET prove.
type Caller struct {
	Node     string
	ID       string // its SPIFFE ID
	Decision string // the id that irca why explains
}

type (
	servedKey struct{}
	actorKey  struct{}
)

// served is what a context keeps of the request that it serves.
type served struct {
	Caller
	traceparent, tracestate string
}

func withCaller(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.ServeHTTP(w, r.WithContext(WithRequest(r.Context(), r.Header)))
	})
}

// WithRequest returns ctx with the caller and the chain of the guarded request that had header.
// A handler's own context has them already. This is for work that has another,
// as a tool does in a session of the MCP SDK. It trusts the header.
func WithRequest(ctx context.Context, header http.Header) context.Context {
	s := served{traceparent: header.Get(chain.ParentKey), tracestate: header.Get(chain.StateKey)}
	if decision := header.Get(ingress.DecisionHeader); decision != "" {
		id := header.Get(upstream.CallerHeader)
		s.Caller = Caller{Node: path.Base(id), ID: id, Decision: decision}
	}
	return context.WithValue(ctx, servedKey{}, s)
}

// CallerFrom returns the caller of the request that ctx serves. The node's own
// requests, for the handler's tools or its card, have none.
func CallerFrom(ctx context.Context) (Caller, bool) {
	s, _ := ctx.Value(servedKey{}).(served)
	return s.Caller, s.Caller != Caller{}
}

// WithActor returns a context whose calls are made for actor. A chain that has an actor keeps it, and refuses another.
func WithActor(ctx context.Context, actor string) context.Context {
	return context.WithValue(ctx, actorKey{}, actor)
}

// carry puts in header what ctx says of a call. A tracer's own traceparent stays, since tracestate names the parent.
func carry(ctx context.Context, header http.Header) {
	if actor, _ := ctx.Value(actorKey{}).(string); actor != "" {
		header.Set(egress.ActorHeader, actor)
	}
	s, _ := ctx.Value(servedKey{}).(served)
	if s.traceparent != "" && header.Get(chain.ParentKey) == "" {
		header.Set(chain.ParentKey, s.traceparent)
	}
	if s.tracestate != "" {
		header.Set(chain.StateKey, s.tracestate)
	}
}
