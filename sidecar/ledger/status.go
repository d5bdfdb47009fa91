package ledger

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"irca/internal/sqlite"
)

// The states of a key.
const (
	Executed = "executed"
	Failed   = "failed"  // it ran, and answered with an error
	Pending  = "pending" // it is running
	Unknown  = "unknown" // it may have run
	Absent   = "absent"  // it has not run
)

// A Status is what became of a key. Without a record, it has only a State.
type Status struct {
	State      string
	DecisionID string
	Time       time.Time // of the claim
}

// Status reports on the latest round of a key that the gateway first gave to firstBoot.
func (l *Ledger) Status(key Key, firstBoot string) (Status, error) {
	rounds, err := l.rounds(hashClaim(Claim{Key: key}).key)
	if err != nil {
		return Status{}, fmt.Errorf("ledger: %w", err)
	}
	for _, r := range rounds {
		if state := r.state(); state != Absent {
			return Status{State: state, DecisionID: r.decision, Time: time.UnixMilli(r.claimed)}, nil
		}
	}
	if firstBoot == l.cfg.Boot {
		return Status{State: Absent}, nil
	}
	return Status{State: Unknown}, nil
}

// rounds returns the records of a key's tickets and of its latest other round, the latest first.
func (l *Ledger) rounds(key []byte) (rounds []*record, err error) {
	l.deciding.Lock()
	defer l.deciding.Unlock()
	for _, t := range l.ticketsWhere(func(t *Ticket) bool { return bytes.Equal(t.key, key) }) {
		rounds = append(rounds, t.record())
	}
	err = l.db.Read(func(tx *sqlite.Tx) error {
		var latest int64
		err := tx.Each(`SELECT id FROM claims WHERE key = ?`, func(row sqlite.Scanner) error {
			var id int64
			err := row.Scan(&id)
			if !slices.ContainsFunc(rounds, func(r *record) bool { return r.id == id }) {
				latest = max(latest, id)
			}
			return err
		}, key)
		if err != nil || latest == 0 {
			return err
		}
		r, err := load(tx, latest)
		rounds = append(rounds, r)
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rounds, func(a, b *record) int { return cmp.Compare(b.id, a.id) })
	return rounds, nil
}

func (r *record) state() string {
	outcome := r.outcome
	if t := r.ticket; t != nil {
		if !t.hasEnded() {
			return Pending
		}
		if t.released {
			return Absent
		}
		outcome = t.outcome
	}
	switch {
	case outcome == nil:
		return Unknown
	case outcome.Failed:
		return Failed
	default:
		return Executed
	}
}
