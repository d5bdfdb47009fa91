package chain

import (
	"context"
	"slices"

	"irca/internal/wire"
)

// A Finder knows the calls that a node serves.
type Finder interface {
	// Find returns the calls that a request with trace context c may continue. Every error is a refusal.
	Find(ctx context.Context, c Context) (Parents, error)
}

// A Parent is a call that a node was asked to serve.
type Parent struct {
	DET     string   `json:"det"`
	TraceID string   `json:"trace_id"`
	Actor   string   `json:"actor,omitempty"`
	Visited []string `json:"visited_nodes"`
}

// Parents are the calls that a request may continue, newest first. There are several
// only if its trace context tells no more than the trace. They have one actor.
type Parents []Parent

// Continue makes req a child of the parent that lets it reach its target, if one does.
// So two branches of a trace that meet at a node are not taken for a cycle.
func (ps Parents) Continue(req *wire.AuthorizeRequest) {
	if len(ps) == 0 {
		return
	}
	target := req.Node
	if capability, err := wire.ParseCapability(req.Capability); err == nil {
		target = capability.Node
	}
	p := ps[max(0, slices.IndexFunc(ps, func(p Parent) bool { return len(p.Visited) < wire.MaxHops && !slices.Contains(p.Visited, target) }))]
	req.Parent, req.TraceID = p.DET, p.TraceID
}

// Visited returns the nodes that a request has passed, whichever parent is its own.
func (ps Parents) Visited() []string {
	if len(ps) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(ps[0].Visited), func(node string) bool {
		return slices.ContainsFunc(ps, func(p Parent) bool { return !slices.Contains(p.Visited, node) })
	})
}
