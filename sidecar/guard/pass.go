package guard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"sync/atomic"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/audit"
	"irca/internal/policy"
	"irca/internal/wire"
	"irca/sidecar/ledger"
	"irca/sidecar/mcp"
)

// A Pass is one request that has passed every check.
type Pass struct {
	Token  string
	Claims *det.Claims
	Tool   *Tool // nil unless the request is a call

	Delegation *Delegation // nil unless the request is to an agent

	guard   *Guard
	peer    *identity.Peer
	message message
	mcp     *mcp.Message // nil for an agent
	resumed *Origin
	needs   []string // what a request under a session's DET must reach; fixed before Enforce can see the pass
	ctx     context.Context
	cancel  context.CancelCauseFunc
	untie   func() bool

	revision   uint64         // under which it was admitted
	rule       *policy.Rule   // of a call, under that revision
	findings   []wire.Refusal // of the rules that only record
	unapproved *wire.Refusal  // for a write that may be repeated, but not run

	userShare string // that it counts against, if any

	dispatched atomic.Bool
	charge     *charge
	ticket     *ledger.Ticket // of a write
	outcome    string

	trace string // of the call, if its token's is not
	leave func(sent bool)

	observation
}

// How a dispatched call ended, as its record says.
const (
	outcomeAnswered = "answered" // a read, whose answer is not looked into
	outcomeNotSent  = "not_sent"
)

// Context ends when the pass is closed, or, with a refusal as its cause, when it is no longer permitted.
func (p *Pass) Context() context.Context { return p.ctx }

// KeepsOutcome reports whether Answered wants the call's answer.
func (p *Pass) KeepsOutcome() bool { return p.ticket != nil }

// Writes reports whether the request, once dispatched, may have an effect.
func (p *Pass) Writes() bool { return p.KeepsOutcome() || p.message.changesTask() }

func (p *Pass) record(event audit.Event) audit.Record {
	record := p.Claims.Record(event, p.peer.Name, p.peer.Instance)
	record.TraceID = cmp.Or(p.trace, record.TraceID)
	if record.Revision = p.revision; p.Tool == nil {
		record.Capability, record.Detail = p.action(), p.message.method()
		if p.message.changesTask() {
			record.Effect = wire.Write
		}
	}
	return record
}

// action returns what the pass is used for, as its records say.
func (p *Pass) action() string {
	if p.Tool == nil && len(p.needs) > 0 {
		return p.guard.capability(p.needs[0])
	}
	return p.Claims.Action
}

// NeedsDispatch reports whether the request calls or names a capability, and so has to be on record.
func (p *Pass) NeedsDispatch() bool { return p.Tool != nil || len(p.needs) > 0 }

func (p *Pass) spend() error {
	if p.Claims.Binding == wire.Exact && !p.guard.spent.Spend(p.Claims.ID, p.Claims.ExpiresAt.Add(det.Skew)) {
		return wire.Refuse(wire.Replayed, "this DET has been used; each call needs its own")
	}
	return nil
}

// Dispatch makes a call's last preparations. With no error and no outcome, the
// call may go upstream, once. An outcome is the answer to an earlier identical call.
func (p *Pass) Dispatch() (*ledger.Outcome, error) {
	if err := p.spend(); err != nil {
		return nil, p.Refused(err)
	}
	record := p.record(audit.Dispatched)
	var stored *ledger.Outcome
	var err error
	if p.Claims.Effect != wire.Read {
		if p.ticket, stored, err = p.guard.Ledger.Reserve(p.ctx, p.claim()); err != nil {
			return nil, p.Refused(p.CutShort(err))
		}
		if stored != nil {
			record.Event, record.Detail = audit.Repeated, "the outcome of "+stored.DecisionID
		}
	}
	if stored == nil {
		if err = p.pay(); err == nil {
			err = p.takeContext()
		}
		if err != nil {
			p.NotSent()
			return nil, p.Refused(err)
		}
		err = p.recordFindings()
	}
	if err == nil && record.Effect == wire.Read {
		err = p.guard.Audit.Append(&record)
	} else if err == nil {
		err = p.guard.Audit.Commit(&record)
	}
	if err != nil {
		p.NotSent()
		return nil, p.Refused(wire.Refuse(wire.UpstreamUnavailable, "%s cannot record calls, so it ran nothing; try again later", p.guard.Node).Because(err.Error()))
	}
	p.dispatched.Store(stored == nil)
	if p.ticket != nil {
		if err := p.ticket.Sync(); err != nil { // which has run beside the record's
			p.NotSent()
			return nil, p.Refused(err)
		}
	}
	if p.ctx.Err() != nil { // it was revoked, or left, while it waited for the disk
		p.NotSent()
		return nil, p.Refused(p.CutShort(p.ctx.Err()))
	}
	return stored, nil
}

func (p *Pass) key() ledger.Key {
	return ledger.Key{Caller: p.peer.Name, User: p.Claims.UserName(), Capability: p.Claims.Action, IdempotencyKey: p.Claims.IdempotencyKey}
}

func (p *Pass) claim() ledger.Claim {
	c := ledger.Claim{
		Key:         p.key(),
		Fingerprint: p.message.fingerprint(),
		DecisionID:  p.Claims.DecisionID,
		FirstBoot:   p.Claims.FirstBoot,
		Transient:   p.Claims.TransientKey,
		Effect:      p.Claims.Effect,
		OnlyRepeat:  p.unapproved,
	}
	if p.Claims.Actor != "" { // one actor's outcome is not another's
		c.Fingerprint = sha256.Sum256(append(c.Fingerprint[:], p.Claims.Actor...))
	}
	if responses, state, later := p.message.round(); later {
		round := sha256.Sum256(state.AppendCanonical(append(responses.AppendCanonical(nil), 0)))
		c.Key.Round = string(round[:])
	} else if p.Claims.Effect == wire.Critical && c.Transient {
		c.Exclusive = duplicateWindow
	}
	return c
}

// Lookup returns what became of the idempotency key in the pass's token.
func (p *Pass) Lookup() (ledger.Status, error) {
	if err := p.spend(); err != nil {
		return ledger.Status{}, p.Refused(err)
	}
	return p.guard.Ledger.Status(p.key(), p.Claims.FirstBoot)
}

// CutShort returns the refusal that ended the pass's context, if one did, or else err.
func (p *Pass) CutShort(err error) error {
	if refusal, ok := errors.AsType[*wire.Refusal](context.Cause(p.ctx)); ok {
		return refusal
	}
	return err
}

// Refused ties a refusal to the pass's token, for Guard.Record.
func (p *Pass) Refused(err error) error {
	p.refused = true
	p.Span.Refused(err)
	return &Denied{err, p.message, p.Claims, p.revision}
}

// NotSent says that the upstream certainly did not run the call.
func (p *Pass) NotSent() {
	p.refund() // first, so that a repeat which waits for the ticket finds the approval
	if p.outcome = outcomeNotSent; p.ticket != nil {
		p.ticket.Release()
	}
}

// Answered says that the upstream has answered. For a write, outcome is the answer.
func (p *Pass) Answered(outcome ledger.Outcome) {
	if p.outcome != "" {
		return
	}
	if p.isCounted() && mcp.AsksForInput(outcome.Message) {
		p.allowRound()
	}
	if p.outcome = outcomeAnswered; p.ticket != nil {
		p.outcome = stateOf(outcome)
		p.ticket.Finish(outcome)
	} else if p.resumed != nil && p.resumed.Claim != 0 {
		p.answeredLate(outcome)
	}
}

func stateOf(outcome ledger.Outcome) string {
	if outcome.Failed {
		return ledger.Failed
	}
	return ledger.Executed
}

// Close ends the pass. A dispatched call that was neither answered nor unsent has an unknown outcome.
func (p *Pass) Close() {
	if p.ticket != nil {
		p.ticket.Abandon()
	}
	if p.dispatched.Load() {
		// The call is on record already. If the log fails now, the next call is refused.
		_ = p.guard.Audit.Append(&audit.Record{
			Event: audit.Completed, ID: p.Claims.DecisionID, Caller: p.peer.Name,
			Capability: p.action(), Outcome: cmp.Or(p.outcome, ledger.Unknown), TraceID: p.trace,
		})
	}
	p.report()
	p.guard.open.remove(p)
	p.guard.inflight.Leave(p.peer.Name)
	if p.userShare != "" {
		p.guard.userInflight.Leave(p.userShare)
	}
	if p.IsParent() {
		p.leave((p.dispatched.Load() || !p.NeedsDispatch()) && p.outcome != outcomeNotSent)
	}
	if p.untie != nil {
		p.untie()
	}
	if p.cancel != nil {
		p.cancel(nil)
	}
}

// Record writes a refusal to the audit log, and returns err with the refusal in it.
func (g *Guard) Record(peer *identity.Peer, err error) error {
	refusal, ok := errors.AsType[*wire.Refusal](err)
	if !ok {
		refusal = wire.AsRefusal(err, wire.UpstreamUnavailable, g.Node+" could not serve the request; try again")
	}
	record := audit.Record{Caller: peer.Name, Instance: peer.Instance, Revision: g.State.State().Revision}
	if denied, ok := errors.AsType[*Denied](err); ok && denied.claims != nil {
		record = denied.claims.Record(audit.Refused, peer.Name, peer.Instance)
		record.Revision = cmp.Or(denied.revision, g.State.State().Revision)
	} else if ok && denied.message.capability() != "" {
		record.Capability = g.capability(denied.message.capability())
	}
	record.ID, record.Reason, record.Detail = refusal.ID, refusal.Reason, cmp.Or(refusal.Cause, refusal.Message)
	g.Audit.Refusal(&record)
	g.Metrics.Refused(refusal.Reason)
	if !ok {
		return refusal
	}
	return err
}
