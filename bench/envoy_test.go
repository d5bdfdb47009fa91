package bench

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"irca/identity/det"
	"irca/internal/meshtest"
)

var envoyProgram = flag.String("envoy", "../.tools/envoy/envoy/_bin/envoy", "the Envoy `program`")

// envoy starts one with testdata/envoy.yaml, and shows that each of its checks is on.
// With cached, a round's calls share a token. Otherwise each has its own, and there is no cache to fill in vain.
func (r rivals) envoy(b *testing.B, cached bool) front {
	public, key, err := ed25519.GenerateKey(nil)
	must(b, err)
	s := r.settings(b)
	s.PublicKey, s.CachesTokens = base64.RawURLEncoding.EncodeToString(public), cached
	bootstrap, err := os.ReadFile(s.write(b, "envoy.yaml"))
	must(b, err)
	p := r.SpawnEnvoy(*envoyProgram, string(bootstrap), "--file-flush-interval-msec", "1000") // as often as the ingress syncs

	const action = "shop/quote"
	name, plain := "Envoy, fresh tokens", orders("/mcp", scopedRead.tool, oneItem)
	if cached {
		name = "Envoy, cached token"
	}
	f := r.front(b, name, p, s.Listen.String(), func(n int) []call {
		calls, token := plain(n), ""
		for _, c := range calls {
			if token == "" || !cached {
				token = bearer(key, action, det.Lifetime)
			}
			c.request.Header.Set("Authorization", token)
		}
		return calls
	})

	_, otherKey, err := ed25519.GenerateKey(nil)
	must(b, err)
	agent, stranger := f.conns[0], connect(b, 1, f.address, r.Enrol("worker-1").TLS())[0]
	with := func(token string) call {
		c := plain(1)[0]
		c.request.Header.Set("Authorization", token)
		return c
	}
	mustRefuse(b, "no token", agent, plain(1)[0], http.StatusUnauthorized)
	mustRefuse(b, "a forged token", agent, with(bearer(otherKey, action, det.Lifetime)), http.StatusUnauthorized)
	mustRefuse(b, "an expired token", agent, with(bearer(key, action, -time.Hour)), http.StatusUnauthorized)
	mustRefuse(b, "a token for another tool", agent, with(bearer(key, "shop/order", det.Lifetime)), http.StatusForbidden)
	mustRefuse(b, "another node", stranger, f.prepare(1)[0], http.StatusForbidden)
	meshtest.Eventually(b, "Envoy logs the call that it served", func() bool {
		log, _ := os.ReadFile(filepath.Join(s.Dir, "access.log"))
		return bytes.Contains(log, []byte("status=200"))
	})
	return f
}

// bearer returns a JWT with no more claims than Envoy needs, so it is smaller than a DET.
func bearer(key ed25519.PrivateKey, action string, lifetime time.Duration) string {
	const domain = "spiffe://shop.example"
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"iss":%q,"sub":%q,"aud":%q,"jti":%q,"exp":%d,"permitted_action":%q}`,
		domain+"/gateway", domain+"/node/agent", domain+"/node/shop", rand.Text(), time.Now().Add(lifetime).Unix(), action)
	signed := encode([]byte(`{"alg":"EdDSA","typ":"JWT"}`)) + "." + encode(claims)
	return "Bearer " + signed + "." + encode(ed25519.Sign(key, []byte(signed)))
}
