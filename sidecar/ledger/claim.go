package ledger

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"time"

	"irca/internal/sqlite"
	"irca/internal/wire"
)

// A Key names one effect.
type Key struct {
	Caller, Capability, IdempotencyKey string

	User string // of the caller, if the key is one's. Users share their caller's quotas, and nothing else

	Round string // empty for a first round, else an opaque digest
}

// A Claim asks to dispatch a call.
type Claim struct {
	Key         Key
	Fingerprint [32]byte // unsalted hash of the call
	DecisionID  string
	FirstBoot   string // the boot that the gateway first gave this key to
	Transient   bool   // the egress made the key, so it is kept for minutes only

	Effect wire.Effect // anything but wire.Write counts as critical

	// Exclusive, if positive, refuses the call if its owner claimed a critical one
	// of the same capability and Fingerprint, under another key, within that time.
	Exclusive time.Duration

	// OnlyRepeat, if set, is the refusal for a call that has no record, and so would run.
	OnlyRepeat *wire.Refusal
}

func (c Claim) isCritical() bool { return c.Effect != wire.Write }

// An Outcome is the answer to a call.
type Outcome struct {
	DecisionID string // of the claim that ran; set by the ledger
	Failed     bool
	Message    []byte // the JSON-RPC response; nil if too large
}

// Reserve returns exactly one of: a Ticket, whose Sync has to succeed before the
// call is dispatched; the Outcome of an earlier identical call, for which it waits
// until ctx ends; or a *wire.Refusal.
func (l *Ledger) Reserve(ctx context.Context, c Claim) (*Ticket, *Outcome, error) {
	if c.Key.Caller == "" || c.Key.Capability == "" || c.Key.IdempotencyKey == "" {
		return nil, nil, wire.Refuse(wire.Malformed, "a call with effects needs a caller, a capability and an idempotency key; send it through an irca egress")
	}
	h := hashClaim(c)
	for {
		ticket, earlier, err := l.claim(c, h)
		if earlier == nil {
			return ticket, nil, err
		}
		if !bytes.Equal(earlier.call, h.call) {
			return nil, nil, wire.Refuse(wire.IdempotencyConflict, "this idempotency key belongs to a call with other arguments (decision %s); repeat that call unchanged, or use a new key", earlier.decision)
		}
		outcome := earlier.outcome
		if t := earlier.ticket; t != nil {
			if !t.wait(ctx) {
				return nil, nil, wire.Refuse(wire.OutcomeUnknown, "the first call with this idempotency key (decision %s) is still running; repeat with the same key to get its answer", earlier.decision)
			}
			if t.released {
				continue
			}
			outcome = t.outcome
		}
		outcome, err = repeat(outcome, earlier.decision)
		return nil, outcome, err
	}
}

// repeat answers a repeat of a call that was dispatched and has ended.
func repeat(o *Outcome, decision string) (*Outcome, error) {
	if o == nil {
		return nil, wire.Refuse(wire.OutcomeUnknown, "the first call with this idempotency key (decision %s) may have run, and left no answer; check whether it took effect before you call again with a new key", decision)
	}
	if o.Message == nil {
		result := "succeeded"
		if o.Failed {
			result = "failed"
		}
		return nil, wire.Refuse(wire.OutcomeUnknown, "the first call with this idempotency key (decision %s) did run and %s, but its answer could not be kept, being too large or not JSON; a new key would run it again", decision, result)
	}
	return &Outcome{DecisionID: decision, Failed: o.Failed, Message: bytes.Clone(o.Message)}, nil
}

// claim returns a ticket, or the key's earlier record, or a refusal.
func (l *Ledger) claim(c Claim, h hashes) (*Ticket, *record, error) {
	for {
		ticket, earlier, err := l.decide(c, h, l.catchUp())
		if _, isRefusal := errors.AsType[*wire.Refusal](err); err != nil && !isRefusal {
			return nil, nil, unrecorded(err)
		}
		if earlier == nil || l.renew(earlier, c.retention()) {
			return ticket, earlier, err
		}
	}
}

func unrecorded(err error) error {
	return wire.Refuse(wire.UpstreamUnavailable, "the call could not be recorded, so this request ran nothing; retry shortly, with the same idempotency key if it has one").Because("ledger: " + err.Error())
}

// decide is told why the file cannot be written, if so. It then still finds earlier records.
func (l *Ledger) decide(c Claim, h hashes, unwritable error) (*Ticket, *record, error) {
	l.deciding.Lock()
	defer l.deciding.Unlock()
	t, unstored := l.ticket(h.slot(), c.retention())
	if t.wasReleased() && unwritable != nil {
		return nil, nil, unwritable
	} else if t != nil {
		return nil, t.record(), nil
	}
	most, isNew := l.isNew(c, h) // keys of the caller
	if !isNew {
		earlier, keys, err := l.find(h)
		if err != nil || earlier != nil {
			return nil, earlier, err
		}
		most = keys + int64(unstored)
		if keys < l.cfg.MaxKeys && most >= l.cfg.MaxKeys && unwritable == nil { // so near the quota, count exactly
			if unwritable = l.settle(); unwritable == nil {
				_, most, unwritable = l.find(h)
			}
		}
	}
	if unwritable != nil {
		return nil, nil, unwritable
	}
	if err := l.admit(c, h, most); err != nil {
		return nil, nil, err
	}
	now, _ := l.clock()
	l.lately.add(h, most+1, now)
	return l.issue(c, h), nil, nil
}

// find returns what the file has: the record of a key's round or nil, and how many keys its caller has.
func (l *Ledger) find(h hashes) (r *record, keys int64, err error) {
	err = l.db.ReadEach(func(tx *sqlite.Tx) error {
		var id int64
		err := tx.QueryRow(`SELECT coalesce((SELECT id FROM claims WHERE key = ? AND round = ?), 0) i, coalesce((SELECT keys FROM callers WHERE id = ?), 0) k`,
			h.key, h.round, h.caller).Scan(&id, &keys)
		if err == nil && id != 0 {
			r, err = load(tx, id)
		}
		return err
	})
	return r, keys, err
}

// admit says why a key that has no record may not run, given how many its caller has.
func (l *Ledger) admit(c Claim, h hashes, keys int64) error {
	if c.FirstBoot != l.cfg.Boot {
		return wire.Refuse(wire.OutcomeUnknown, "this idempotency key was first used before the sidecar restarted, and there is no record of what became of it; check whether the call took effect before you call again with a new key")
	}
	if c.Exclusive > 0 {
		if twin, found, err := l.twin(h, l.cfg.Now().Add(-c.Exclusive).UnixMilli()); err != nil {
			return err
		} else if found {
			return wire.Refuse(wire.Replayed, "an identical call (decision %s) was made within the last %v; if you mean to run it again, give it a new idempotency key", twin, c.Exclusive)
		}
	}
	if c.OnlyRepeat != nil {
		return c.OnlyRepeat
	}
	if keys >= l.cfg.MaxKeys {
		return wire.Refuse(wire.RateLimited, "this sidecar already remembers %d of your calls, which is its limit; retry when older ones have expired", l.cfg.MaxKeys)
	}
	return nil
}

// twin returns the decision of an identical critical call under another key.
func (l *Ledger) twin(h hashes, since int64) (decision string, found bool, err error) {
	recent := l.ticketsWhere(func(t *Ticket) bool {
		return t.critical && bytes.Equal(t.call, h.call) && t.claimed >= since && !bytes.Equal(t.key, h.key) && !t.wasReleased()
	})
	err = l.db.ReadEach(func(tx *sqlite.Tx) error {
		return tx.QueryRow(`SELECT decision FROM claims WHERE critical AND call = ? AND claimed >= ? AND key != ? ORDER BY claimed LIMIT 1`, h.call, since, h.key).Scan(&decision)
	})
	switch {
	case !errors.Is(err, sql.ErrNoRows):
		return decision, true, err
	case len(recent) > 0:
		return recent[0].decision, true, nil
	}
	return "", false, nil
}
