package gateway

import (
	"strings"

	"github.com/go-json-experiment/json"

	"irca/identity"
	"irca/internal/audit"
	"irca/internal/policy"
	"irca/internal/wire"
)

// An act is what an operator's request says of itself, for the record.
type act struct {
	reason     string
	osUser     string // a hint: only the local operator's command states it, and nothing checks it
	approvalID string // of the call that it decides on
}

// admitOperator decides whether an operator may use a route at all. It reads
// the body first, so that a refusal too records what was tried and why.
func (r *request) admitOperator(body []byte) error {
	var said struct{ Kind, Name, Node, Operator, ID, Reason string }
	_ = json.Unmarshal(body, &said, json.MatchCaseInsensitiveNames(true)) // the route refuses what does not parse
	r.subject = strings.Join(strings.Fields(strings.Join([]string{r.url.Path, said.Kind, said.Node, said.Operator, said.ID}, " ")), " ")
	if name, err := spell(wire.Kind(said.Kind), said.Name); err == nil { // and never a whole DET
		r.subject += " " + name
	}
	r.act.reason = said.Reason
	if r.peer.IsLocalOperator() {
		r.act.osUser = r.url.Query().Get(wire.OSUserParameter)
		return nil
	}
	if err := r.checkNamedOperator(); err != nil {
		return err
	}
	switch r.url.Path {
	case wire.PathStatus, wire.PathWhy, wire.PathRecords, wire.PathFollow, wire.PathLink:
		return r.demand(policy.View)
	case wire.PathPending:
		if r.has(policy.Approve) { // nobody should have to approve unseen
			return nil
		}
		return r.demand(policy.View)
	case wire.PathApprove, wire.PathReject:
		return r.demand(policy.Approve)
	case wire.PathJoinToken:
		return r.demand(policy.Enrol)
	case wire.PathRevoke, wire.PathRotate:
		return r.demand(policy.Revoke)
	case wire.PathUnrevoke: // it undoes a revocation, and lets something in
		return r.demand(policy.Revoke, policy.Enrol)
	}
	return r.demandLocal("use this route")
}

func (r *request) checkNamedOperator() error {
	if denials := r.state.Denials; denials.Has(wire.KindOperator, r.peer.Name) || denials.HasInstance(r.peer.Holder(), r.peer.Instance) {
		return wire.Refuse(wire.Revoked, "this key of operator %s is revoked; ask on the gateway's host for a new join token", r.peer.Name)
	}
	return r.checkInPolicy(r.peer.Holder())
}

func (r *request) has(right policy.Right) bool {
	operator, ok := r.state.Policy.Operator(r.peer.Name)
	return r.peer.IsLocalOperator() || ok && operator.Can(right)
}

func (r *request) demand(rights ...policy.Right) error {
	for _, right := range rights {
		if !r.has(right) {
			return wire.Refuse(wire.PolicyDenied, "operator %s lacks the right %s, which the policy gives under operators", r.peer.Name, right)
		}
	}
	return nil
}

// demandLocal guards what would let an operator gain another's rights.
func (r *request) demandLocal(to string) error {
	if r.peer.IsLocalOperator() {
		return nil
	}
	return wire.Refuse(wire.PolicyDenied, "no right lets a named operator %s; that takes the gateway's own --data", to)
}

// record starts the record of a request: who, why, and under which policy.
func (r *request) record(event audit.Event) *audit.Record {
	return &audit.Record{
		Event: event, Caller: r.peer.Holder(), Instance: r.peer.Instance, OSUser: r.act.osUser, Purpose: r.act.reason,
		ApprovalID: r.act.approvalID, PolicyDigest: r.state.Policy.Digest, Revision: r.state.Revision,
	}
}

// viewed records that a named operator read something. The local one could read the files instead.
func (g *gateway) viewed(r *request) error {
	if r.peer.IsLocalOperator() {
		return nil
	}
	record := r.record(audit.Viewed)
	record.Detail = r.subject
	return g.audit.Append(record)
}

// checkInPolicy refuses a node or an operator that the policy does not have.
func (r *request) checkInPolicy(holder string) error {
	var ok bool
	if kind, name := identity.ParseHolder(holder); kind == identity.Operator {
		_, ok = r.state.Policy.Operator(name)
	} else {
		_, ok = r.state.Policy.Node(name)
	}
	if !ok {
		return errNotInPolicy(holder)
	}
	return nil
}

func errNotInPolicy(holder string) error {
	kind, name := identity.ParseHolder(holder)
	return wire.Refuse(wire.PolicyDenied, "the policy has no %s %s: add it under %[1]ss", kind, name)
}
