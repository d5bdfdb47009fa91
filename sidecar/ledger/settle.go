package ledger

import (
	"fmt"
	"slices"
	"time"

	"irca/internal/sqlite"
)

// retryEvery is how often a backlog that could not be stored is tried again.
const retryEvery = time.Second

func (l *Ledger) wake() {
	select {
	case l.ended <- struct{}{}:
	default:
	}
}

func (l *Ledger) settleInBackground() {
	for {
		select {
		case <-l.ended:
		case <-l.closing:
			return
		}
		err := l.settle()
		if err == nil {
			continue
		}
		l.cfg.Logger.Error("the ledger cannot be written; calls with effects are refused until it can", "path", l.cfg.Path, "error", err)
		for ; err != nil; err = l.settle() {
			if !l.sleep(retryEvery) {
				return
			}
		}
		l.cfg.Logger.Info("the ledger can be written again", "path", l.cfg.Path)
	}
}

// catchUp comes before each claim. So no claim sees one that was released
// before it began, and outcomes do not pile up in memory while the disk is full.
func (l *Ledger) catchUp() error {
	l.mu.Lock()
	behind := l.behind
	l.mu.Unlock()
	if !behind {
		return nil
	}
	return l.settle()
}

// settle stores the backlog.
func (l *Ledger) settle() error {
	l.settling.Lock()
	defer l.settling.Unlock()
	l.mu.Lock()
	batch := l.backlog
	l.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}

	err := l.db.Write(func(tx *sqlite.Tx) error {
		for _, t := range batch {
			if err := l.store(tx, t); err != nil {
				return err
			}
		}
		return nil
	})

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.behind = true
		return fmt.Errorf("store outcomes: %w", err)
	}
	for _, t := range batch {
		delete(l.tickets, t.id)
	}
	l.backlog = slices.Delete(l.backlog, 0, len(batch))
	l.behind = slices.ContainsFunc(l.backlog, (*Ticket).wasReleased)
	return nil
}

// store writes how a ticket ended. Doing so twice changes nothing, since a
// write that reports failure may have landed.
func (l *Ledger) store(tx *sqlite.Tx, t *Ticket) error {
	if t.released {
		return forget(tx, t.id)
	}
	if expires := l.expiry(t.retention); expires > t.expires {
		if err := extend(tx, t.id, expires); err != nil {
			return err
		}
	}
	if t.outcome == nil {
		return nil
	}
	message := t.outcome.Message
	fits, err := tx.Exec(`UPDATE callers SET bytes = bytes + ?1
		WHERE id = ?2 AND bytes + ?1 <= ?3 AND NOT EXISTS (SELECT 1 FROM outcomes WHERE id = ?4)`,
		len(message), t.caller, l.cfg.MaxBytes, t.id)
	if err != nil {
		return err
	}
	if fits == 0 {
		message = nil
	}
	_, err = tx.Exec(`INSERT OR IGNORE INTO outcomes VALUES (?, ?, ?)`, t.id, t.outcome.Failed, message)
	return err
}

// Resolve gives an answer that came late to the repeats of an abandoned claim. A claim that has one keeps it.
func (l *Ledger) Resolve(claim int64, decision string, o Outcome) error {
	if err := l.settle(); err != nil {
		return err
	}
	return l.db.Write(func(tx *sqlite.Tx) error {
		t := &Ticket{id: claim, outcome: &o}
		// The decision tells the claim from one that got its id in a later boot.
		err := tx.QueryRow(`SELECT caller, expires FROM claims WHERE id = ? AND decision = ? AND id NOT IN (SELECT id FROM outcomes)`, claim, decision).Scan(&t.caller, &t.expires)
		if err != nil {
			return err
		}
		return l.store(tx, t)
	})
}
