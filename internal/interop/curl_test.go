//go:build interop

package interop

import (
	"strings"
	"testing"

	"irca/internal/meshtest"
)

const policy = `
trust_domain: bank.example
nodes:
  agent: {channels: [finance], roles: [lender]}
  bank:
    channels: [finance]
    tools:
      score: {effect: read}
`

func bankServer(t *testing.T) *meshtest.Server {
	return meshtest.NewServer(t, meshtest.Tool("score", "Fetch a credit score"), meshtest.Tool("note", "Add a note"))
}

func TestCurlDiscoversAndRevokes(t *testing.T) {
	m := meshtest.Start(t, policy)
	m.Ingress("bank", "--upstream", bankServer(t).URL)
	agent := m.Egress("agent")
	curl := func(dir, path, body string) string {
		return run(t, dir, "curl", "-sS", "--noproxy", "*", "--cacert", "bundle.pem", "--cert", "svid.pem", "https://"+m.Address+path, "-d", body)
	}
	if out := curl(agent.Data, "/discover", `{"intent":"credit score"}`); !strings.Contains(out, `"capability":"bank/score"`) {
		t.Errorf("/discover: %s", out)
	}
	if out := curl(m.Data+"/operator", "/revoke", `{"kind":"node","name":"agent","wait_ms":10000}`); !strings.Contains(out, `"behind":[]`) {
		t.Errorf("/revoke: %s", out)
	}
	if out := curl(agent.Data, "/discover", `{"intent":"credit score"}`); !strings.Contains(out, `"reason":"revoked"`) {
		t.Errorf("/discover after /revoke: %s", out)
	}
}
