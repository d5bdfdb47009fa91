package store

// reviewTables is the migration for operators' decisions on definitions.
const reviewTables = `
CREATE TABLE reviews (
	node     TEXT NOT NULL,
	name     TEXT NOT NULL,
	digest   TEXT NOT NULL,
	approved INTEGER NOT NULL,
	decided  BIGINT NOT NULL, -- Unix milliseconds
	PRIMARY KEY (node, name, digest)
);
CREATE TABLE accepted_definitions (
	node       TEXT NOT NULL,
	name       TEXT NOT NULL,
	digest     TEXT NOT NULL,
	definition TEXT NOT NULL,
	PRIMARY KEY (node, name)
);
`
