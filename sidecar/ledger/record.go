package ledger

import (
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"

	"irca/internal/sqlite"
	"irca/internal/wire"
)

// Times are Unix milliseconds. Outcomes have their own table so that storing
// one is an append, and callers holds running totals so that nothing is counted.
const schemaV1 = `
CREATE TABLE claims (
	id       INTEGER PRIMARY KEY,
	caller   INTEGER NOT NULL,
	key      BLOB NOT NULL,
	round    BLOB NOT NULL,
	call     BLOB NOT NULL,
	decision TEXT NOT NULL,
	claimed  INTEGER NOT NULL,
	expires  INTEGER NOT NULL
);
CREATE UNIQUE INDEX claims_by_key ON claims (key, round);
CREATE INDEX claims_by_call ON claims (call, claimed);
CREATE INDEX claims_by_expiry ON claims (expires);

CREATE TABLE outcomes (id INTEGER PRIMARY KEY, failed INTEGER NOT NULL, message BLOB);
CREATE TABLE callers (id INTEGER PRIMARY KEY, keys INTEGER NOT NULL, bytes INTEGER NOT NULL);

CREATE TRIGGER forget AFTER DELETE ON claims BEGIN
	UPDATE callers
		SET keys = keys - 1, bytes = bytes - coalesce((SELECT length(message) FROM outcomes WHERE id = old.id), 0)
		WHERE id = old.caller;
	DELETE FROM callers WHERE id = old.caller AND keys = 0;
	DELETE FROM outcomes WHERE id = old.id;
END;`

// Only a critical call has twins to bar, and each entry of an index by hash costs
// a page. Version 2 did not say which calls were critical, so its last minute counts.
const schemaV3 = `
DROP INDEX claims_by_call;
ALTER TABLE claims ADD COLUMN critical INTEGER NOT NULL DEFAULT 0;
UPDATE claims SET critical = 1 WHERE claimed >= (SELECT claimed - 60000 FROM claims ORDER BY id DESC LIMIT 1);
CREATE INDEX claims_by_call ON claims (call, claimed) WHERE critical;`

// hashes stand for a claim in the file, which holds none of the caller's text.
type hashes struct {
	caller           int64
	key, round, call []byte
}

// slot names one round of one key.
func (h hashes) slot() string { return string(h.key) + string(h.round) }

func hashClaim(c Claim) hashes {
	owner := wire.Owner(c.Key.Caller, c.Key.User)
	h := hashes{
		caller: int64(binary.BigEndian.Uint64(hash(c.Key.Caller))),
		key:    hash(owner, c.Key.Capability, c.Key.IdempotencyKey),
		round:  []byte{},
		call:   hash(owner, c.Key.Capability, string(c.Fingerprint[:])),
	}
	if c.Key.Round != "" {
		h.round = hash(c.Key.Round)
	}
	return h
}

// hash returns 128 bits of the SHA-256 of parts, each preceded by its length.
func hash(parts ...string) []byte {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return sum[:16]
}

// A record is an earlier claim.
type record struct {
	id       int64
	call     []byte
	decision string
	claimed  int64
	expires  int64    // in the file, if ticket is nil
	ticket   *Ticket  // if not nil, it says what became of the claim
	outcome  *Outcome // otherwise this does; nil is unknown
}

func (t *Ticket) record() *record {
	return &record{id: t.id, call: t.call, decision: t.decision, claimed: t.claimed, ticket: t}
}

// load returns the record in the file, or nil if it has been pruned.
func load(tx *sqlite.Tx, id int64) (*record, error) {
	var (
		r       = record{id: id}
		failed  sql.NullBool
		message []byte
	)
	err := tx.QueryRow(`SELECT call, decision, claimed, expires, failed, message FROM claims LEFT JOIN outcomes USING (id) WHERE id = ?`, id).
		Scan(&r.call, &r.decision, &r.claimed, &r.expires, &failed, &message)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if failed.Valid {
		r.outcome = &Outcome{DecisionID: r.decision, Failed: failed.Bool, Message: message}
	}
	return &r, err
}
