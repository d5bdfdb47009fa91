package ingress

import (
	"irca/identity"
	"irca/internal/hop"
	"irca/sidecar/chain"
	"irca/sidecar/guard"
	"irca/sidecar/mcp"
)

// handOn gives an MCP server the trace context by which its own calls join the chain, and its own spans the trace.
func (in *Ingress) handOn(pass *guard.Pass, peer *identity.Peer, out *hop.Request, m *mcp.Message) error {
	switch {
	case !m.IsCall() && m.Method != mcp.MethodReadResource || m.Method == mcp.MethodOutcome:
	case in.Delegates:
		task := m.MayStartTask()
		handed, err := in.enter(pass, chain.Call{Peer: peer, Context: chain.Read(out.Header, m.Meta()), Task: task}, out)
		if err != nil {
			return err
		}
		out.Body = handed.InMeta(out.Body, m.Params)
	case pass.Span != nil:
		handed := chain.Context(pass.Span.Context())
		handed.SetHeader(&out.Header)
		out.Body = handed.InMeta(out.Body, m.Params)
	case pass.Claims.SpansTraces():
		pass.SetTrace(chain.Read(out.Header, m.Meta()).TraceID)
	}
	return nil
}

// enter makes a call a parent, and puts its trace context in out's header.
func (in *Ingress) enter(pass *guard.Pass, call chain.Call, out *hop.Request) (chain.Context, error) {
	call.Token, call.Claims = pass.Token, pass.Claims
	if pass.Span != nil {
		call.Context, call.Traced = chain.Context(pass.Span.Context()), true
	}
	handed, leave, err := in.Chains.Enter(call)
	if err != nil {
		return handed, err
	}
	pass.MakeParent(leave)
	if pass.Claims.SpansTraces() {
		pass.SetTrace(handed.TraceID)
	}
	handed.SetHeader(&out.Header)
	return handed, nil
}

// isOwnEgress reports whether req is a question to the table of calls, from one who may ask it.
func (in *Ingress) isOwnEgress(peer *identity.Peer, req *hop.Request) bool {
	g := in.Guard
	return req.Path == chain.Path && peer.Name == g.Node && g.Identity.Check(*peer, g.Now()) == nil && !g.State.State().Denials.HasInstance(peer.Name, peer.Instance)
}
