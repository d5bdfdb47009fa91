package ledger

import (
	"fmt"
	"slices"
	"time"

	"irca/internal/sqlite"
)

// How long news waits for other news to share a commit with.
const (
	outcomeDelay   = 5 * time.Millisecond   // the outcome of a claim that was synced
	transientDelay = 100 * time.Millisecond // any other claim, and its outcome
	retryEvery     = time.Second            // after a failure
)

const (
	ticketWeight = 512     // about its bytes, without an answer
	maxWeight    = 2 << 20 // of a backlog, past which claims wait for it. At half of that it is stored at once
)

// A commit is the storing of one backlog.
type commit struct {
	done chan struct{}
	err  error
}

// Backlog counts the calls that have ended and whose outcomes are not in the file yet.
func (l *Ledger) Backlog() int { return len(l.ticketsWhere((*Ticket).hasEnded)) }

// enqueue has t stored within delay. The caller holds mu, as for plan and hurry.
func (l *Ledger) enqueue(t *Ticket, delay time.Duration) {
	if !t.queued {
		t.queued, l.backlog, l.weight = true, append(l.backlog, t), l.weight+ticketWeight
	}
	l.behind = l.behind || l.weight > maxWeight
	if l.weight > maxWeight/2 {
		l.hurry()
	} else if l.commit == nil {
		l.plan(delay)
	}
}

func (l *Ledger) plan(delay time.Duration) {
	if due := time.Now().Add(delay); l.due.IsZero() || due.Before(l.due) {
		l.due = due
		l.timer.Reset(delay)
	}
}

// hurry has the backlog stored at once.
func (l *Ledger) hurry() *commit {
	if l.commit == nil {
		l.commit = &commit{done: make(chan struct{})}
		select {
		case l.urgent <- struct{}{}:
		default:
		}
	}
	return l.commit
}

func (l *Ledger) settleInBackground() {
	for failing := false; ; {
		select {
		case <-l.urgent:
		case <-l.timer.C:
		case <-l.closing:
			return
		}
		err := l.settle()
		if err != nil && !failing {
			l.cfg.Logger.Error("the ledger cannot be written; calls with effects are refused until it can", "path", l.cfg.Path, "error", err)
		} else if err == nil && failing {
			l.cfg.Logger.Info("the ledger can be written again", "path", l.cfg.Path)
		}
		failing = err != nil
	}
}

// catchUp comes before each claim. So no claim sees one that was released
// before it began, and outcomes do not pile up in memory while the disk is full or slow.
func (l *Ledger) catchUp() error {
	if !l.isBehind() {
		return nil
	}
	l.settling.Lock()
	defer l.settling.Unlock()
	if !l.isBehind() { // another claim has seen to it
		return nil
	}
	return l.storeBacklog()
}

func (l *Ledger) isBehind() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.behind
}

func (l *Ledger) settle() error {
	l.settling.Lock()
	defer l.settling.Unlock()
	return l.storeBacklog()
}

func (l *Ledger) storeBacklog() (err error) {
	batch, weight, commit := l.takeBacklog()
	if len(batch) > 0 {
		if err = l.db.Write(func(tx *sqlite.Tx) error { return l.store(tx, batch) }); err != nil {
			err = fmt.Errorf("store claims and outcomes: %w", err)
		}
	}
	if err == nil {
		l.stored(batch)
	} else {
		l.putBack(batch, weight)
	}
	if commit != nil {
		commit.err = err
		close(commit.done)
	}
	return err
}

func (l *Ledger) takeBacklog() (batch []change, weight int, c *commit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch = make([]change, len(l.backlog))
	for i, t := range l.backlog {
		t.queued = false
		batch[i] = change{Ticket: t, ended: t.hasEnded(), was: t.expires, until: l.expiry(t.retention)}
	}
	weight, c = l.weight, l.commit
	clear(l.backlog)
	l.backlog, l.weight, l.commit = l.backlog[:0], 0, nil
	if !l.due.IsZero() {
		l.due = time.Time{}
		l.timer.Stop()
	}
	return batch, weight, c
}

func (l *Ledger) stored(batch []change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range batch {
		if c.expires = c.until; c.ended && !c.queued {
			delete(l.tickets, c.slot())
		}
	}
	l.behind = l.weight > maxWeight || slices.ContainsFunc(l.backlog, (*Ticket).wasReleased)
}

func (l *Ledger) putBack(batch []change, weight int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range batch {
		if !c.queued {
			c.queued, l.backlog = true, append(l.backlog, c.Ticket)
		}
	}
	l.weight, l.behind = l.weight+weight, true
	l.plan(retryEvery)
}
