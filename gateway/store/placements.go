package store

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"time"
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

// PlacementKey names one caller's idempotency key for one capability. It takes the
// key's det.KeyHash, which the audit log has too, so that a restore can place it again.
func PlacementKey(caller, capability, keyHash string) []byte {
	sum := sha256.Sum256([]byte(caller + "\x00" + capability + "\x00" + keyHash)) // names hold no NUL
	return sum[:]
}

// A KeyUse is one decision about an idempotency key.
type KeyUse struct {
	Key      []byte // from PlacementKey
	Caller   string
	Decision string
	Unused   string    // an earlier decision that had no effect
	Proposed Placement // where the key goes if it is new; may be nowhere
}

// Place returns where a key belongs. A key moves only if the one decision ever
// made for it is known to have had no effect.
func (s *Store) Place(use KeyUse, now time.Time) (placed Placement, err error) {
	alone := func(query string, args ...any) (int64, error) { return s.writeOne(string(use.Key), query, args...) }
	if placed, err = use.propose(alone, now); err != nil || placed != (Placement{}) { // as most keys are new
		return placed, err
	}
	err = s.writeUnder(string(use.Key), func(tx transaction) (err error) {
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
		if placed, err = use.propose(tx.Exec, now); err == nil && placed != use.Proposed {
			return ErrTooManyKeys
		}
		return err
	})
	return placed, err
}

// propose puts a key where it is proposed. It returns nowhere if the key has a place, or its caller has no room.
func (use KeyUse) propose(exec func(string, ...any) (int64, error), now time.Time) (Placement, error) {
	if use.Proposed == (Placement{}) {
		return Placement{}, nil
	}
	added, err := exec(`INSERT INTO placements SELECT ?, ?, ?, ?, ?, ?
		WHERE (SELECT coalesce(sum(count), 0) FROM placement_counts WHERE caller = ?) < ? ON CONFLICT (key) DO NOTHING`,
		use.Key, use.Caller, use.Proposed.Instance, use.Proposed.Boot, use.Decision, now.Add(PlacementLifetime).Unix(), use.Caller, MaxPlacements)
	if err != nil || added == 0 {
		return Placement{}, err
	}
	return use.Proposed, nil
}

// A PastGrant is a decision that sent a key to an instance.
type PastGrant struct {
	Key              []byte
	Caller, Instance string
	Time             time.Time
}

// PlaceAgain puts keys back where their latest grants sent them. Which boot had a key
// is not on record, so it can be answered from that ledger but can never run again.
func (s *Store) PlaceAgain(grants []PastGrant) error {
	return s.write(func(tx transaction) error {
		for _, g := range grants {
			if _, err := tx.Exec(`INSERT INTO placements VALUES (?, ?, ?, 'unknown', '', ?)
				ON CONFLICT (key) DO UPDATE SET instance = excluded.instance, boot = excluded.boot, decision = '', expires = excluded.expires
				WHERE excluded.expires >= placements.expires`,
				g.Key, g.Caller, g.Instance, g.Time.Add(PlacementLifetime).Unix()); err != nil {
				return err
			}
		}
		return nil
	})
}

// Placement returns where a key was placed, and changes nothing.
func (s *Store) Placement(key []byte) (placed Placement, err error) {
	err = s.read(func(tx transaction) (err error) {
		placed, err = placement(tx, key)
		return err
	})
	return placed, err
}

func placement(tx transaction, key []byte) (p Placement, err error) {
	err = tx.QueryRow(`SELECT instance, boot FROM placements WHERE key = ?`, key).Scan(&p.Instance, &p.Boot)
	if errors.Is(err, sql.ErrNoRows) {
		return Placement{}, nil
	}
	return p, err
}
