package dashboard

import (
	"testing"
	"time"
)

var (
	testSecret     = []byte("the mesh's secret")
	testNow        = time.Unix(1_800_000_000, 0)
	testCredential = Credential{Operator: "on-call", Key: "0123456789abcdef", Expires: testNow.Add(time.Hour)}
)

func TestACredentialOpensUntilItExpiresAndOnlyInItsMesh(t *testing.T) {
	token := testCredential.Seal(testSecret)
	if got, err := unseal(token, testSecret, testCredential.Expires.Add(-time.Second)); err != nil || got != testCredential {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := unseal(token, testSecret, testCredential.Expires); err == nil {
		t.Error("it opened when it had expired")
	}
	if _, err := unseal(token, []byte("another secret"), testNow); err == nil {
		t.Error("it opened in another mesh")
	}
}

func FuzzUnseal(f *testing.F) {
	sealed := testCredential.Seal(testSecret)
	for i := range sealed {
		f.Add(sealed[:i])
		f.Add(sealed[:i] + string(sealed[i]^1) + sealed[i+1:])
	}
	f.Fuzz(func(t *testing.T, token string) {
		if _, err := unseal(token, testSecret, testNow); (err == nil) != (token == sealed) {
			t.Errorf("%q: %v", token, err)
		}
	})
}
