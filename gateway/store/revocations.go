package store

import (
	"errors"
)

// Revocations is the part of a revision that a restore must not take back.
type Revocations struct {
	Revision uint64   `json:"revision"`
	Denials  []Denial `json:"denials"`
	Retired  []string `json:"retired"` // instances
}

// Revocations returns them as of the stored revision, or nil if that is still known.
func (s *Store) Revocations(known uint64) (r *Revocations, err error) {
	err = s.read(func(tx transaction) error {
		mesh, err := s.meshSince(tx, known)
		if mesh == nil || err != nil {
			return err
		}
		r = &Revocations{Revision: mesh.Revision, Denials: mesh.Denials}
		r.Retired, err = column(tx, `SELECT id FROM instances WHERE retired = 1`)
		return err
	})
	return r, err
}

// Revive makes a backup, which is always a file, safe to serve from. It gets the revocations given, a
// revision past theirs, and no join token or approval, since any may have been spent.
func (s *Store) Revive(r Revocations) error {
	return s.Change(func(c Change) error {
		var verdict string
		if err := c.tx.QueryRow(`PRAGMA integrity_check(1)`).Scan(&verdict); err != nil || verdict != "ok" {
			return errors.Join(errors.New("the file is damaged: "+verdict), err)
		}
		errs := []error{
			c.exec(`UPDATE mesh SET revision = max(revision, ? + 1)`, r.Revision),
			c.exec(`DELETE FROM join_tokens`),
			c.exec(`DELETE FROM approvals`),
			c.exec(`DELETE FROM denials`),
		}
		for _, d := range r.Denials {
			errs = append(errs, c.Deny(d))
		}
		for _, id := range r.Retired {
			errs = append(errs, c.exec(`UPDATE instances SET retired = 1, serving = 0 WHERE id = ?`, id))
		}
		return errors.Join(errs...)
	})
}
