package store

import (
	"errors"
	"time"

	"irca/internal/wire"
)

// ErrPodTaken means that a pod's token came with a second key.
var ErrPodTaken = errors.New("this pod has enrolled with another key")

// AdmitAttested is Admit for an applicant that a platform vouches for, and whose
// certificate will last until expires. A pod, if there is one, gets one key only.
// A key may move to a new pod, as the volume of a StatefulSet does.
func (s *Store) AdmitAttested(a Applicant, pod string, now, expires time.Time) (isNew bool, err error) {
	err = s.write(func(tx transaction) error {
		added, err := tx.Exec(`INSERT INTO instances (id, node, public_key) VALUES (?, ?, ?) ON CONFLICT (id) DO NOTHING`, a.Instance, a.Node, a.PublicKey)
		if err != nil {
			return err
		}
		isNew = added > 0
		if _, err := a.check(tx, now); err != nil {
			return err
		}
		var taken bool
		if err := tx.QueryRow(`SELECT EXISTS (SELECT 1 FROM attestations WHERE pod = ? AND instance <> ?)`, pod, a.Instance).Scan(&taken); err != nil {
			return err
		} else if taken {
			return ErrPodTaken
		}
		written, err := tx.Exec(`INSERT INTO attestations (instance, node, public_key, pod, expires) VALUES (?, ?, ?, nullif(?, ''), ?)
			ON CONFLICT (instance) DO UPDATE SET pod = excluded.pod, expires = excluded.expires WHERE attestations.node = excluded.node`,
			a.Instance, a.Node, a.PublicKey, pod, expires.Unix())
		if err == nil && written == 0 {
			return ErrOtherNode
		}
		return err
	})
	return isNew, err
}

// IsAttested reports whether an instance has enrolled on a platform's word.
func (s *Store) IsAttested(instance string) (attested bool, err error) {
	err = s.read(func(tx transaction) error {
		return tx.QueryRow(`SELECT EXISTS (SELECT 1 FROM attestations WHERE instance = ?)`, instance).Scan(&attested)
	})
	return attested, err
}

// DropDeparted removes the attested instances whose certificates expired before a time,
// except the revoked ones, and reports whether there were any. Their public keys,
// which check their audit logs, stay until keysBefore has passed that expiry too.
func (s *Store) DropDeparted(before, keysBefore time.Time) (dropped bool, err error) {
	defer s.instanceKeys.Clear()
	err = s.write(func(tx transaction) error {
		count, err := tx.Exec(`DELETE FROM instances WHERE retired = 0
			AND EXISTS (SELECT 1 FROM attestations WHERE instance = instances.id AND expires < ?)
			AND NOT EXISTS (SELECT 1 FROM denials WHERE kind = ? AND name = instances.id)`, before.Unix(), string(wire.KindInstance))
		if dropped = count > 0; err != nil {
			return err
		}
		_, err = tx.Exec(`DELETE FROM attestations WHERE expires < ? AND instance NOT IN (SELECT id FROM instances)`, keysBefore.Unix())
		return err
	})
	return dropped, err
}

// recall undoes DropDeparted for the attestations that meet a condition. Such a key can
// come back with its platform's word, so it must be there to be denied or retired.
func (c Change) recall(condition string, args ...any) error {
	return c.exec(`INSERT INTO instances (id, node, public_key) SELECT instance, node, public_key FROM attestations
		WHERE `+condition+` ON CONFLICT (id) DO NOTHING`, args...)
}
