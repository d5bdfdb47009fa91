package store

import (
	"bytes"
	"database/sql"
	"errors"
	"time"

	"irca/identity"
	"irca/internal/wire"
)

// keepExpiredTokens lets the gateway say "expired" rather than "unknown" for a while.
const keepExpiredTokens = 7 * 24 * time.Hour

// Why an instance may not enrol.
var (
	ErrUnknownInstance = errors.New("no instance has enrolled with this id")
	ErrTokenUnknown    = errors.New("this key has not enrolled, and no join token that the gateway knows came with it")
	ErrTokenExpired    = errors.New("the join token has expired")
	ErrTokenUsed       = errors.New("the join token was used by another instance")
	ErrOtherNode       = errors.New("the join token or the key belongs to another node")
	ErrRevoked         = errors.New("the key, or the node or operator that holds it, is revoked")
	ErrRetired         = errors.New("this key was retired when its node or operator was revoked")
)

// AddJoinToken stores the hash of a token that enrols one instance of node.
func (s *Store) AddJoinToken(hash []byte, node string, expires time.Time) error {
	return s.write(func(tx transaction) error {
		_, err := tx.Exec(`INSERT INTO join_tokens (hash, node, expires) VALUES (?, ?, ?)`, hash, node, expires.Unix())
		return err
	})
}

// An Applicant has proved that it holds a key, and wants an SVID.
type Applicant struct {
	Node      string // or an identity.OperatorHolder, here and in the tables
	Instance  string
	PublicKey []byte
	TokenHash []byte // nil if it brought no token
}

// Admit decides whether an applicant gets an SVID. A key that is new spends its
// join token, which is then good for no other.
func (s *Store) Admit(a Applicant, now time.Time) (isNew bool, err error) {
	// Renewals are the common case, and strangers should not cause writes.
	if err := s.read(func(tx transaction) (err error) {
		isNew, err = a.check(tx, now)
		return err
	}); err != nil || !isNew {
		return false, err
	}
	err = s.write(func(tx transaction) (err error) {
		if isNew, err = a.check(tx, now); err != nil || !isNew {
			return err
		}
		if _, err := tx.Exec(`UPDATE join_tokens SET instance = ? WHERE hash = ?`, a.Instance, a.TokenHash); err != nil {
			return err
		}
		_, err = tx.Exec(`INSERT INTO instances (id, node, public_key) VALUES (?, ?, ?)`, a.Instance, a.Node, a.PublicKey)
		return err
	})
	return isNew, err
}

func (a Applicant) check(tx transaction, now time.Time) (isNew bool, err error) {
	var (
		node    string
		key     []byte
		retired bool
	)
	err = tx.QueryRow(`SELECT node, public_key, retired = 1 FROM instances WHERE id = ?`, a.Instance).Scan(&node, &key, &retired)
	switch isNew = errors.Is(err, sql.ErrNoRows); {
	case isNew:
		err = a.checkToken(tx, now)
	case err != nil:
	case node != a.Node || !bytes.Equal(key, a.PublicKey):
		err = ErrOtherNode
	case retired:
		err = ErrRetired
	}
	if err != nil {
		return false, err
	}
	kind, name := identity.ParseHolder(a.Node) // a denial's kind is spelt alike
	var revoked bool
	err = tx.QueryRow(`SELECT EXISTS (SELECT 1 FROM denials WHERE kind = ? AND name = ? OR kind = ? AND name = ?)`,
		string(kind), name, string(wire.KindInstance), a.Instance).Scan(&revoked)
	if revoked {
		return false, ErrRevoked
	}
	return isNew, err
}

func (a Applicant) checkToken(tx transaction, now time.Time) error {
	var (
		node    string
		expires int64
		used    bool
	)
	err := tx.QueryRow(`SELECT node, expires, instance IS NOT NULL FROM join_tokens WHERE hash = ?`, a.TokenHash).Scan(&node, &expires, &used)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return ErrTokenUnknown
	case err != nil:
		return err
	case node != a.Node:
		return ErrOtherNode
	case used:
		return ErrTokenUsed
	case now.Unix() >= expires:
		return ErrTokenExpired
	}
	return nil
}
