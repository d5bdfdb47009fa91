package store

import (
	"database/sql"
	"errors"
	"time"

	"irca/internal/wire"
)

// A Mesh is the state that sidecars enforce. Each change of it is one revision.
type Mesh struct {
	Revision uint64 // 0 in a new store
	Policy   []byte // the text of the last good policy file
	Keyring  []byte
	Denials  []Denial
	Reviews  []Review
}

// A Denial is a wire.Denial with what only the gateway needs to know of it.
type Denial struct {
	wire.Denial
	Tenant  string    `json:"tenant,omitempty"` // of a withdrawal: where the node was
	Expires time.Time `json:"expires,omitzero"` // zero for never
}

// Mesh returns the stored state, or nil if its revision is still known.
func (s *Store) Mesh(known uint64) (mesh *Mesh, err error) {
	err = s.read(func(tx transaction) (err error) {
		mesh, err = s.meshSince(tx, known)
		return err
	})
	return mesh, err
}

func (s *Store) meshSince(tx transaction, known uint64) (*Mesh, error) {
	if err := s.checkVersion(tx); err != nil {
		return nil, err
	}
	var revision uint64
	if err := tx.QueryRow(`SELECT coalesce(max(revision), 0) FROM mesh`).Scan(&revision); err != nil || revision == known {
		return nil, err
	}
	var mesh Mesh
	err := tx.QueryRow(`SELECT revision, policy, keyring FROM mesh`).Scan(&mesh.Revision, &mesh.Policy, &mesh.Keyring)
	if err != nil {
		return nil, err
	}
	if mesh.Keyring, err = s.unseal(mesh.Keyring); err != nil {
		return nil, err
	}
	if mesh.Reviews, err = reviews(tx); err != nil {
		return nil, err
	}
	return &mesh, tx.Each(`SELECT kind, name, node, tenant, expires FROM denials ORDER BY kind, name, node`, func(row scanner) error {
		var d Denial
		var expires int64
		err := row.Scan(&d.Kind, &d.Name, &d.Node, &d.Tenant, &expires)
		if expires != 0 {
			d.Expires = time.Unix(expires, 0)
		}
		mesh.Denials = append(mesh.Denials, d)
		return err
	})
}

// Create stores the first revision of a new mesh, or returns ErrNotEmpty.
func (s *Store) Create(policy, keyring []byte) error {
	return s.write(func(tx transaction) error { return s.create(tx, &Mesh{Revision: 1, Policy: policy, Keyring: keyring}) })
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
}

// Change stores the revision that edit builds, unless edit returns an error.
func (s *Store) Change(edit func(Change) error) error {
	return s.write(func(tx transaction) error {
		next := Change{store: s, tx: tx}
		if err := tx.QueryRow(`UPDATE mesh SET revision = revision + 1 RETURNING revision`).Scan(&next.Revision); err != nil {
			return err
		}
		return edit(next)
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

const replaceDenial = ` ON CONFLICT (kind, name, node) DO UPDATE SET tenant = excluded.tenant, expires = excluded.expires`

// Deny adds or replaces denials.
func (c Change) Deny(denials ...Denial) error {
	var rows [][]any
	for _, d := range denials {
		var expires int64
		if !d.Expires.IsZero() {
			expires = d.Expires.Unix()
		}
		rows = append(rows, []any{string(d.Kind), d.Name, d.Node, d.Tenant, expires})
	}
	return c.tx.ExecEach(`INSERT INTO denials VALUES (?, ?, ?, ?, ?)`+replaceDenial, rows)
}

// Allow removes denials.
func (c Change) Allow(denials ...wire.Denial) error {
	var rows [][]any
	for _, d := range denials {
		rows = append(rows, []any{string(d.Kind), d.Name, d.Node})
	}
	return c.tx.ExecEach(`DELETE FROM denials WHERE kind = ? AND name = ? AND node = ?`, rows)
}

// Nodes returns the name of each node that has enrolled.
func (c Change) Nodes() ([]string, error) {
	return column(c.tx, `SELECT DISTINCT node FROM instances WHERE node NOT LIKE 'operator/%'`)
}

func column(tx transaction, query string) (values []string, err error) {
	err = tx.Each(query, func(row scanner) error {
		var value string
		err := row.Scan(&value)
		values = append(values, value)
		return err
	})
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
	return errors.Join(
		c.exec(`INSERT INTO denials SELECT ?, id, node, '', ? FROM instances WHERE node = ? AND retired = 0`+replaceDenial,
			string(wire.KindInstance), certificatesEnd.Unix(), node),
		c.recall(`node = ?`, node), // their certificates have ended, so they need no denial
		c.exec(`UPDATE instances SET retired = 1, serving = 0 WHERE node = ?`, node),
		c.exec(`DELETE FROM join_tokens WHERE node = ?`, node))
}
