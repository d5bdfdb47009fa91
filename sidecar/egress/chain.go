package egress

import (
	"cmp"
	"context"

	"irca/internal/wire"
	"irca/sidecar/chain"
	"irca/sidecar/mcp"
)

// parentsOf returns the calls that a request with trace context c may continue, and has behalf inherit their actor.
func (e *Egress) parentsOf(ctx context.Context, c chain.Context, behalf *wire.Behalf) (chain.Parents, error) {
	if e.Chains == nil || c.TraceID == "" || behalf.User {
		return nil, nil
	}
	parents, err := e.Chains.Find(ctx, c)
	if len(parents) > 0 {
		behalf.Actor = cmp.Or(behalf.Actor, parents[0].Actor) // the gateway refuses another
	}
	return parents, err
}

// findChain finds the chain of a request that sets a server to work. The rest of MCP can make no loop.
func (e *Egress) findChain(ctx context.Context, r *request) (err error) {
	if r.IsCall() || r.Method == mcp.MethodReadResource {
		r.trace = chain.Read(r.http.Header, r.Meta())
		r.parents, err = e.parentsOf(ctx, r.trace, &r.behalf)
	}
	return err
}

// without returns the nodes that a search leaves out. Outside a chain, a server finds its own tools.
func (e *Egress) without(parents chain.Parents) []string {
	if len(parents) == 0 && !e.IsAgent {
		return nil
	}
	return append(parents.Visited(), e.Node)
}
