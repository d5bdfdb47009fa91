package evidence

import (
	"cmp"
	"slices"
	"time"

	"irca/identity"
	"irca/internal/audit"
	"irca/internal/wire"
)

// The outcomes of a Step that no ingress records.
const (
	Granted = "granted" // and not known to have reached the server
	Running = "running" // or its end is not on record
	Refused = "refused"
	Repeat  = "repeated" // it got the stored outcome of an earlier try
)

// A Step is one call of a chain, or one try at it.
type Step struct {
	ID         string    `json:"id"` // of its decision, or of the gateway's refusal
	Caller     string    `json:"caller"`
	Capability string    `json:"capability"`
	Actor      string    `json:"actor,omitzero"`
	Purpose    string    `json:"purpose,omitzero"`
	Start      time.Time `json:"start"`
	End        time.Time `json:"end,omitzero"` // by the clock of the log that says so

	Outcome  string      `json:"outcome"`
	Reason   wire.Reason `json:"reason,omitzero"`
	Cause    string      `json:"cause,omitzero"`
	Approval *Approval   `json:"approval,omitzero"`

	Calls []*Step `json:"calls,omitempty"` // those that its server made, in order

	parent string
}

// An Approval is where a step stands with the person who has to approve it.
type Approval struct {
	ID       string             `json:"id"`
	State    wire.ApprovalState `json:"state"`
	Operator string             `json:"operator,omitzero"`
	Reason   string             `json:"reason,omitzero"`
	Decided  time.Time          `json:"decided,omitzero"`
}

// A tree grows from a trail in causal order.
type tree struct {
	roots     []*Step
	steps     map[string]*Step   // by decision id and by DET; the latest, if a scoped DET has several
	running   map[string][]*Step // by decision id
	approvals map[string]*Approval
}

// chainOf returns the calls in a trail, each under the one that it was made for.
func chainOf(trail []Entry) []*Step {
	t := tree{steps: map[string]*Step{}, running: map[string][]*Step{}, approvals: map[string]*Approval{}}
	for _, e := range trail {
		if e.Log == audit.GatewayName {
			t.decided(e)
		} else {
			t.served(e)
		}
	}
	// A chain's first call may be known only from an ingress, whose clock may be ahead.
	return slices.DeleteFunc(t.roots, func(s *Step) bool {
		first := t.steps[s.parent]
		if first == nil || first.parent != "" {
			return false
		}
		first.Calls = append(first.Calls, s)
		slices.SortStableFunc(first.Calls, func(a, b *Step) int { return a.Start.Compare(b.Start) })
		return true
	})
}

func (t *tree) decided(e Entry) {
	switch e.Event {
	case audit.Granted:
		if e.ApprovalID == "" {
			t.add(e)
			return
		}
		// An egress learns that a call has its approval only by trying it without. That is one call to its caller.
		siblings := t.siblings(e)
		for i, s := range slices.Backward(*siblings) {
			if s.Caller == e.Caller && s.Capability == e.Capability && s.Reason == wire.ApprovalRequired && s.Approval == nil {
				*siblings = slices.Delete(*siblings, i, i+1)
				break
			}
		}
		t.add(e).Approval = t.approval(e.ApprovalID)
	case audit.ApprovalRequested:
		t.approval(e.ApprovalID)
	case audit.Approved, audit.Rejected:
		a := t.approval(cmp.Or(e.ApprovalID, e.ID))
		_, a.Operator = identity.ParseHolder(e.Caller)
		a.State, a.Reason, a.Decided = wire.ApprovalState(e.Event), e.Purpose, e.Time
	case audit.Refused:
		// The answer to a filing names the try that was refused for want of approval.
		s := t.steps[e.Parent]
		if s == nil || s.Caller != e.Caller || s.Capability != e.Capability || s.Outcome != Granted && s.Reason != wire.ApprovalRequired {
			s = t.add(e)
		}
		s.refuse(e)
		s.Approval = t.approvals[e.ID]
	}
}

func (t *tree) served(e Entry) {
	s := cmp.Or(t.steps[e.ID], t.steps[e.DET])
	switch e.Event {
	case audit.Dispatched, audit.Repeated, audit.Refused:
		if s != nil && e.Event == audit.Refused && s.Approval != nil && s.Outcome == Refused {
			return // the gateway has said more
		}
		if s == nil || s.Outcome != Granted { // a scoped DET's next call, or a replay
			s = t.add(e)
		}
		switch e.Event {
		case audit.Dispatched:
			s.Capability, s.Outcome, t.running[e.ID] = e.Capability, Running, append(t.running[e.ID], s)
		case audit.Repeated:
			s.Outcome, s.End = Repeat, e.Time
		default:
			s.refuse(e)
		}
	case audit.Completed:
		if open := t.running[e.ID]; len(open) > 0 {
			s, t.running[e.ID] = open[0], open[1:]
		}
		if s != nil {
			s.Outcome, s.End = e.Outcome, e.Time
		}
	}
}

func (t *tree) add(e Entry) *Step {
	s := &Step{ID: e.ID, Caller: e.Caller, Capability: e.Capability, Actor: e.Actor, Purpose: e.Purpose, Start: e.Time, Outcome: Granted, parent: e.Parent}
	if parent := t.steps[e.Parent]; parent != nil {
		s.Actor = cmp.Or(s.Actor, parent.Actor) // the gateway's refusals name none
	}
	siblings := t.siblings(e)
	*siblings = append(*siblings, s)
	if e.Event != audit.Refused {
		t.steps[e.ID], t.steps[e.DET] = s, s
		delete(t.steps, "")
	}
	return s
}

// siblings returns the list in which e's step belongs.
func (t *tree) siblings(e Entry) *[]*Step {
	if parent := t.steps[e.Parent]; parent != nil {
		return &parent.Calls
	}
	return &t.roots
}

func (t *tree) approval(id string) *Approval {
	if t.approvals[id] == nil {
		t.approvals[id] = &Approval{ID: id, State: wire.ApprovalPending}
	}
	return t.approvals[id]
}

func (s *Step) refuse(e Entry) {
	s.Outcome, s.Reason, s.Cause, s.End = Refused, e.Reason, e.Detail, e.Time
}
