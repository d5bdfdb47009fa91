package det

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"aidanwoods.dev/go-paseto"

	"irca/internal/wire"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func testKey(n byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{n}, ed25519.SeedSize))
}

func publicKey(n byte) ed25519.PublicKey { return testKey(n).Public().(ed25519.PublicKey) }

func testKeys() Keys { return must(NewKeys(publicKey(1), publicKey(2))) }

func testClaims() *Claims {
	issued, id := time.Date(2026, 1, 2, 3, 4, 0, 0, time.UTC), strings.Repeat("5e", 16)
	return &Claims{
		Issuer: "spiffe://bank.example/gateway", Subject: "spiffe://bank.example/node/agent",
		Audience: "spiffe://bank.example/node/bank/instance/" + id, ID: id,
		IssuedAt: issued, ExpiresAt: issued.Add(Lifetime),
		Action: "bank/transfer", Binding: wire.Exact, Effect: wire.Write,
		ParamsDigest: Digest(Salt{}, nil), SchemaDigest: DefinitionDigest(parse(`{}`)),
		Tenant: "default", Roles: []string{"lender"}, Channel: "finance",
		IdempotencyKey: id, TransientKey: true, FirstBoot: id,
		DecisionID: id, TraceID: id, VisitedNodes: []string{"agent"}, Boot: id, Revision: 1<<64 - 1,
	}
}

func TestSignVerifyInspect(t *testing.T) {
	signer, claims := NewSigner(testKey(2)), testClaims()
	claims.IssuedAt = claims.IssuedAt.Add(time.Second - 1).In(time.FixedZone("", 3600))
	token := must(signer.Sign(claims))
	if got := must(testKeys().Verify(token)); !reflect.DeepEqual(got, testClaims()) {
		t.Errorf("got %+v, want %+v", got, testClaims())
	}
	if claims.IssuedAt.Nanosecond() == 0 {
		t.Error("Sign changed its argument")
	}
	payload, keyID, err := Inspect(token)
	if err != nil || keyID != signer.KeyID() || parse(string(payload)).Get("iat").Text() != "2026-01-02T03:04:00Z" {
		t.Errorf("Inspect returned %s, %q, %v", payload, keyID, err)
	}
	if _, err := (Keys{}).Verify(token); err == nil {
		t.Error("the zero Keys verified a token")
	}
}

func TestSignRefuses(t *testing.T) {
	for want, spoil := range map[string]func(*Claims){
		"at most":         func(c *Claims) { c.ExpiresAt = c.ExpiresAt.Add(time.Second) },
		"boot is missing": func(c *Claims) { c.Boot = "" },
		"longer than":     func(c *Claims) { c.Purpose = strings.Repeat("x", MaxTokenLength) },
		"invalid UTF-8":   func(c *Claims) { c.IdempotencyKey = "\xff" },
	} {
		claims := testClaims()
		spoil(claims)
		if _, err := NewSigner(testKey(1)).Sign(claims); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMalformedKeys(t *testing.T) {
	if _, err := NewSigner(nil).Sign(testClaims()); err == nil {
		t.Error("signed without a key")
	}
	if _, err := NewKeys(publicKey(1)[1:]); err == nil {
		t.Error("accepted a short key")
	}
}

// signUnchecked signs claims that Sign would refuse.
func signUnchecked(claims map[string]json.RawMessage) string {
	token := must(paseto.NewTokenFromClaimsJSON(must(json.Marshal(claims)), footerFor(KeyID(publicKey(1)))))
	return token.V4Sign(must(paseto.NewV4AsymmetricSecretKeyFromEd25519(testKey(1))), nil)
}

func TestOnlyOptionalClaimsMayBeMissing(t *testing.T) {
	optional := []string{"schema_digest", "idempotency_key", "transient_key", "first_boot"}
	var claims map[string]json.RawMessage
	if err := json.Unmarshal(must(testClaims().encode()), &claims); err != nil {
		t.Fatal(err)
	}
	for name, value := range parse(string(must(testClaims().encode()))).Members() {
		delete(claims, name)
		if _, err := testKeys().Verify(signUnchecked(claims)); (err == nil) != slices.Contains(optional, name) {
			t.Errorf("without %s: got %v", name, err)
		}
		claims[name] = value.Raw()
	}
	claims["purpose"] = []byte(`"` + strings.Repeat("x", MaxTokenLength) + `"`)
	if _, err := testKeys().Verify(signUnchecked(claims)); !errors.Is(err, errTooLong) {
		t.Errorf("a long token: got %v", err)
	}
}

func TestATokenHasOneSpelling(t *testing.T) {
	keys, token := testKeys(), must(NewSigner(testKey(1)).Sign(testClaims()))
	for i := range len(token) {
		before, after := token[:i+1], token[i+1:]
		for _, damaged := range []string{
			token[:i], token[:i] + string(token[i]+1) + after,
			before + "=" + after, before + "\n" + after, before + "." + after,
		} {
			if _, err := keys.Verify(damaged); err == nil {
				t.Fatalf("verified %q", damaged)
			}
		}
	}
}

func TestCheckTime(t *testing.T) {
	c := testClaims()
	for offset, want := range map[time.Duration]error{
		-Skew - 1: ErrNotYetValid, -Skew: nil, Lifetime + Skew - 1: nil, Lifetime + Skew: ErrExpired,
	} {
		if err := c.CheckTime(c.IssuedAt.Add(offset)); !errors.Is(err, want) {
			t.Errorf("%v after iat: got %v, want %v", offset, err, want)
		}
	}
}

func goPasetoVerifies(token string) bool {
	return slices.ContainsFunc([]byte{1, 2}, func(n byte) bool {
		key := must(paseto.NewV4AsymmetricPublicKeyFromEd25519(publicKey(n)))
		_, err := paseto.NewParserWithoutExpiryCheck().ParseV4Public(key, token, nil)
		return err == nil
	})
}

func TestGoPasetoVerifiesWhatSignMakes(t *testing.T) {
	for _, purpose := range []string{"", "a", "ab", `Müller <"😀">`} { // each length of padding
		c := testClaims()
		c.Purpose = purpose
		if token := must(NewSigner(testKey(1)).Sign(c)); !goPasetoVerifies(token) {
			t.Errorf("go-paseto refuses %s", token)
		}
	}
}

func FuzzVerify(f *testing.F) {
	keys := testKeys()
	for _, c := range loadVectors(f).Tokens {
		f.Add(c.Token)
	}
	f.Fuzz(func(t *testing.T, token string) {
		_, _, inspectErr := Inspect(token)
		if _, err := keys.Verify(token); err == nil && (!goPasetoVerifies(token) || inspectErr != nil) {
			t.Fatalf("only Verify accepts %q; Inspect returned %v", token, inspectErr)
		}
	})
}

func BenchmarkToken(b *testing.B) {
	signer, keys, claims := NewSigner(testKey(1)), testKeys(), testClaims()
	token, payload := must(signer.Sign(claims)), must(claims.encode())
	public, signature := publicKey(1), ed25519.Sign(testKey(1), payload)
	for _, c := range []struct {
		name string
		run  func()
	}{
		{"sign", func() { must(signer.Sign(claims)) }},
		{"verify", func() { must(keys.Verify(token)) }},
		{"signature-alone", func() { ed25519.Verify(public, payload, signature) }},
		{"claims-alone", func() { must(decodeClaims(payload)) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.run()
			}
		})
	}
}
