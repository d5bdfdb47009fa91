package store

import (
	"crypto/ed25519"
	"database/sql"
	"errors"

	"irca/internal/sqlite"
)

// InstanceKey returns the key with which an instance of node enrolled, also if
// it is retired, or ErrUnknownInstance.
func (s *Store) InstanceKey(node, instance string) (ed25519.PublicKey, error) {
	var key []byte
	err := s.Read(func(tx *sqlite.Tx) error {
		return tx.QueryRow(`SELECT public_key FROM instances WHERE id = ? AND node = ?`, instance, node).Scan(&key)
	})
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrUnknownInstance
	}
	return key, err
}

// OperatorKeys returns the ids of the keys that are not retired, by identity.OperatorHolder.
func (s *Store) OperatorKeys() (map[string][]string, error) {
	keys := map[string][]string{}
	return keys, s.Read(func(tx *sqlite.Tx) error {
		return tx.Each(`SELECT node, id FROM instances WHERE retired = 0 AND node LIKE 'operator/%' ORDER BY id`, func(row sqlite.Scanner) error {
			var holder, id string
			err := row.Scan(&holder, &id)
			keys[holder] = append(keys[holder], id)
			return err
		})
	})
}
