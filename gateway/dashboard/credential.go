package dashboard

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"irca/internal/wire"
)

// How long a link works.
const (
	DefaultLinkLifetime = 8 * time.Hour
	MaxLinkLifetime     = 24 * time.Hour
)

const (
	tokenPrefix = "irca-view-1."
	tokenClaims = "%q %q %d"
)

// A Credential says whose link a visitor has. It grants nothing by itself: each
// request is judged by what that operator may do then.
type Credential struct {
	Operator string
	Key      string // the id of the operator's key
	Expires  time.Time
}

// Seal returns c as a token that every gateway with the secret accepts.
func (c Credential) Seal(secret []byte) string {
	return signed(tokenPrefix+base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, tokenClaims, c.Operator, c.Key, c.Expires.Unix())), secret)
}

func signed(body string, secret []byte) string {
	key, _ := hkdf.Key(sha256.New, secret, nil, tokenPrefix, sha256.Size) // it fails only for other lengths
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(body))
	return body + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func unseal(token string, secret []byte, now time.Time) (Credential, error) {
	body := token[:max(strings.LastIndexByte(token, '.'), 0)]
	if !hmac.Equal([]byte(token), []byte(signed(body, secret))) {
		return Credential{}, wire.Refuse(wire.PolicyDenied, "this needs a credential of this mesh; get one from `irca dashboard`")
	}
	var c Credential
	var expires int64
	claims, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(body, tokenPrefix))
	if err == nil {
		_, err = fmt.Sscanf(string(claims), tokenClaims, &c.Operator, &c.Key, &expires)
	}
	if c.Expires = time.Unix(expires, 0); err != nil || !now.Before(c.Expires) {
		return Credential{}, wire.Refuse(wire.PolicyDenied, "this link has expired; get a new one from `irca dashboard`")
	}
	return c, nil
}
