package ledger

import (
	"irca/internal/sqlite"
)

// A change is a ticket as it was when its backlog was taken.
type change struct {
	*Ticket
	ended      bool
	was, until int64 // its expiry in the file, or 0; and the one that it is to have
}

// A usage is what a batch adds to a caller's totals.
type usage struct {
	keys, bytes int64
	room        int64 // for answers, before the batch
}

// store writes a batch. Doing so twice changes nothing, since a write that
// reports failure may have landed.
func (l *Ledger) store(tx *sqlite.Tx, batch []change) error {
	kept := make([]*change, 0, len(batch))
	for i, c := range batch {
		if !c.ended || !c.released {
			kept = append(kept, &batch[i])
		} else if err := forget(tx, c.id); err != nil { // first, since that changes the totals
			return err
		}
	}
	used := map[int64]*usage{}
	for _, c := range kept {
		u := used[c.caller]
		if u == nil {
			u = &usage{room: -1}
			used[c.caller] = u
		}
		found, err := c.storeClaim(tx, u)
		if !found {
			c.until = 0
		} else if err == nil && c.ended && c.outcome != nil {
			err = l.storeOutcome(tx, c.Ticket, u)
		}
		if err != nil {
			return err
		}
	}
	for caller, u := range used {
		_, err := tx.Exec(`INSERT INTO callers VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET keys = keys + ?2, bytes = bytes + ?3`, caller, u.keys, u.bytes)
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *change) storeClaim(tx *sqlite.Tx, u *usage) (found bool, err error) {
	if c.was == 0 {
		// A key that another claim has is an error, and so stops a call that waits for its row.
		// One that has gone ahead can only be left out, or it would fail every later batch.
		insert := `INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING`
		if c.commit == nil {
			insert = `INSERT OR IGNORE INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`
		}
		added, err := tx.Exec(insert, c.id, c.caller, c.key, c.round, c.call, c.decision, c.claimed, c.until, c.critical)
		if u.keys += added; err != nil || added > 0 {
			return true, err
		}
	}
	if c.until > c.was {
		return extend(tx, c.id, c.until)
	}
	return true, nil
}

func (l *Ledger) storeOutcome(tx *sqlite.Tx, t *Ticket, u *usage) error {
	if u.room < 0 {
		err := tx.QueryRow(`SELECT max(? - coalesce((SELECT bytes FROM callers WHERE id = ?), 0), 0) r`, l.cfg.MaxBytes, t.caller).Scan(&u.room)
		if err != nil {
			return err
		}
	}
	message := t.outcome.Message
	if u.bytes+int64(len(message)) > u.room {
		message = nil
	}
	added, err := tx.Exec(`INSERT OR IGNORE INTO outcomes VALUES (?, ?, ?)`, t.id, t.outcome.Failed, message)
	u.bytes += added * int64(len(message))
	return err
}

// Resolve gives an answer that came late to the repeats of an abandoned claim. A claim that has one keeps it.
func (l *Ledger) Resolve(claim int64, decision string, o Outcome) error {
	if err := l.settle(); err != nil {
		return err
	}
	return l.db.Write(func(tx *sqlite.Tx) error {
		c := change{Ticket: &Ticket{id: claim, outcome: &o}, ended: true}
		// The decision tells the claim from one that got its id in a later boot.
		err := tx.QueryRow(`SELECT caller, expires FROM claims WHERE id = ? AND decision = ? AND id NOT IN (SELECT id FROM outcomes)`, claim, decision).Scan(&c.caller, &c.was)
		if err != nil {
			return err
		}
		return l.store(tx, []change{c})
	})
}
