package store

import (
	"database/sql"
	"errors"
	"maps"
	"time"
)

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

// A Review is an operator's decision on one definition.
type Review struct {
	Node, Name, Digest string
	Approved           bool
	Decided            time.Time
}

// reviews returns them oldest first.
func reviews(tx transaction) (all []Review, err error) {
	err = tx.Each(`SELECT node, name, digest, approved = 1, decided FROM reviews ORDER BY decided, digest`, func(row scanner) error {
		var r Review
		var decided int64
		err := row.Scan(&r.Node, &r.Name, &r.Digest, &r.Approved, &decided)
		r.Decided = time.UnixMilli(decided)
		all = append(all, r)
		return err
	})
	return all, err
}

// AddReviews adds or replaces reviews.
func (c Change) AddReviews(reviews ...Review) error {
	var rows [][]any
	for _, r := range reviews {
		approved := 0
		if r.Approved {
			approved = 1
		}
		rows = append(rows, []any{r.Node, r.Name, r.Digest, approved, r.Decided.UnixMilli()})
	}
	return c.tx.ExecEach(`INSERT INTO reviews VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (node, name, digest) DO UPDATE SET approved = excluded.approved, decided = excluded.decided`, rows)
}

// DropReviews removes reviews.
func (c Change) DropReviews(reviews ...Review) error {
	var rows [][]any
	for _, r := range reviews {
		rows = append(rows, []any{r.Node, r.Name, r.Digest})
	}
	return c.tx.ExecEach(`DELETE FROM reviews WHERE node = ? AND name = ? AND digest = ?`, rows)
}

// Pin sets some of a node's pins, given as digests by name.
func (s *Store) Pin(node string, pins map[string]string) error {
	return s.write(func(tx transaction) error { return setPins(tx, node, pins) })
}

func setPins(tx transaction, node string, pins map[string]string) error {
	var rows [][]any
	for name, digest := range pins {
		rows = append(rows, []any{node, name, digest})
	}
	return tx.ExecEach(`INSERT INTO pins VALUES (?, ?, ?) ON CONFLICT (node, name) DO UPDATE SET digest = excluded.digest`, rows)
}

// A Definition is the text that a digest stands for.
type Definition struct {
	Digest string
	JSON   []byte
}

// KeepAccepted stores, by name, the definitions with which a node's later ones are to be compared.
func (s *Store) KeepAccepted(node string, definitions map[string]Definition) error {
	changed := maps.Clone(definitions)
	err := s.read(func(tx transaction) error {
		return tx.Each(`SELECT name, digest FROM accepted_definitions WHERE node = ?`, func(row scanner) error {
			var name, digest string
			err := row.Scan(&name, &digest)
			if changed[name].Digest == digest {
				delete(changed, name)
			}
			return err
		}, node)
	})
	if err != nil || len(changed) == 0 {
		return err
	}
	var rows [][]any
	for name, d := range changed {
		rows = append(rows, []any{node, name, d.Digest, string(d.JSON)})
	}
	return s.write(func(tx transaction) error {
		return tx.ExecEach(`INSERT INTO accepted_definitions VALUES (?, ?, ?, ?)
			ON CONFLICT (node, name) DO UPDATE SET digest = excluded.digest, definition = excluded.definition`, rows)
	})
}

// Accepted returns what KeepAccepted last stored for a name, or the zero Definition.
func (s *Store) Accepted(node, name string) (d Definition, err error) {
	err = s.read(func(tx transaction) error {
		return tx.QueryRow(`SELECT digest, definition FROM accepted_definitions WHERE node = ? AND name = ?`, node, name).Scan(&d.Digest, &d.JSON)
	})
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return d, err
}
