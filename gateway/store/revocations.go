package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"irca/identity"
	"irca/internal/wire"
)

// Revocations is the part of a revision that a restore must not take back.
// With edits come only the retired and attested keys of the nodes that those deny.
type Revocations struct {
	Position
	DenialList
	Retired []string `json:"retired"` // instances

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
func (s *Store) Revocations(known Position) (r *Revocations, err error) {
	err = s.read(func(tx transaction) error {
		revision, err := s.revision(tx)
		if err != nil || revision == known.Revision {
			return err
		}
		r = new(Revocations)
		if r.Position, r.DenialList, err = denialsBetween(tx, known, revision); err != nil {
			return err
		}
		if !r.Edits {
			return r.addKeys(tx, `node != ?`, "")
		}
		seen := map[string]bool{"": true}
		for _, d := range r.Denials {
			if holder := holderOf(d.Denial); !d.Lifted && !seen[holder] {
				if err := r.addKeys(tx, `node = ?`, holder); err != nil {
					return err
				}
				seen[holder] = true
			}
		}
		return nil
	})
	return r, err
}

// holderOf returns whose keys a denial is of, or "".
func holderOf(d wire.Denial) string {
	switch d.Kind {
	case wire.KindInstance:
		return d.Node
	case wire.KindNode:
		return d.Name
	case wire.KindOperator:
		return identity.OperatorHolder(d.Name)
	}
	return ""
}

// addKeys adds those of the instances that meet a condition with one parameter.
func (r *Revocations) addKeys(tx transaction, condition, node string) error {
	retired, err := column(tx, `SELECT id FROM instances WHERE `+condition+` AND retired = 1`, node)
	if r.Retired = append(r.Retired, retired...); err != nil {
		return err
	}
	return tx.Each(`SELECT instance, node, public_key, coalesce(pod, ''), expires FROM attestations WHERE instance IN (SELECT id FROM instances
		WHERE `+condition+` AND (retired = 1 OR EXISTS (SELECT 1 FROM denials WHERE kind = ? AND name = instances.id)))`, func(row scanner) error {
		var a Attestation
		err := row.Scan(&a.Instance, &a.Node, &a.PublicKey, &a.Pod, &a.Expires)
		r.Attested = append(r.Attested, a)
		return err
	}, node, string(wire.KindInstance))
}

// Apply brings r up to date with later edits, oldest first.
func (r *Revocations) Apply(edits []Revocations) {
	denials, retired, attested := map[wire.Denial]Denial{}, map[string]bool{}, map[string]Attestation{}
	for _, each := range slices.Concat([]Revocations{*r}, edits) {
		r.Position = each.Position
		for _, d := range each.Denials {
			if denials[d.Denial] = d; d.Lifted {
				delete(denials, d.Denial)
			}
		}
		for _, id := range each.Retired {
			retired[id] = true
		}
		for _, a := range each.Attested {
			attested[a.Instance] = a
		}
	}
	maps.DeleteFunc(attested, func(id string, a Attestation) bool {
		_, denied := denials[wire.Denial{Kind: wire.KindInstance, Name: id, Node: a.Node}]
		return !denied && !retired[id]
	})
	r.Denials, r.Retired = slices.Collect(maps.Values(denials)), slices.Collect(maps.Keys(retired))
	// Of two keys that had one pod, the later is to keep it.
	r.Attested = slices.SortedFunc(maps.Values(attested), func(a, b Attestation) int { return cmp.Compare(a.Expires, b.Expires) })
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
			c.exec(`DELETE FROM denial_edits`), // so that readers take the list anew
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
