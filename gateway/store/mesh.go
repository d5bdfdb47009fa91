package store

import (
	"database/sql"
	"errors"
	"time"

	"irca/internal/wire"
)

// A Mesh is the state that sidecars enforce. Each change of it is one revision.
type Mesh struct {
	Position
	Policy  []byte // the text of the last good policy file
	Keyring []byte
	Reviews []Review
	DenialList
}

// Mesh returns the whole stored state, or nil if its revision is still known.
func (s *Store) Mesh(known uint64) (*Mesh, error) { return s.MeshAfter(Position{Revision: known}) }

// MeshAfter is Mesh for a reader that can take the denials as edits.
func (s *Store) MeshAfter(known Position) (mesh *Mesh, err error) {
	err = s.read(func(tx transaction) (err error) {
		mesh, err = s.meshAfter(tx, known)
		return err
	})
	return mesh, err
}

// Revision returns the stored revision, which is 0 in a new store.
func (s *Store) Revision() (revision uint64, err error) {
	err = s.read(func(tx transaction) (err error) {
		revision, err = s.revision(tx)
		return err
	})
	return revision, err
}

func (s *Store) revision(tx transaction) (revision uint64, _ error) {
	if err := s.checkVersion(tx); err != nil {
		return 0, err
	}
	err := tx.QueryRow(`SELECT coalesce(max(revision), 0) FROM mesh`).Scan(&revision)
	return revision, err
}

func (s *Store) meshAfter(tx transaction, known Position) (*Mesh, error) {
	revision, err := s.revision(tx)
	if err != nil || revision == known.Revision {
		return nil, err
	}
	var mesh Mesh
	if err := tx.QueryRow(`SELECT policy, keyring FROM mesh`).Scan(&mesh.Policy, &mesh.Keyring); err != nil {
		return nil, err
	}
	if mesh.Keyring, err = s.unseal(mesh.Keyring); err != nil {
		return nil, err
	}
	if mesh.Reviews, err = reviews(tx); err != nil {
		return nil, err
	}
	mesh.Position, mesh.DenialList, err = denialsBetween(tx, known, revision)
	return &mesh, err
}

// Create stores the first revision of a new mesh, or returns ErrNotEmpty.
func (s *Store) Create(policy, keyring []byte) error {
	return s.write(func(tx transaction) error {
		return s.create(tx, &Mesh{Position: Position{Revision: 1}, Policy: policy, Keyring: keyring})
	})
}

func (s *Store) create(tx transaction, mesh *Mesh) error {
	added, err := tx.Exec(`INSERT INTO mesh VALUES (1, ?, ?, ?) ON CONFLICT DO NOTHING`, mesh.Revision, mesh.Policy, s.seal(mesh.Keyring))
	if err == nil && added == 0 {
		return ErrNotEmpty
	}
	return err
}

// A Change builds the next revision.
type Change struct {
	Revision uint64

	store *Store
	tx    transaction
	edits *[]Denial // so far
}

// Change stores the revision that edit builds, unless edit returns an error.
func (s *Store) Change(edit func(Change) error) error {
	return s.write(func(tx transaction) error {
		next := Change{store: s, tx: tx, edits: new([]Denial)}
		if err := tx.QueryRow(`UPDATE mesh SET revision = revision + 1 RETURNING revision`).Scan(&next.Revision); err != nil {
			return err
		}
		if err := edit(next); err != nil {
			return err
		}
		return next.keepEdits()
	})
}

func (c Change) exec(query string, args ...any) error {
	_, err := c.tx.Exec(query, args...)
	return err
}

// SetPolicy replaces the policy's text.
func (c Change) SetPolicy(text []byte) error { return c.exec(`UPDATE mesh SET policy = ?`, text) }

// SetKeyring replaces the keys.
func (c Change) SetKeyring(keyring []byte) error {
	return c.exec(`UPDATE mesh SET keyring = ?`, c.store.seal(keyring))
}

// Nodes returns the name of each node that has enrolled.
func (c Change) Nodes() ([]string, error) {
	return column(c.tx, `SELECT DISTINCT node FROM instances WHERE node NOT LIKE 'operator/%'`)
}

func column(tx transaction, query string, args ...any) (values []string, err error) {
	err = tx.Each(query, func(row scanner) error {
		var value string
		err := row.Scan(&value)
		values = append(values, value)
		return err
	}, args...)
	return values, err
}

// Instance returns an instance's node and whether its key is retired, or ErrUnknownInstance.
// One that has departed is stored again.
func (c Change) Instance(id string) (node string, retired bool, err error) {
	if err := c.recall(`instance = ?`, id); err != nil {
		return "", false, err
	}
	err = c.tx.QueryRow(`SELECT node, retired = 1 FROM instances WHERE id = ?`, id).Scan(&node, &retired)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrUnknownInstance
	}
	return node, retired, err
}

// Retire ends, for good, the keys and join tokens that a node has now. Its
// instances stay denied until certificatesEnd, even if the node is unrevoked.
func (c Change) Retire(node string, certificatesEnd time.Time) error {
	ids, err := column(c.tx, `SELECT id FROM instances WHERE node = ? AND retired = 0`, node)
	if err != nil {
		return err
	}
	var denials []Denial
	for _, id := range ids {
		denials = append(denials, Denial{Denial: wire.Denial{Kind: wire.KindInstance, Name: id, Node: node}, Expires: certificatesEnd})
	}
	return errors.Join(
		c.Deny(denials...),
		c.recall(`node = ?`, node), // their certificates have ended, so they need no denial
		c.exec(`UPDATE instances SET retired = 1, serving = 0 WHERE node = ?`, node),
		c.exec(`DELETE FROM join_tokens WHERE node = ?`, node))
}
