package guard

import (
	"irca/internal/audit"
	"irca/internal/jsonrpc"
	"irca/sidecar/ledger"
	"irca/sidecar/mcp"
)

// An Origin is what the guard has to know of a request when its stream is
// resumed. It travels in event ids, under a seal, so nothing is kept meanwhile.
type Origin struct {
	Needs    []string `json:"n,omitzero"` // what the caller must still reach
	Request  string   `json:"r,omitzero"` // the jsonrpc.Key of its id, if its answer matters
	Task     bool     `json:"t,omitzero"` // its answer may start a task
	Claim    int64    `json:"c,omitzero"` // of a write
	Decision string   `json:"d,omitzero"` // of a write
	User     string   `json:"u,omitzero"` // who alone may resume it
}

// Origin describes the request that the pass's stream answers.
func (p *Pass) Origin() Origin {
	if p.resumed != nil {
		return *p.resumed
	}
	o := Origin{Needs: p.needs, User: p.Claims.UserName()}
	if p.Tool != nil {
		o.Needs, o.Task = []string{p.Tool.Name}, p.mcp.MayStartTask()
	}
	if p.ticket != nil {
		o.Claim, o.Decision = p.ticket.ID(), p.Claims.DecisionID
	}
	if o.Task || p.ticket != nil || p.isCounted() {
		o.Request = jsonrpc.Key(p.mcp.ID)
	}
	return o
}

// AwaitedID returns the jsonrpc.Key of the response that Answered and Started want, or "".
func (p *Pass) AwaitedID() string {
	if p.resumed == nil && p.ticket == nil && !p.isCounted() && (p.Tool == nil || !p.mcp.MayStartTask()) {
		return ""
	}
	return p.Origin().Request
}

// Started makes a task the caller's, if its call had opted in to one.
func (p *Pass) Started(response jsonrpc.Frame, private bool) error {
	origin := p.Origin()
	if !origin.Task {
		return nil
	}
	id := mcp.StartedTask(response)
	if id == "" {
		return nil
	}
	return p.guard.Ledger.AddTask(ledger.Task{ID: id, Caller: p.Owner(), Capability: origin.Needs[0], Private: private})
}

// answeredLate settles a write whose first stream ended without its answer. If that fails, the outcome stays unknown.
func (p *Pass) answeredLate(outcome ledger.Outcome) {
	g, origin := p.guard, p.resumed
	if g.Ledger.Resolve(origin.Claim, origin.Decision, outcome) == nil {
		_ = g.Audit.Append(&audit.Record{
			Event: audit.Completed, ID: origin.Decision, Caller: p.peer.Name,
			Capability: g.capability(origin.Needs[0]), Outcome: stateOf(outcome), Detail: "on a resumed stream",
		})
	}
}
