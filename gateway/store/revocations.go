package store

import (
	"errors"

	"irca/internal/wire"
)

// Revocations is the part of a revision that a restore must not take back.
type Revocations struct {
	Revision uint64   `json:"revision"`
	Denials  []Denial `json:"denials"`
	Retired  []string `json:"retired"` // instances

	// Attested has the denied and retired instances that a platform vouched for. A backup
	// that lacks one would take it, or another key of its pod, for a newcomer.
	Attested []Attestation `json:"attested,omitempty"`
}

// An Attestation ties a key to its node, and to its pod if it has one.
type Attestation struct {
	Instance  string `json:"instance"`
	Node      string `json:"node"`
	PublicKey []byte `json:"public_key"`
	Pod       string `json:"pod,omitempty"`
	Expires   int64  `json:"expires"` // of its last certificate, in Unix seconds
}

// Revocations returns them as of the stored revision, or nil if that is still known.
func (s *Store) Revocations(known uint64) (r *Revocations, err error) {
	err = s.read(func(tx transaction) error {
		mesh, err := s.meshSince(tx, known)
		if mesh == nil || err != nil {
			return err
		}
		r = &Revocations{Revision: mesh.Revision, Denials: mesh.Denials}
		if r.Retired, err = column(tx, `SELECT id FROM instances WHERE retired = 1`); err != nil {
			return err
		}
		return tx.Each(`SELECT instance, node, public_key, coalesce(pod, ''), expires FROM attestations
			WHERE instance IN (SELECT id FROM instances WHERE retired = 1 UNION SELECT name FROM denials WHERE kind = ?)`, func(row scanner) error {
			var a Attestation
			err := row.Scan(&a.Instance, &a.Node, &a.PublicKey, &a.Pod, &a.Expires)
			r.Attested = append(r.Attested, a)
			return err
		}, string(wire.KindInstance))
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
			c.Deny(r.Denials...),
		}
		for _, a := range r.Attested {
			errs = append(errs,
				c.exec(`UPDATE attestations SET pod = NULL WHERE pod = ?`, a.Pod), // an earlier key has moved on from it
				c.exec(`INSERT OR REPLACE INTO attestations VALUES (?, ?, ?, nullif(?, ''), ?)`, a.Instance, a.Node, a.PublicKey, a.Pod, a.Expires),
				c.recall(`instance = ?`, a.Instance))
		}
		for _, id := range r.Retired {
			errs = append(errs, c.exec(`UPDATE instances SET retired = 1, serving = 0 WHERE id = ?`, id))
		}
		return errors.Join(errs...)
	})
}
