// Package approval keeps the calls that wait for a person, and what was decided.
//
// An egress files a call, an operator decides, the mint puts the approval in a
// DET, and the ingress spends it. All that it knows is in the store, so any
// egress, ingress and gateway can take the next step.
package approval

import (
	"errors"
	"strings"
	"time"

	"irca/gateway/store"
	"irca/internal/audit"
	"irca/internal/wire"
)

const (
	// DefaultLifetime is how long a call waits for a decision, and a decision for the call's repeat.
	DefaultLifetime = time.Hour

	// MaxReason is the size in bytes of the longest reason for a decision.
	MaxReason = 512
)

// A Desk is safe for concurrent use. A *wire.Refusal from it is a "no"; any other error is the gateway's fault.
type Desk struct {
	Store    *store.Store
	Audit    *audit.Log
	Webhook  *Webhook      // optional
	Lifetime time.Duration // zero for the default
	Now      func() time.Time
}

// A Decision is an operator's answer to a pending call.
type Decision struct {
	ID, Operator string
	Approve      bool
	Reason       string // the agent is told that of a rejection
}

// Pending returns the calls that wait, oldest first.
func (d *Desk) Pending() ([]wire.Approval, error) {
	stored, err := d.Store.PendingApprovals(d.Now())
	pending := make([]wire.Approval, len(stored))
	for i, a := range stored {
		pending[i] = a.Approval
	}
	return pending, err
}

// Get returns an approval in any state, until it expires.
func (d *Desk) Get(id string) (wire.Approval, error) {
	a, err := d.Store.Approval(id, d.Now())
	if errors.Is(err, store.ErrNoApproval) {
		err = wire.Refuse(wire.NotFound, "no call with the id %.80q waits, or it has expired; `irca pending` lists those that do", id)
	}
	return a.Approval, err
}

// Decide puts a decision in force, once record has put it on record.
func (d *Desk) Decide(decision Decision, record func(wire.Approval) error) (wire.Approval, error) {
	a, err := d.Get(decision.ID)
	switch operator := wire.Fold(decision.Operator); {
	case err != nil:
		return a, err
	case operator == "":
		return a, wire.Refuse(wire.PolicyDenied, "a decision needs the name of its operator")
	case len(decision.Reason) > MaxReason:
		return a, wire.Refuse(wire.TooLarge, "the reason is longer than %d bytes", MaxReason)
	case strings.ContainsRune(decision.Reason, 0):
		return a, wire.Refuse(wire.Malformed, "the reason must have no NUL")
	case a.State != wire.ApprovalPending:
		return a, wire.Refuse(wire.Replayed, "%s has already decided on this call: it is %s", a.Operator, a.State)
	case decision.Approve && (operator == wire.Fold(a.Actor) || operator == a.Caller):
		return a, wire.Refuse(wire.PolicyDenied, "this call was made by or for %s, and nobody approves their own call; ask another operator", decision.Operator)
	}
	if a.State = wire.ApprovalRejected; decision.Approve {
		a.State = wire.ApprovalGranted
	}
	a.Operator, a.Reason, a.Expires, a.Call = decision.Operator, decision.Reason, d.expiry(), nil
	if err := record(a); err != nil {
		return a, err
	}
	first, err := d.Store.DecideApproval(a, d.Now())
	if err == nil && !first {
		err = wire.Refuse(wire.Replayed, "the call has just expired, or another operator decided first, so this decision has no effect")
	}
	return a, err
}

// Prune deletes what has expired, and with it the arguments of calls that nobody decided on.
func (d *Desk) Prune() error { return d.Store.PruneApprovals(d.Now()) }

func (d *Desk) expiry() time.Time {
	lifetime := d.Lifetime
	if lifetime <= 0 {
		lifetime = DefaultLifetime
	}
	return d.Now().Add(lifetime).UTC().Truncate(time.Second)
}
