package ledger

import (
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"time"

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

// hashes stand for a claim in the file, which holds none of the caller's text.
type hashes struct {
	caller           int64
	key, round, call []byte
}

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
	claimed  time.Time
	ticket   *Ticket  // if not nil, it says what became of the claim
	outcome  *Outcome // otherwise this does; nil is unknown
}

// find returns the record of a key's round, or nil. The caller is a Write or holds settling.
func (l *Ledger) find(tx *sqlite.Tx, h hashes) (*record, error) {
	var id int64
	err := tx.QueryRow(`SELECT id FROM claims WHERE key = ? AND round = ?`, h.key, h.round).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return l.load(tx, id)
}

func (l *Ledger) load(tx *sqlite.Tx, id int64) (*record, error) {
	var (
		r       = record{id: id, ticket: l.ticket(id)}
		claimed int64
		failed  sql.NullBool
		message []byte
	)
	err := tx.QueryRow(`SELECT call, decision, claimed, failed, message FROM claims LEFT JOIN outcomes USING (id) WHERE id = ?`, id).
		Scan(&r.call, &r.decision, &claimed, &failed, &message)
	if err != nil {
		return nil, err
	}
	r.claimed = time.UnixMilli(claimed)
	if failed.Valid {
		r.outcome = &Outcome{DecisionID: r.decision, Failed: failed.Bool, Message: message}
	}
	return &r, nil
}

// read runs fn on a snapshot that agrees with the tickets in memory.
func (l *Ledger) read(fn func(*sqlite.Tx) error) error {
	l.settling.Lock()
	defer l.settling.Unlock()
	return l.db.Read(fn)
}

func selectIDs(tx *sqlite.Tx, query string, args ...any) (ids []int64, err error) {
	err = tx.Each(query, func(row sqlite.Scanner) error {
		ids = append(ids, 0)
		return row.Scan(&ids[len(ids)-1])
	}, args...)
	return ids, err
}
