package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"irca/internal/wire"
)

const (
	joinTokenPrefix     = "irca1."
	operatorTokenPrefix = "irca1-operator." // whose bytes end in the operator's name
)

// A Pin identifies a mesh by its root certificate.
type Pin [sha256.Size]byte

// PinOf returns the pin of a root certificate.
func PinOf(root *x509.Certificate) Pin { return sha256.Sum256(root.Raw) }

// A JoinToken lets one instance enrol. Its pin lets the instance recognise the
// gateway before it gives the secret away.
type JoinToken struct {
	secret [24]byte
	pin    Pin

	// Operator is empty in a node's token. It tells the holder what to ask for: the gateway goes by its store.
	Operator string
}

// NewJoinToken returns a token for the mesh with the given root.
func NewJoinToken(root *x509.Certificate) JoinToken {
	t := JoinToken{pin: PinOf(root)}
	rand.Read(t.secret[:])
	return t
}

// ParseJoinToken parses what Encode returned.
func ParseJoinToken(s string) (JoinToken, error) {
	var t JoinToken
	encoded, ofNode := strings.CutPrefix(strings.TrimSpace(s), joinTokenPrefix)
	encoded, ofOperator := strings.CutPrefix(encoded, operatorTokenPrefix)
	raw, err := base64.RawURLEncoding.DecodeString(encoded)
	if size := len(t.secret) + len(t.pin); err == nil && len(raw) > size {
		raw, t.Operator = raw[:size], string(raw[size:])
	}
	valid := ofNode && !ofOperator && t.Operator == "" || ofOperator && !ofNode && wire.CheckName(t.Operator) == nil
	if !valid || err != nil || len(raw) != len(t.secret)+len(t.pin) {
		return t, errors.New("that is not a whole join token: copy all that `irca join-token` prints, from irca1 on")
	}
	copy(t.secret[:], raw)
	copy(t.pin[:], raw[len(t.secret):])
	return t, nil
}

// Encode returns the token as text, secret included.
func (t JoinToken) Encode() string {
	prefix := joinTokenPrefix
	if t.Operator != "" {
		prefix = operatorTokenPrefix
	}
	return prefix + base64.RawURLEncoding.EncodeToString(slices.Concat(t.secret[:], t.pin[:], []byte(t.Operator)))
}

// Hash is what the gateway stores, so that its store holds no usable token.
func (t JoinToken) Hash() []byte {
	sum := sha256.Sum256(t.secret[:])
	return sum[:]
}
