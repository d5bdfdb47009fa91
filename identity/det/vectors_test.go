package det

import (
	"crypto/ed25519"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"irca/internal/strictjson"
)

const vectorsFile = "testdata/vectors.json"

type publishedKey struct {
	ID  string `json:"kid"`
	Key string `json:"key"`
}

// The tokens among the vectors were signed with pyseto, by testKey 1 to 3.
type vectors struct {
	Keys   []publishedKey
	Tokens []struct {
		Name, Token, Error string
		Now                time.Time
		Claims             json.RawMessage
	}
	Canonical   []struct{ Input, Output string }
	Requests    []struct{ Request, Salt, Canonical, Digest string }
	Definitions []struct{ Definition, Digest string }
}

func loadVectors(t testing.TB) (v vectors) {
	t.Helper()
	if err := json.Unmarshal(must(os.ReadFile(vectorsFile)), &v); err != nil {
		t.Fatal(err)
	}
	if min(len(v.Keys), len(v.Tokens), len(v.Canonical), len(v.Requests), len(v.Definitions)) == 0 {
		t.Fatal("a group of vectors is empty")
	}
	return v
}

func publish(key ed25519.PublicKey) publishedKey { return publishedKey{KeyID(key), PASERK(key)} }

func parse(text string) strictjson.Value { return must(strictjson.Parse([]byte(text))) }

func canonicalRequest(text string) []byte {
	request := parse(text)
	return Canonical(request.Get("method").Text(), request.Get("params"))
}

func TestTokenVectors(t *testing.T) {
	v := loadVectors(t)
	for i, want := range v.Keys {
		if got := publish(publicKey(byte(i + 1))); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	for _, c := range v.Tokens {
		claims, err := testKeys().Verify(c.Token)
		if err == nil {
			err = claims.CheckTime(c.Now)
		}
		switch {
		case c.Error != "":
			if err == nil || !strings.Contains(err.Error(), c.Error) {
				t.Errorf("%s: got %v, want %q", c.Name, err, c.Error)
			}
		case err != nil:
			t.Errorf("%s: %v", c.Name, err)
		default:
			got, want := parse(string(must(claims.encode()))).AppendCanonical(nil), parse(string(c.Claims)).AppendCanonical(nil)
			if string(got) != string(want) {
				t.Errorf("%s: got %s, want %s", c.Name, got, want)
			}
		}
	}
}

func TestDigestVectors(t *testing.T) {
	v := loadVectors(t)
	for _, c := range v.Canonical {
		value, err := strictjson.Parse([]byte(c.Input))
		if got := string(value.AppendCanonical(nil)); got != c.Output {
			t.Errorf("%s: got %q, %v; want %q", c.Input, got, err, c.Output)
		}
	}
	for _, c := range v.Requests {
		canonical := canonicalRequest(c.Request)
		if got := Digest(must(ParseSalt(c.Salt)), canonical); string(canonical) != c.Canonical || got != c.Digest {
			t.Errorf("%s: got %s, %s; want %s, %s", c.Request, canonical, got, c.Canonical, c.Digest)
		}
	}
	for _, c := range v.Definitions {
		if got := DefinitionDigest(parse(c.Definition)); got != c.Digest {
			t.Errorf("%s: got %s, want %s", c.Definition, got, c.Digest)
		}
	}
}
