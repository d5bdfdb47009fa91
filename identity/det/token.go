package det

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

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

const tokenPrefix = "v4.public."

// usualSize is room enough for most tokens, so that work on them needs no new memory.
const usualSize = 1536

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
	key    ed25519.PrivateKey // nil if it was malformed
	keyID  string
	footer []byte
}

// NewSigner returns a signer for key. If key is malformed, Sign says so.
func NewSigner(key ed25519.PrivateKey) *Signer {
	if len(key) != ed25519.PrivateKeySize || !key.Equal(ed25519.NewKeyFromSeed(key.Seed())) {
		return new(Signer)
	}
	keyID := KeyID(key.Public().(ed25519.PublicKey))
	return &Signer{key: slices.Clone(key), keyID: keyID, footer: footerFor(keyID)}
}

// KeyID returns the id by which the signer's tokens name their key.
func (s *Signer) KeyID() string { return s.keyID }

// Sign returns a token for c, with its times rounded down to the second. It
// refuses claims that Verify would refuse.
func (s *Signer) Sign(c *Claims) (string, error) {
	if s.key == nil {
		return "", errors.New("det: the signing key is not an Ed25519 key")
	}
	payload, err := c.encode()
	if err != nil {
		return "", fmt.Errorf("det: %w", err)
	}
	t := parts{payload: payload, footer: s.footer}
	t.signature = ed25519.Sign(s.key, t.signedBytes(nil))
	token := t.token()
	if len(token) > MaxTokenLength {
		return "", errTooLong
	}
	return token, nil
}

// Inspect returns a token's claims, as JSON, and the id of its key. It verifies
// nothing, so the result is only for display.
func Inspect(token string) (claims []byte, keyID string, err error) {
	t, err := split(token, nil)
	if err != nil {
		return nil, "", err
	}
	if _, err := strictjson.Parse(t.payload); err != nil {
		return nil, "", fmt.Errorf("det: claims: %w", err)
	}
	footer, err := strictjson.Parse(t.footer)
	if err != nil {
		return nil, "", fmt.Errorf("det: footer: %w", err)
	}
	return t.payload, footer.Get("kid").Text(), nil
}

// parts are the decoded, unverified parts of a token.
type parts struct{ payload, signature, footer []byte }

// split decodes a token into room, or into new memory if that is too small.
func split(token string, room []byte) (parts, error) {
	if len(token) > MaxTokenLength {
		return parts{}, errTooLong
	}
	rest, isV4 := strings.CutPrefix(token, tokenPrefix)
	encodedBody, encodedFooter, _ := strings.Cut(rest, ".")
	body := decodeBase64(encodedBody, room)
	footer := decodeBase64(encodedFooter, body[len(body):])
	end := len(body) - ed25519.SignatureSize
	if !isV4 || end < 0 || len(footer) == 0 {
		return parts{}, errNotToken
	}
	return parts{body[:end], body[end:], footer}, nil
}

// token is the inverse of split.
func (t parts) token() string {
	body := append(append(make([]byte, 0, usualSize), t.payload...), t.signature...)
	text := base64url.AppendEncode(append(make([]byte, 0, usualSize), tokenPrefix...), body)
	return string(base64url.AppendEncode(append(text, '.'), t.footer))
}

// signedBytes returns PASETO's pre-authentication encoding of the token, whose last piece
// is the empty implicit assertion. go-paseto neither signs nor verifies without decoding the
// claims, which is slow and hides duplicates, so it serves as the tests' second opinion.
func (t parts) signedBytes(room []byte) []byte {
	pieces := [][]byte{[]byte(tokenPrefix), t.payload, t.footer, nil}
	signed := slices.Grow(room[:0], 8*(1+len(pieces))+len(tokenPrefix)+len(t.payload)+len(t.footer))
	signed = binary.LittleEndian.AppendUint64(signed, uint64(len(pieces)))
	for _, piece := range pieces {
		signed = append(binary.LittleEndian.AppendUint64(signed, uint64(len(piece))), piece...)
	}
	return signed
}

// decodeBase64 returns nil unless text is the one spelling of its bytes. Even
// the strict decoder skips line breaks, which the length gives away.
func decodeBase64(text string, room []byte) []byte {
	data, err := base64url.AppendDecode(room[:0], []byte(text))
	if err != nil || base64url.EncodedLen(len(data)) != len(text) {
		return nil
	}
	return data
}
