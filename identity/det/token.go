package det

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"aidanwoods.dev/go-paseto"
	"golang.org/x/crypto/blake2b"

	"irca/internal/strictjson"
)

// The HTTP headers that carry a token and the salt of its digest.
const (
	Header     = "Irca-Det"
	SaltHeader = "Irca-Salt"
)

// MaxTokenLength limits a token, in bytes.
const MaxTokenLength = 16 << 10

var (
	base64url = base64.RawURLEncoding.Strict()

	errTooLong  = fmt.Errorf("det: the token is longer than %d bytes", MaxTokenLength)
	errNotToken = errors.New("det: not a token of the form v4.public.BODY.FOOTER")
)

// PASERK returns key in the form k4.public, in which the gateway publishes it.
func PASERK(key ed25519.PublicKey) string { return "k4.public." + base64url.EncodeToString(key) }

// KeyID returns the PASERK k4.pid of key.
func KeyID(key ed25519.PublicKey) string {
	const prefix, size = "k4.pid.", 33
	hash, _ := blake2b.New(size, nil) // fails only for a size above 64
	hash.Write([]byte(prefix + PASERK(key)))
	return prefix + base64url.EncodeToString(hash.Sum(nil))
}

func footerFor(keyID string) []byte { return []byte(`{"kid":"` + keyID + `"}`) }

// A Signer mints tokens. It is safe for concurrent use.
type Signer struct {
	key    paseto.V4AsymmetricSecretKey
	keyID  string
	keyErr error
}

// NewSigner returns a signer for key. If key is malformed, Sign says so.
func NewSigner(key ed25519.PrivateKey) *Signer {
	secret, err := paseto.NewV4AsymmetricSecretKeyFromEd25519(key)
	if err != nil {
		return &Signer{keyErr: fmt.Errorf("det: signing key: %w", err)}
	}
	return &Signer{key: secret, keyID: KeyID(secret.Public().ExportBytes())}
}

// KeyID returns the id by which the signer's tokens name their key.
func (s *Signer) KeyID() string { return s.keyID }

// Sign returns a token for c, with its times rounded down to the second. It
// refuses claims that Verify would refuse.
func (s *Signer) Sign(c *Claims) (string, error) {
	if s.keyErr != nil {
		return "", s.keyErr
	}
	payload, err := c.encode()
	if err != nil {
		return "", fmt.Errorf("det: %w", err)
	}
	unsigned, err := paseto.NewTokenFromClaimsJSON(payload, footerFor(s.keyID))
	if err != nil {
		return "", fmt.Errorf("det: %w", err)
	}
	token := unsigned.V4Sign(s.key, nil)
	if len(token) > MaxTokenLength {
		return "", errTooLong
	}
	return token, nil
}

// Keys is an immutable set of verification keys. The zero Keys verifies nothing.
type Keys struct {
	byFooter map[string]paseto.V4AsymmetricPublicKey // footers are in base64url, as in a token
}

// NewKeys returns the set of the given keys.
func NewKeys(keys ...ed25519.PublicKey) (Keys, error) {
	byFooter := make(map[string]paseto.V4AsymmetricPublicKey, len(keys))
	for _, key := range keys {
		public, err := paseto.NewV4AsymmetricPublicKeyFromBytes(slices.Clone(key))
		if err != nil {
			return Keys{}, fmt.Errorf("det: verification key: %w", err)
		}
		byFooter[base64url.EncodeToString(footerFor(KeyID(key)))] = public
	}
	return Keys{byFooter}, nil
}

// Verify checks a token's signature and the form of its claims. The caller
// still has to check what they say, starting with CheckTime.
func (k Keys) Verify(token string) (*Claims, error) {
	payload, footer, err := split(token)
	if err != nil {
		return nil, err
	}
	key, known := k.byFooter[footer]
	if !known {
		return nil, errors.New("det: the token does not name a known key")
	}
	// go-paseto's view of the claims is of no use, since it hides duplicates.
	if _, err := paseto.NewParserWithoutExpiryCheck().ParseV4Public(key, token, nil); err != nil {
		return nil, fmt.Errorf("det: %w", err)
	}
	claims, err := decodeClaims(payload)
	if err != nil {
		return nil, fmt.Errorf("det: %w", err)
	}
	return claims, nil
}

// Inspect returns a token's claims, as JSON, and the id of its key. It verifies
// nothing, so the result is only for display.
func Inspect(token string) (claims []byte, keyID string, err error) {
	payload, encodedFooter, err := split(token)
	if err != nil {
		return nil, "", err
	}
	if _, err := strictjson.Parse(payload); err != nil {
		return nil, "", fmt.Errorf("det: claims: %w", err)
	}
	rawFooter, err := base64url.DecodeString(encodedFooter)
	if err != nil {
		return nil, "", errNotToken
	}
	footer, err := strictjson.Parse(rawFooter)
	if err != nil {
		return nil, "", fmt.Errorf("det: footer: %w", err)
	}
	return payload, footer.Get("kid").Text(), nil
}

// split returns a token's unverified payload and its still encoded footer.
func split(token string) (payload []byte, footer string, err error) {
	if len(token) > MaxTokenLength {
		return nil, "", errTooLong
	}
	rest, isV4 := strings.CutPrefix(token, "v4.public.")
	body, footer, hasFooter := strings.Cut(rest, ".")
	signed, err := base64url.DecodeString(body)
	if !isV4 || !hasFooter || err != nil || len(signed) < ed25519.SignatureSize {
		return nil, "", errNotToken
	}
	return signed[:len(signed)-ed25519.SignatureSize], footer, nil
}
