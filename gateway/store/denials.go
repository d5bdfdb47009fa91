package store

import (
	"time"

	"github.com/go-json-experiment/json"

	"irca/internal/wire"
)

// editTable has what each of the latest revisions did to the denials, so that following them costs the change and not the list.
const editTable = `CREATE TABLE denial_edits (revision BIGINT PRIMARY KEY, mark TEXT NOT NULL, edits TEXT NOT NULL);`

// keptEdits is how many revisions a reader can be behind before it has to read the whole list.
const keptEdits = 1024

// A Denial is a wire.Denial with what only the gateway needs to know of it.
type Denial struct {
	wire.Denial
	Tenant  string    `json:"tenant,omitempty"` // of a withdrawal: where the node was
	Expires time.Time `json:"expires,omitzero"` // zero for never
	Lifted  bool      `json:"lifted,omitzero"`  // only among edits
}

// A DenialList is all the denials, or the edits since an earlier revision, oldest first.
type DenialList struct {
	Denials []Denial `json:"denials"`
	Edits   bool     `json:"-"`
}

// A Position is a revision that a reader has.
type Position struct {
	Revision uint64 `json:"revision"` // 0 in a new store

	// mark tells it from a revision of the same number, in a database that has lost commits and gone on.
	mark string
}

// Deny adds or replaces denials.
func (c Change) Deny(denials ...Denial) error {
	var rows [][]any
	for _, d := range denials {
		var expires int64
		if !d.Expires.IsZero() {
			expires = d.Expires.Unix()
			d.Expires = time.Unix(expires, 0)
		}
		rows, *c.edits = append(rows, []any{string(d.Kind), d.Name, d.Node, d.Tenant, expires}), append(*c.edits, d)
	}
	return c.tx.ExecEach(`INSERT INTO denials VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (kind, name, node) DO UPDATE SET tenant = excluded.tenant, expires = excluded.expires`, rows)
}

// Allow removes denials.
func (c Change) Allow(denials ...wire.Denial) error {
	var rows [][]any
	for _, d := range denials {
		rows, *c.edits = append(rows, []any{string(d.Kind), d.Name, d.Node}), append(*c.edits, Denial{Denial: d, Lifted: true})
	}
	return c.tx.ExecEach(`DELETE FROM denials WHERE kind = ? AND name = ? AND node = ?`, rows)
}

func (c Change) keepEdits() error {
	edits, err := json.Marshal(*c.edits)
	if err != nil {
		return err
	}
	if err := c.exec(`DELETE FROM denial_edits WHERE revision < ? OR revision >= ?`, int64(c.Revision)-keptEdits, c.Revision); err != nil {
		return err
	}
	return c.exec(`INSERT INTO denial_edits VALUES (?, ?, ?)`, c.Revision, wire.NewID(), string(edits))
}

// denialsBetween takes a reader from known to the stored revision: by edits if all of them are kept, and else by the whole list.
func denialsBetween(tx transaction, known Position, revision uint64) (at Position, list DenialList, _ error) {
	const markOf = `SELECT coalesce(max(mark), '') FROM denial_edits WHERE revision = ?`
	var mark string
	if err := tx.QueryRow(`SELECT (`+markOf+`), (`+markOf+`)`, known.Revision, revision).Scan(&mark, &at.mark); err != nil {
		return at, list, err
	}
	if at.Revision = revision; mark != "" && mark == known.mark {
		texts, err := column(tx, `SELECT edits FROM denial_edits WHERE revision > ? ORDER BY revision`, known.Revision)
		if err != nil {
			return at, list, err
		}
		if list.Edits = known.Revision+uint64(len(texts)) == revision; list.Edits {
			list.Denials, err = parseEdits(texts)
			return at, list, err
		}
	}
	err := tx.Each(`SELECT kind, name, node, tenant, expires FROM denials ORDER BY kind, name, node`, func(row scanner) error {
		var d Denial
		var expires int64
		err := row.Scan(&d.Kind, &d.Name, &d.Node, &d.Tenant, &expires)
		if expires != 0 {
			d.Expires = time.Unix(expires, 0)
		}
		list.Denials = append(list.Denials, d)
		return err
	})
	return at, list, err
}

func parseEdits(texts []string) (all []Denial, _ error) {
	for _, text := range texts {
		var edits []Denial
		if err := json.Unmarshal([]byte(text), &edits); err != nil {
			return nil, err
		}
		all = append(all, edits...)
	}
	return all, nil
}
