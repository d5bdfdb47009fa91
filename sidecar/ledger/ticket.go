package ledger

import (
	"bytes"
	"context"
	"errors"
	"time"
)

// A Ticket is the right to dispatch one call. It must be ended by Finish,
// Release or Abandon. The first of them counts, and none waits for the disk.
type Ticket struct {
	hashes
	ledger   *Ledger
	id       int64
	decision string
	claimed  int64
	critical bool
	commit   *commit // that Sync waits for; nil if the call may go ahead of its row

	// The ledger's mu guards these.
	retention time.Duration
	queued    bool  // in the backlog
	expires   int64 // as stored; 0 until the row is known to be there

	done     chan struct{} // closed when the ticket ends, which fixes what follows
	released bool
	outcome  *Outcome // nil is unknown
}

// Sync returns when the call may be dispatched. The claim has been on its way to the
// disk since the ticket was issued. After an error, a *wire.Refusal, the ticket is released.
func (t *Ticket) Sync() error {
	if t.commit == nil {
		return nil
	}
	var err error
	select {
	case <-t.commit.done:
		err = t.commit.err
	case <-t.ledger.closing:
		err = errors.New("it is closed")
	}
	if err != nil {
		t.Release() // the claim may have landed
		return unrecorded(err)
	}
	return nil
}

// ID names the ticket's claim, for Resolve.
func (t *Ticket) ID() int64 { return t.id }

// Finish gives the call's answer to its repeats. It copies o.Message.
func (t *Ticket) Finish(o Outcome) {
	if len(o.Message) > MaxOutcome {
		o.Message = nil
	}
	o.Message = bytes.Clone(o.Message)
	t.end(&o, false)
}

// Release frees the key. It is for a call of which no byte was sent upstream.
func (t *Ticket) Release() { t.end(nil, true) }

// Abandon is for a call that was sent and got no answer. Its key answers
// outcome_unknown, unless it is resolved.
func (t *Ticket) Abandon() { t.end(nil, false) }

func (t *Ticket) end(o *Outcome, released bool) {
	l := t.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.hasEnded() {
		return
	}
	t.outcome, t.released = o, released
	close(t.done)
	l.behind = l.behind || released
	if o != nil {
		l.weight += len(o.Message)
	}
	if t.commit == nil {
		l.enqueue(t, transientDelay)
	} else {
		l.enqueue(t, outcomeDelay)
	}
}

func (t *Ticket) hasEnded() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

func (t *Ticket) wasReleased() bool { return t != nil && t.hasEnded() && t.released }

// wait reports whether the ticket ended before ctx did.
func (t *Ticket) wait(ctx context.Context) bool {
	select {
	case <-t.done:
	case <-ctx.Done():
	}
	return t.hasEnded()
}

func (l *Ledger) issue(c Claim, h hashes) *Ticket {
	t := &Ticket{
		hashes: h, ledger: l, decision: c.DecisionID, claimed: l.cfg.Now().UnixMilli(), critical: c.isCritical(),
		retention: c.retention(), done: make(chan struct{}),
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	t.id = l.lastID
	l.tickets[h.slot()] = t
	if !c.Transient || t.critical {
		t.commit = l.hurry()
	}
	l.enqueue(t, transientDelay)
	return t
}

// ticket returns the ticket of a slot or nil, and how many there are. It has
// that ticket's key kept for at least retention after its end.
func (l *Ledger) ticket(slot string, retention time.Duration) (t *Ticket, all int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t = l.tickets[slot]; t != nil && retention > t.retention {
		t.retention = retention
		l.enqueue(t, outcomeDelay)
	}
	return t, len(l.tickets)
}

func (l *Ledger) ticketsWhere(match func(*Ticket) bool) (found []*Ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.tickets {
		if match(t) {
			found = append(found, t)
		}
	}
	return found
}
