package store

import (
	"database/sql"
	"errors"
	"time"

	"irca/internal/sqlite"
)

// Limits on the idempotency keys that callers give.
const (
	PlacementLifetime = 24 * time.Hour
	MaxPlacements     = 10_000_000 // per caller
)

// ErrTooManyKeys means that a caller has MaxPlacements live keys.
var ErrTooManyKeys = errors.New("the caller has too many idempotency keys")

// A Placement is where an idempotency key went first. Only that boot of that
// instance may run it. The zero Placement is nowhere.
type Placement struct {
	Instance string
	Boot     string
}

// A KeyUse is one decision about an idempotency key.
type KeyUse struct {
	Key      []byte // a hash of caller, capability and key
	Caller   string
	Decision string
	Unused   string    // an earlier decision that had no effect
	Proposed Placement // where the key goes if it is new; may be nowhere
}

// Place returns where a key belongs. A key moves only if the one decision ever
// made for it is known to have had no effect.
func (s *Store) Place(use KeyUse, now time.Time) (placed Placement, err error) {
	err = s.Write(func(tx *sqlite.Tx) (err error) {
		if _, err := tx.Exec(`DELETE FROM placements WHERE key = ? AND (expires < ? OR decision = ? AND decision != '')`, use.Key, now.Unix(), use.Unused); err != nil {
			return err
		}
		if placed, err = placement(tx, use.Key); err != nil {
			return err
		}
		if placed != (Placement{}) {
			_, err := tx.Exec(`UPDATE placements SET decision = '' WHERE key = ?`, use.Key)
			return err
		}
		if placed = use.Proposed; placed == (Placement{}) {
			return nil
		}
		var count int
		if err := tx.QueryRow(`SELECT coalesce(max(count), 0) FROM placement_counts WHERE caller = ?`, use.Caller).Scan(&count); err != nil {
			return err
		}
		if count >= MaxPlacements {
			return ErrTooManyKeys
		}
		_, err = tx.Exec(`INSERT INTO placements VALUES (?, ?, ?, ?, ?, ?)`,
			use.Key, use.Caller, placed.Instance, placed.Boot, use.Decision, now.Add(PlacementLifetime).Unix())
		return err
	})
	return placed, err
}

// Placement returns where a key was placed, and changes nothing.
func (s *Store) Placement(key []byte) (placed Placement, err error) {
	err = s.Read(func(tx *sqlite.Tx) (err error) {
		placed, err = placement(tx, key)
		return err
	})
	return placed, err
}

func placement(tx *sqlite.Tx, key []byte) (p Placement, err error) {
	err = tx.QueryRow(`SELECT instance, boot FROM placements WHERE key = ?`, key).Scan(&p.Instance, &p.Boot)
	if errors.Is(err, sql.ErrNoRows) {
		return Placement{}, nil
	}
	return p, err
}
