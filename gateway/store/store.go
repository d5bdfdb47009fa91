// Package store is the gateway's durable state, in a SQLite file or in a PostgreSQL
// database that several gateways share. Every write is durable on return; after an
// error that is not one of this package's own, a write may or may not have landed.
package store

import (
	"sync"
	"time"

	"irca/internal/postgres"
	"irca/internal/sqlite"
)

// FileName is the store's name in the gateway's data directory.
const FileName = "gateway.db"

// migrations may only grow: their number is the format's version. Times are Unix seconds.
// A change here needs its like in sharedMigrations and in tables.
var migrations = []string{`
CREATE TABLE mesh (
	id       INTEGER PRIMARY KEY CHECK (id = 1),
	revision INTEGER NOT NULL,
	policy   BLOB NOT NULL,
	keyring  BLOB NOT NULL
);
CREATE TABLE denials (
	kind    TEXT NOT NULL,
	name    TEXT NOT NULL,
	node    TEXT NOT NULL,
	tenant  TEXT NOT NULL,
	expires INTEGER NOT NULL, -- 0 for never
	PRIMARY KEY (kind, name, node)
) WITHOUT ROWID;
CREATE TABLE join_tokens (
	hash     BLOB PRIMARY KEY,
	node     TEXT NOT NULL,
	expires  INTEGER NOT NULL,
	instance TEXT -- that has used it
) WITHOUT ROWID;
CREATE TABLE instances (
	id           TEXT PRIMARY KEY,
	node         TEXT NOT NULL,
	public_key   BLOB NOT NULL,
	retired      INTEGER NOT NULL DEFAULT 0,
	serving      INTEGER NOT NULL DEFAULT 0,
	registration BLOB
);
CREATE INDEX instances_by_node ON instances (node);
CREATE TABLE pins (
	node   TEXT NOT NULL,
	name   TEXT NOT NULL,
	digest TEXT NOT NULL,
	PRIMARY KEY (node, name)
) WITHOUT ROWID;
CREATE TABLE placements (
	key      BLOB PRIMARY KEY,
	caller   TEXT NOT NULL,
	instance TEXT NOT NULL,
	boot     TEXT NOT NULL,
	decision TEXT NOT NULL, -- the only one made for the key, or '' after a second
	expires  INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX placements_by_expiry ON placements (expires);
CREATE TABLE placement_counts (caller TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
CREATE TRIGGER placement_added AFTER INSERT ON placements BEGIN
	INSERT INTO placement_counts VALUES (new.caller, 1) ON CONFLICT (caller) DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER placement_removed AFTER DELETE ON placements BEGIN
	UPDATE placement_counts SET count = count - 1 WHERE caller = old.caller;
END;
`, reviewTables, approvalTables, `
CREATE TABLE attestations (instance TEXT PRIMARY KEY, node TEXT NOT NULL, public_key BLOB NOT NULL, pod TEXT UNIQUE, expires INTEGER NOT NULL);
CREATE INDEX attestations_by_expiry ON attestations (expires);
`, editTable}

// A Store is safe for concurrent use.
type Store struct {
	file   *sqlite.DB // one of these two is nil
	shared *postgres.DB
	keys   Keys

	instanceKeys sync.Map // by node and id. An id is a hash of its key, so they never change

	scratch string // a directory to remove at Close, if any
}

// Open opens or creates the store at path.
func Open(path string) (*Store, error) {
	db, err := sqlite.Open(path, migrations)
	if err != nil {
		return nil, err
	}
	return &Store{file: db}, nil
}

// Prune drops expired join tokens and placements, in batches that do not hold up other writes.
func (s *Store) Prune(now time.Time) error {
	const batch = 1000
	for deleted := int64(batch); deleted == batch; {
		err := s.write(func(tx transaction) (err error) {
			if _, err = tx.Exec(`DELETE FROM join_tokens WHERE expires < ?`, now.Add(-keepExpiredTokens).Unix()); err != nil {
				return err
			}
			deleted, err = tx.Exec(`DELETE FROM placements WHERE expires < ? AND key IN (SELECT key FROM placements WHERE expires < ? LIMIT ?)`, now.Unix(), now.Unix(), batch)
			return err
		})
		if err != nil {
			return err
		}
	}
	if s.shared == nil {
		return nil
	}
	return s.pruneShared(now)
}
