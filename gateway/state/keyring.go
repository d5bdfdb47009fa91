package state

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"irca/gateway/store"
	"irca/identity/ca"
	"irca/internal/wire"
	"irca/xds"
)

const (
	// RotationInterval is how long an issuing CA and a DET key are used.
	RotationInterval = 24 * time.Hour

	// MaxSVIDLifetime bounds how long a certificate outlives the right to renew it.
	MaxSVIDLifetime = 24 * time.Hour

	outlivesDETs   = xds.DenialLifetime
	outlivesChains = wire.MaxChainLifetime + outlivesDETs
)

// A Keyring is every secret of the gateway.
type Keyring struct {
	Root         *ca.Authority `json:"root"`
	Issuer       *ca.Authority `json:"issuer"`
	OldestIssuer int64         `json:"oldest_issuer"`

	// NextDET is published a rotation before it signs, so no ingress meets a key that it lacks.
	DET        ed25519.PrivateKey `json:"det"`
	NextDET    ed25519.PrivateKey `json:"next_det"`
	RetiredDET []RetiredKey       `json:"retired_det"`
	FormerDET  []RetiredKey       `json:"former_det,omitempty"` // not published: they verify only parents
	Rotated    time.Time          `json:"rotated"`

	Audit     ed25519.PrivateKey `json:"audit"`
	Challenge []byte             `json:"challenge"` // authenticates enrolment challenges
}

// A RetiredKey signs no more, but its DETs are still alive.
type RetiredKey struct {
	Key   ed25519.PublicKey `json:"key"`
	Until time.Time         `json:"until"`
}

// VerificationKeys returns the public keys under which a DET is good.
func (k *Keyring) VerificationKeys() []ed25519.PublicKey {
	keys := []ed25519.PublicKey{publicKey(k.DET), publicKey(k.NextDET)}
	for _, retired := range k.RetiredDET {
		keys = append(keys, retired.Key)
	}
	return keys
}

// ParentKeys returns the public keys under which a DET can still be a parent.
func (k *Keyring) ParentKeys(now time.Time) []ed25519.PublicKey {
	keys := k.VerificationKeys()
	for _, former := range k.FormerDET {
		if now.Before(former.Until) {
			keys = append(keys, former.Key)
		}
	}
	return keys
}

func newKeyring(trustDomain string, now time.Time) (*Keyring, error) {
	root, err := ca.NewRoot(trustDomain, now)
	if err != nil {
		return nil, err
	}
	return Keyring{Root: root, Audit: newSigningKey()}.rotated(true, now)
}

// rotated returns k with a new issuer and DET key. After a leak, nothing that
// the old ones signed is accepted; otherwise it lives out its time.
func (k Keyring) rotated(leaked bool, now time.Time) (_ *Keyring, err error) {
	var previous int64
	if k.Issuer != nil {
		previous = k.Issuer.Serial()
	}
	if k.Issuer, err = k.Root.NewIssuer(previous, now); err != nil {
		return nil, err
	}
	if leaked {
		k.OldestIssuer, k.RetiredDET, k.FormerDET, k.DET = k.Issuer.Serial(), nil, nil, newSigningKey()
		k.Challenge = []byte(rand.Text())
	} else {
		if now.Sub(k.Rotated) >= MaxSVIDLifetime { // so nothing from before the last issuer is left
			k.OldestIssuer = previous
		}
		k.RetiredDET = append(slices.Clone(k.RetiredDET), RetiredKey{publicKey(k.DET), now.Add(outlivesDETs)})
		k.FormerDET = slices.DeleteFunc(slices.Clone(k.FormerDET), func(former RetiredKey) bool { return now.After(former.Until) })
		k.FormerDET = append(k.FormerDET, RetiredKey{publicKey(k.DET), now.Add(outlivesChains)})
		k.DET = k.NextDET
	}
	k.NextDET, k.Rotated = newSigningKey(), now
	return &k, nil
}

// Rotate replaces the issuing CA and the DET key. With leaked, it also ends
// every certificate and DET that the old ones signed.
func (s *State) Rotate(leaked bool) (*Snapshot, error) {
	return s.change(func(current *Snapshot, next store.Change) error { return s.rotate(current, next, leaked) })
}

// RotateIfDue returns nil unless the keys had served their time, and this gateway was the one to replace them.
func (s *State) RotateIfDue() (*Snapshot, error) {
	if !s.RotationDue() {
		return nil, nil
	}
	notDue := errors.New("another gateway has rotated")
	rotated, err := s.change(func(current *Snapshot, next store.Change) error {
		if !s.RotationDue() {
			return notDue
		}
		return s.rotate(current, next, false)
	})
	if errors.Is(err, notDue) {
		return nil, nil
	}
	return rotated, err
}

func (s *State) rotate(current *Snapshot, next store.Change, leaked bool) error {
	keyring, err := current.Keys.rotated(leaked, s.now())
	if err != nil {
		return err
	}
	return setKeyring(next, keyring)
}

// RotationDue reports whether the keys have served their time.
func (s *State) RotationDue() bool { return s.now().Sub(s.Current().Keys.Rotated) >= RotationInterval }

func setKeyring(next store.Change, keyring *Keyring) error {
	encoded, err := json.Marshal(keyring)
	if err != nil {
		return err
	}
	return next.SetKeyring(encoded)
}

func newSigningKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return ed25519.NewKeyFromSeed(seed)
}

func publicKey(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }
