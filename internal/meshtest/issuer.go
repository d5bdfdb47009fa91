package meshtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// An Issuer is an OpenID Connect provider on loopback. It takes an authorization code for the name of its user.
type Issuer struct {
	*httptest.Server
	Down    atomic.Bool  // it answers 503
	Fetches atomic.Int64 // of its keys

	t   testing.TB
	key atomic.Pointer[jose.JSONWebKey]
}

// Claims are a token's. A nil value leaves the claim out.
type Claims map[string]any

// NewIssuer starts an issuer with one key.
func NewIssuer(t testing.TB) *Issuer {
	i := &Issuer{t: t}
	i.Rotate()
	i.Server = httptest.NewUnstartedServer(i)
	i.Start()
	t.Cleanup(i.Close)
	return i
}

// Rotate replaces the key with one of another id.
func (i *Issuer) Rotate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		i.t.Fatal(err)
	}
	i.key.Store(&jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"})
}

// Token returns a token for an hour, with any changes to its claims.
func (i *Issuer) Token(subject, audience string, changes Claims) string {
	return i.TokenUnder(jose.SigningKey{Algorithm: jose.ES256, Key: i.key.Load()}, subject, audience, changes)
}

// TokenUnder is Token with another key.
func (i *Issuer) TokenUnder(key jose.SigningKey, subject, audience string, changes Claims) string {
	claims := map[string]any{"iss": i.URL, "sub": subject, "aud": audience, "exp": time.Now().Add(time.Hour).Unix(), "scope": "openid tools"}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	var token string
	signer, err := jose.NewSigner(key, nil)
	if err == nil {
		token, err = jwt.Signed(signer).Claims(claims).Serialize()
	}
	if err != nil {
		i.t.Error(err)
	}
	return token
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var answer any
	switch {
	case i.Down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	case r.URL.Path == "/.well-known/openid-configuration":
		answer = Claims{
			"issuer": i.URL, "jwks_uri": i.URL + "/keys", "authorization_endpoint": i.URL + "/authorize", "token_endpoint": i.URL + "/token",
			"response_types_supported": []string{"code"}, "code_challenge_methods_supported": []string{"S256"},
		}
	case r.URL.Path == "/keys":
		i.Fetches.Add(1)
		answer = Claims{"keys": []any{Claims{"kty": "of-the-future"}, i.key.Load().Public()}}
	case r.URL.Path == "/token":
		answer = Claims{"token_type": "Bearer", "expires_in": 3600, "access_token": i.Token(r.FormValue("code"), r.FormValue("resource"), nil)}
	default:
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // to a client that may have left
}
