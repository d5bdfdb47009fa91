package gateway

import (
	"slices"
	"strings"

	"irca/gateway/approval"
	"irca/gateway/state"
	"irca/internal/audit"
	"irca/internal/policy"
	"irca/internal/wire"
)

// undecided returns the calls that wait, oldest first, and then the held definitions, rejected ones included.
func (g *gateway) undecided(s *state.Snapshot) (all []wire.Pending, _ error) {
	calls, err := g.approvals.Pending()
	for _, a := range calls {
		all = append(all, wire.Pending{
			ID: a.ID, Kind: wire.PendingCall, Capability: a.Capability, Digest: a.SchemaDigest,
			Caller: a.Caller, Actor: a.Actor, Purpose: a.Purpose, Call: a.Call, Filed: a.Filed, Expires: a.Expires,
		})
	}
	return append(all, g.heldDefinitions(s)...), err
}

func (g *gateway) waiting(s *state.Snapshot) ([]wire.Pending, error) {
	all, err := g.undecided(s)
	return slices.DeleteFunc(all, func(p wire.Pending) bool { return p.Rejected }), err
}

func (g *gateway) pending(r *request, in wire.PendingRequest) ([]wire.Pending, error) {
	all, err := g.undecided(r.state)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(p wire.Pending) bool { return p.Rejected != in.Rejected })
	mayApprove := r.has(policy.Approve)
	for i, p := range all {
		if p.Kind == wire.PendingCall {
			if !mayApprove { // arguments reach the gateway for the approver's sake alone
				all[i].Call = nil
			}
			continue
		}
		capability, err := wire.ParseCapability(p.Capability)
		if err != nil {
			return nil, err
		}
		accepted, err := g.registry.Accepted(r.state.Policy, capability)
		if err != nil {
			return nil, err
		}
		all[i].Accepted, all[i].Pinned = accepted.JSON, g.registry.Pins(capability.Node)[capability.Name]
	}
	return all, g.viewed(r)
}

func (g *gateway) approve(r *request, in wire.DecisionRequest) ([]wire.Pending, error) {
	return g.decide(r, in, audit.Approved)
}

func (g *gateway) reject(r *request, in wire.DecisionRequest) ([]wire.Pending, error) {
	return g.decide(r, in, audit.Rejected)
}

// decide returns what it decided on, without arguments and definitions.
func (g *gateway) decide(r *request, in wire.DecisionRequest, event audit.Event) ([]wire.Pending, error) {
	all, err := g.undecided(r.state)
	if err != nil {
		return nil, err
	}
	chosen, err := choose(all, strings.ToLower(strings.TrimSpace(in.ID)))
	if err != nil {
		return nil, err
	}
	if chosen[0].Kind == wire.PendingCall {
		err = g.decideCall(r, chosen[0], event)
	} else {
		err = g.review(r, chosen, event)
	}
	for i := range chosen {
		chosen[i].Call, chosen[i].Definition, chosen[i].Rejected = nil, nil, event == audit.Rejected
	}
	return chosen, err
}

// choose returns the one thing, or the one batch, whose id starts with prefix.
func choose(all []wire.Pending, prefix string) (chosen []wire.Pending, _ error) {
	if len(prefix) < wire.MinIDPrefix {
		return nil, wire.Refuse(wire.Malformed, "give at least the first %d characters of an id from `irca pending`", wire.MinIDPrefix)
	}
	ids := map[string]bool{}
	for _, p := range all {
		for _, id := range []string{p.ID, p.Batch} {
			if strings.HasPrefix(id, prefix) {
				ids[id], chosen = true, append(chosen, p)
			}
		}
	}
	switch {
	case len(ids) == 0:
		return nil, wire.Refuse(wire.NotFound, "nothing with the id %.40q waits: it was decided, has expired or has changed; see `irca pending`", prefix)
	case len(ids) > 1:
		return nil, wire.Refuse(wire.Malformed, "%d ids start with %s: give more of the one that you mean", len(ids), prefix)
	}
	return chosen, nil
}

func (g *gateway) decideCall(r *request, call wire.Pending, event audit.Event) error {
	r.act.approvalID = call.ID
	operator, named := r.state.Policy.Operator(r.peer.Name)
	if named && event == audit.Approved && operator.StandsFor(call.Caller, call.Actor) {
		return wire.Refuse(wire.PolicyDenied, "this call was made by or for %s, and nobody approves their own call; ask another operator", operator.Name)
	}
	decision := approval.Decision{ID: call.ID, Operator: r.peer.Name, Approve: event == audit.Approved, Reason: r.act.reason}
	_, err := g.approvals.Decide(decision, func(a wire.Approval) error {
		record := r.record(event)
		record.Actor, record.Capability, record.Detail = a.Actor, a.Capability, "a call by "+a.Caller
		record.SchemaDigest, record.ParamsDigest = a.SchemaDigest, a.ParamsDigest
		return g.audit.Commit(record)
	})
	return err
}
