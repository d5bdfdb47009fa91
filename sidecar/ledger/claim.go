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

	// Exclusive, if positive, refuses the call if its owner claimed the same
	// capability and Fingerprint under another key within that time.
	Exclusive time.Duration

	// OnlyRepeat, if set, is the refusal for a call that has no record, and so would run.
	OnlyRepeat *wire.Refusal
}

// An Outcome is the answer to a call.
type Outcome struct {
	DecisionID string // of the claim that ran; set by the ledger
	Failed     bool
	Message    []byte // the JSON-RPC response; nil if too large
}

// Claim returns exactly one of: a Ticket, once the claim is durable; the
// Outcome of an earlier identical call, for which it waits until ctx ends; or
// a *wire.Refusal.
func (l *Ledger) Claim(ctx context.Context, c Claim) (*Ticket, *Outcome, error) {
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

// claim returns a durable ticket, or the key's earlier record, or a refusal.
func (l *Ledger) claim(c Claim, h hashes) (ticket *Ticket, earlier *record, err error) {
	if err = l.catchUp(); err == nil {
		err = l.db.Write(func(tx *sqlite.Tx) (err error) {
			if earlier, err = l.find(tx, h); err != nil {
				return err
			}
			if earlier != nil {
				return extend(tx, earlier.id, l.expiry(c.retention()))
			}
			if err := l.admit(tx, c, h); err != nil {
				return err
			}
			ticket = l.issue(c, h)
			_, err = tx.Exec(`INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
				ticket.id, h.caller, h.key, h.round, h.call, c.DecisionID, l.cfg.Now().UnixMilli(), ticket.expires)
			return err
		})
	}
	if err == nil {
		return ticket, earlier, nil
	}
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		return nil, nil, refusal
	}
	if ticket != nil {
		ticket.Release() // the claim may have landed
	} else if earlier = l.peek(h, c.retention()); earlier != nil {
		return nil, earlier, nil
	}
	return nil, nil, wire.Refuse(wire.UpstreamUnavailable, "the call could not be recorded, so this request ran nothing; retry shortly, with the same idempotency key if it has one").Because("ledger: " + err.Error())
}

// peek lets a file that cannot be written still answer repeats.
func (l *Ledger) peek(h hashes, retention time.Duration) (r *record) {
	err := l.read(func(tx *sqlite.Tx) (err error) {
		r, err = l.find(tx, h)
		return err
	})
	if err != nil || r == nil || r.ticket.wasReleased() {
		return nil
	}
	if r.ticket == nil {
		l.noteRepeat(r.id, l.expiry(retention))
	}
	return r
}

// admit counts a key that has no record against its caller's quota, or refuses it.
func (l *Ledger) admit(tx *sqlite.Tx, c Claim, h hashes) error {
	if c.FirstBoot != l.cfg.Boot {
		return wire.Refuse(wire.OutcomeUnknown, "this idempotency key was first used before the sidecar restarted, and there is no record of what became of it; check whether the call took effect before you call again with a new key")
	}
	if c.Exclusive > 0 {
		var first string
		err := tx.QueryRow(`SELECT decision FROM claims WHERE call = ? AND claimed >= ? AND key != ? ORDER BY claimed LIMIT 1`,
			h.call, l.cfg.Now().Add(-c.Exclusive).UnixMilli(), h.key).Scan(&first)
		if err == nil {
			return wire.Refuse(wire.Replayed, "an identical call (decision %s) was made within the last %v; if you mean to run it again, give it a new idempotency key", first, c.Exclusive)
		}
		if !errors.Is(err, sql.ErrNoRows) {
			return err
		}
	}
	if c.OnlyRepeat != nil {
		return c.OnlyRepeat
	}
	counted, err := tx.Exec(`INSERT INTO callers VALUES (?, 1, 0) ON CONFLICT DO UPDATE SET keys = keys + 1 WHERE keys < ?`, h.caller, l.cfg.MaxKeys)
	if err == nil && counted == 0 {
		return wire.Refuse(wire.RateLimited, "this sidecar already remembers %d of your calls, which is its limit; retry when older ones have expired", l.cfg.MaxKeys)
	}
	return err
}
