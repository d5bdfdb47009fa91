package ledger

import (
	"fmt"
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
	status := Status{State: Unknown}
	if firstBoot == l.cfg.Boot {
		status.State = Absent
	}
	h := hashClaim(Claim{Key: key})
	err := l.read(func(tx *sqlite.Tx) error {
		rounds, err := selectIDs(tx, `SELECT id FROM claims WHERE key = ? ORDER BY id DESC`, h.key)
		if err != nil {
			return err
		}
		for _, id := range rounds {
			r, err := l.load(tx, id)
			if err != nil {
				return err
			}
			if state := r.state(); state != Absent {
				status = Status{State: state, DecisionID: r.decision, Time: r.claimed}
				break
			}
		}
		return nil
	})
	if err != nil {
		return Status{}, fmt.Errorf("ledger: %w", err)
	}
	return status, nil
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
