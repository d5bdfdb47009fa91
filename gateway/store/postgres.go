package store

import (
	"time"

	"irca/internal/postgres"
)

// sharedMigrations may only grow. They make the tables that migrations does, with
// the columns in the same order, and those through which gateways work together.
var sharedMigrations = []string{`
CREATE TABLE mesh (
	id       INTEGER PRIMARY KEY CHECK (id = 1),
	revision BIGINT NOT NULL,
	policy   BYTEA NOT NULL,
	keyring  BYTEA NOT NULL -- sealed
);
CREATE TABLE denials (
	kind    TEXT COLLATE "C" NOT NULL,
	name    TEXT COLLATE "C" NOT NULL,
	node    TEXT COLLATE "C" NOT NULL,
	tenant  TEXT NOT NULL,
	expires BIGINT NOT NULL,
	PRIMARY KEY (kind, name, node)
);
CREATE TABLE join_tokens (
	hash     BYTEA PRIMARY KEY,
	node     TEXT NOT NULL,
	expires  BIGINT NOT NULL,
	instance TEXT
);
CREATE TABLE instances (
	id           TEXT PRIMARY KEY,
	node         TEXT NOT NULL,
	public_key   BYTEA NOT NULL,
	retired      INTEGER NOT NULL DEFAULT 0,
	serving      INTEGER NOT NULL DEFAULT 0,
	registration BYTEA
);
CREATE INDEX instances_by_node ON instances (node);
CREATE TABLE pins (
	node   TEXT NOT NULL,
	name   TEXT NOT NULL,
	digest TEXT NOT NULL,
	PRIMARY KEY (node, name)
);
CREATE TABLE placements (
	key      BYTEA PRIMARY KEY,
	caller   TEXT NOT NULL,
	instance TEXT NOT NULL,
	boot     TEXT NOT NULL,
	decision TEXT NOT NULL,
	expires  BIGINT NOT NULL
);
CREATE INDEX placements_by_expiry ON placements (expires);

-- A caller's count is in 16 parts, so that its writes do not all queue for one row.
CREATE TABLE placement_counts (caller TEXT, part INTEGER, count BIGINT NOT NULL, PRIMARY KEY (caller, part));
CREATE FUNCTION count_placements() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	INSERT INTO placement_counts
		SELECT caller, get_byte(key, 0) % 16, count(*) * TG_ARGV[0]::integer FROM changed GROUP BY 1, 2 ORDER BY 1, 2
		ON CONFLICT (caller, part) DO UPDATE SET count = placement_counts.count + excluded.count;
	RETURN NULL;
END $$;
CREATE TRIGGER added AFTER INSERT ON placements REFERENCING NEW TABLE AS changed EXECUTE FUNCTION count_placements('1');
CREATE TRIGGER removed AFTER DELETE ON placements REFERENCING OLD TABLE AS changed EXECUTE FUNCTION count_placements('-1');
` + reviewTables + approvalTables + `
CREATE TABLE attestations (instance TEXT PRIMARY KEY, node TEXT NOT NULL, public_key BYTEA NOT NULL, pod TEXT UNIQUE, expires BIGINT NOT NULL);
CREATE INDEX attestations_by_expiry ON attestations (expires);

CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	NOTIFY irca;
	RETURN NULL;
END $$;
CREATE TRIGGER revised AFTER UPDATE ON mesh EXECUTE FUNCTION announce();

-- Each table that takes numbers from here is written under one lock, so they grow in the order of the commits.
CREATE SEQUENCE changes;

CREATE TABLE node_changes (node TEXT PRIMARY KEY, change BIGINT NOT NULL, made_by xid8 NOT NULL);
CREATE INDEX node_changes_in_order ON node_changes (change);
CREATE FUNCTION note_node() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	INSERT INTO node_changes VALUES (coalesce(NEW.node, OLD.node), nextval('changes'), pg_current_xact_id())
		ON CONFLICT (node) DO UPDATE SET change = excluded.change, made_by = excluded.made_by WHERE node_changes.made_by != excluded.made_by;
	NOTIFY irca;
	RETURN NULL;
END $$;
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON instances FOR EACH ROW EXECUTE FUNCTION note_node();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON pins FOR EACH ROW EXECUTE FUNCTION note_node();

-- Unlogged, because the next heartbeats fill it again.
CREATE UNLOGGED TABLE signs (
	gateway  TEXT,
	instance TEXT,
	node     TEXT NOT NULL,
	boot     BYTEA NOT NULL,
	revision BIGINT NOT NULL,
	exited   BOOLEAN NOT NULL,
	seen     TIMESTAMPTZ NOT NULL,
	change   BIGINT NOT NULL,
	PRIMARY KEY (gateway, instance)
);
CREATE INDEX signs_in_order ON signs (change);

CREATE TABLE notes (key BYTEA PRIMARY KEY, value BYTEA NOT NULL, expires BIGINT NOT NULL);
CREATE TABLE policy_files (hash BYTEA PRIMARY KEY);
` + questionTables, editTable, signTable}

// A Database says where a shared store is.
type Database struct {
	URL  string
	Keys Keys
}

// OpenShared opens or creates the store in a PostgreSQL database. A transaction
// that takes longer than timeout fails, unless that is zero.
func OpenShared(database Database, timeout time.Duration) (*Store, error) {
	db, err := postgres.Open(database.URL, sharedMigrations, timeout)
	if err != nil {
		return nil, err
	}
	return &Store{shared: db, keys: database.Keys}, nil
}
