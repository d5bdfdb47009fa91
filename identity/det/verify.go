package det

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"sync"

	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"

	"irca/internal/batch"
)

// minBatch is the fewest signatures that are cheaper to verify together.
const minBatch = 3

// Keys is an immutable set of verification keys. The zero Keys verifies nothing.
//
// It verifies with curve25519-voi, in half the time of crypto/ed25519, and in a
// third when several tokens arrive at once. Both ways use RFC 8032's cofactored
// equation, so a token's fate does not depend on its company.
type Keys struct {
	byFooter map[string]*voi.ExpandedPublicKey
	checks   *batch.Group[*signatureCheck]
}

// NewKeys returns the set of the given keys.
func NewKeys(keys ...ed25519.PublicKey) (Keys, error) {
	byFooter := make(map[string]*voi.ExpandedPublicKey, len(keys))
	for _, key := range keys {
		expanded, err := voi.NewExpandedPublicKey(voi.PublicKey(key))
		if err != nil {
			return Keys{}, fmt.Errorf("det: a verification key of %d bytes is not an Ed25519 key: %w", len(key), err)
		}
		byFooter[string(footerFor(KeyID(key)))] = expanded
	}
	return Keys{byFooter, batch.New(checkSignatures)}, nil
}

// Verify checks a token's signature and the form of its claims. The caller
// still has to check what they say, starting with CheckTime.
func (k Keys) Verify(token string) (*Claims, error) {
	check := spareChecks.Get().(*signatureCheck)
	defer spareChecks.Put(check)
	t, err := split(token, check.room[0][:])
	if err != nil {
		return nil, err
	}
	key, known := k.byFooter[string(t.footer)]
	if !known {
		return nil, errors.New("det: the token does not name a known key")
	}
	check.key, check.message, check.signature, check.good = key, t.signedBytes(check.room[1][:]), t.signature, false
	if k.checks.Do(check); !check.good {
		return nil, errors.New("det: bad signature")
	}
	claims, err := decodeClaims(t.payload)
	if err != nil {
		return nil, fmt.Errorf("det: %w", err)
	}
	return claims, nil
}

type signatureCheck struct {
	key                *voi.ExpandedPublicKey
	message, signature []byte
	good               bool

	room [2][usualSize]byte // for the token's parts, and for its message
}

var (
	spareChecks    = sync.Pool{New: func() any { return new(signatureCheck) }}
	spareVerifiers = sync.Pool{New: func() any { return voi.NewBatchVerifier() }}
)

func checkSignatures(checks []*signatureCheck) {
	if len(checks) < minBatch {
		for _, c := range checks {
			c.good = voi.VerifyExpanded(c.key, c.message, c.signature)
		}
		return
	}
	verifier := spareVerifiers.Get().(*voi.BatchVerifier).Reset()
	defer spareVerifiers.Put(verifier)
	for _, c := range checks {
		verifier.AddExpanded(c.key, c.message, c.signature)
	}
	_, good := verifier.Verify(nil) // one by one, if the batch fails
	for i, c := range checks {
		c.good = good[i]
	}
}
