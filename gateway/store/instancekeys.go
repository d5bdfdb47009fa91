package store

import (
	"crypto/ed25519"
	"database/sql"
	"errors"
)

// InstanceKey returns the key with which an instance of node enrolled, also if
// it is retired or its pod is gone, or ErrUnknownInstance.
func (s *Store) InstanceKey(node, instance string) (ed25519.PublicKey, error) {
	if key, ok := s.instanceKeys.Load([2]string{node, instance}); ok {
		return key.([]byte), nil
	}
	var key []byte
	err := s.read(func(tx transaction) error {
		return tx.QueryRow(`SELECT public_key FROM instances WHERE id = ? AND node = ?
			UNION SELECT public_key FROM attestations WHERE instance = ? AND node = ?`, instance, node, instance, node).Scan(&key)
	})
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrUnknownInstance
	} else if err == nil {
		s.instanceKeys.Store([2]string{node, instance}, key)
	}
	return key, err
}

// InstanceIDs returns the id of every instance that the store has, retired or not.
func (s *Store) InstanceIDs() (map[string]bool, error) {
	known := map[string]bool{}
	return known, s.read(func(tx transaction) error {
		ids, err := column(tx, `SELECT id FROM instances`)
		for _, id := range ids {
			known[id] = true
		}
		return err
	})
}

// OperatorKeys returns the ids of the keys that are not retired, by identity.OperatorHolder.
func (s *Store) OperatorKeys() (map[string][]string, error) {
	keys := map[string][]string{}
	return keys, s.read(func(tx transaction) error {
		return tx.Each(`SELECT node, id FROM instances WHERE retired = 0 AND node LIKE 'operator/%' ORDER BY id`, func(row scanner) error {
			var holder, id string
			err := row.Scan(&holder, &id)
			keys[holder] = append(keys[holder], id)
			return err
		})
	})
}
