package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"time"

	"irca/internal/postgres"
)

// This file is how gateways work together. All of it but Alone needs a shared store.

// Listen calls heard when the mesh, a node or an instance's standing may have
// changed, until ctx ends or the connection fails.
func (s *Store) Listen(ctx context.Context, heard func()) error {
	return s.shared.Listen(ctx, "irca", heard)
}

// Alone does a job while no other gateway does the one of that name.
func (s *Store) Alone(job string, do func() error) error {
	if s.shared == nil {
		return do()
	}
	return s.writeUnder("job "+job, func(transaction) error { return do() })
}

// A Cursor is how far a gateway has read the News. The zero Cursor reads all.
type Cursor struct{ nodes, signs int64 }

// News is what has changed since a Cursor.
type News struct {
	Nodes []Node
	Signs []Sign // of other gateways
	Next  Cursor
}

// A Node is all that is stored of one node.
type Node struct {
	Name      string
	Pins      map[string]string
	Instances []Instance // that are not retired
}

// News returns what a gateway has not read yet.
func (s *Store) News(gateway string, after Cursor) (news News, err error) {
	news.Next = after
	err = s.read(func(tx transaction) error {
		err := tx.Each(`SELECT node, change FROM node_changes WHERE change > ? AND node NOT LIKE 'operator/%' ORDER BY change`, func(row scanner) error {
			news.Nodes = append(news.Nodes, Node{})
			return row.Scan(&news.Nodes[len(news.Nodes)-1].Name, &news.Next.nodes)
		}, after.nodes)
		if err == nil && len(news.Nodes) > 0 {
			err = fillNodes(tx, news.Nodes, after)
		}
		if err != nil {
			return err
		}
		news.Signs, news.Next.signs, err = signsAfter(tx, gateway, after.signs)
		return err
	})
	return news, err
}

// fillNodes reads the pins and instances of the nodes that have changed since a Cursor.
func fillNodes(tx transaction, nodes []Node, after Cursor) error {
	const changed = `node IN (SELECT node FROM node_changes WHERE change > ?)`
	pins, err := pinsWhere(tx, changed, after.nodes)
	if err != nil {
		return err
	}
	all, err := instances(tx, changed, after.nodes)
	ofNode := map[string][]Instance{}
	for _, i := range all {
		ofNode[i.Node] = append(ofNode[i.Node], i)
	}
	for i, n := range nodes {
		nodes[i].Pins, nodes[i].Instances = pins[n.Name], ofNode[n.Name]
	}
	return err
}

// Note returns what EditNote last stored under a key, or nil. It may have expired.
func (s *Store) Note(key string) (value []byte, err error) {
	err = s.read(func(tx transaction) (err error) {
		value, err = note(tx, key)
		return err
	})
	return value, err
}

func note(tx transaction, key string) (value []byte, err error) {
	if err = tx.QueryRow(`SELECT value FROM notes WHERE key = ?`, []byte(key)).Scan(&value); errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return value, err
}

// EditNote replaces a short-lived value that a lone gateway would keep in memory, unless edit
// returns an error. Edits of one key take turns. Backups do not hold notes.
func (s *Store) EditNote(key string, edit func(old []byte) (value []byte, expires time.Time, err error)) error {
	return s.writeUnder("note "+key, func(tx transaction) error {
		old, err := note(tx, key)
		if err != nil {
			return err
		}
		value, expires, err := edit(old)
		if err == nil {
			_, err = tx.Exec(`INSERT INTO notes VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires = excluded.expires`, []byte(key), value, expires.Unix())
		}
		return err
	})
}

func (s *Store) pruneShared(now time.Time) error {
	_, err := s.changed(`DELETE FROM notes WHERE expires < ?`, now.Unix())
	return errors.Join(err, s.pruneQuestions(), s.pruneSigns())
}

// NotePolicyFile remembers that a policy file is in force, and reports whether it ever was before.
func (c Change) NotePolicyFile(text []byte) (known bool, err error) {
	return notePolicyFile(c.tx, text)
}

// NotePolicyFile is that of a Change, for a file that says what the one in force does.
func (s *Store) NotePolicyFile(text []byte) error {
	return s.write(func(tx transaction) error {
		_, err := notePolicyFile(tx, text)
		return err
	})
}

func notePolicyFile(tx transaction, text []byte) (known bool, err error) {
	hash := sha256.Sum256(text)
	added, err := tx.Exec(`INSERT INTO policy_files VALUES (?) ON CONFLICT DO NOTHING`, hash[:])
	return added == 0, err
}

// checkVersion stops a gateway that is running when a newer one migrates the database.
func (s *Store) checkVersion(tx transaction) (err error) {
	if shared, ok := tx.(*postgres.Tx); ok {
		_, err = s.shared.Version(shared)
	}
	return err
}
