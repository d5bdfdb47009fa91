package ledger

import (
	"bytes"
	"context"
	"time"
)

// A Ticket is the right to dispatch one call. It must be ended by Finish,
// Release or Abandon. The first of them counts, and none waits for the disk.
type Ticket struct {
	ledger     *Ledger
	id, caller int64
	retention  time.Duration
	expires    int64 // as first stored

	done     chan struct{} // closed when the ticket ends, which fixes what follows
	released bool
	outcome  *Outcome // nil is unknown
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
	l.backlog = append(l.backlog, t)
	l.behind = l.behind || released
	l.wake()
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

// issue makes a ticket ahead of its row, so that the row is never taken for
// one that a crash left behind.
func (l *Ledger) issue(c Claim, h hashes) *Ticket {
	t := &Ticket{ledger: l, caller: h.caller, retention: c.retention(), done: make(chan struct{})}
	t.expires = l.expiry(t.retention)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	t.id = l.lastID
	l.tickets[t.id] = t
	return t
}

func (l *Ledger) ticket(id int64) *Ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tickets[id]
}
