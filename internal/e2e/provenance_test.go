package e2e

import (
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const provenancePolicy = `
trust_domain: bank.example
channels:
  main: {min_trust: %s}
nodes:
  agent: {channels: [main], min_trust: %s}
  bank: {channels: [main], publisher: Bank of Example, trust: verified}
  script: {channels: [main], trust: %s}
`

func TestProvenance(t *testing.T) {
	t.Parallel()
	const lowest = "unverified"
	open := fmt.Sprintf(provenancePolicy, lowest, lowest, lowest)
	m := meshtest.Start(t, open)
	tools := []string{meshtest.Tool("score", "Fetch the credit score of a customer")}
	for i := range 2 * audit.ListedEntries {
		tools = append(tools, meshtest.Tool(fmt.Sprint("filler", i), "Nothing"))
	}
	server := meshtest.NewServer(t, tools...)
	ingress, agent, client := m.Ingress("bank", "--upstream", server.URL), m.Egress("agent"), m.Enrol("agent")

	t.Run("find_tools shows publisher and trust", func(t *testing.T) {
		auditWant(t, string(agent.Find("credit score").MustBeOK(t).Structured().Raw()), `"publisher":"Bank of Example"`, `"trust":"verified"`)
	})

	for gate, text := range map[string]string{"a channel's": fmt.Sprintf(provenancePolicy, "%s", lowest, lowest), "a caller's": fmt.Sprintf(provenancePolicy, lowest, "%s", lowest)} {
		t.Run(gate+" min_trust", func(t *testing.T) {
			shown := func() string {
				return string(agent.Find("credit score").Body) + string(agent.Send("/mcp/all", meshtest.NewRequest(mcp.MethodListTools, "")).Body)
			}
			m.SetPolicy(fmt.Sprintf(text, "verified"))
			auditWant(t, shown(), "bank/score", "bank__score")
			agent.Call("bank/score", "{}").MustBeOK(t)
			mustHave := agent.Send("/mcp/bank", meshtest.NewRequest(mcp.MethodListTools, "")).MustBeOK(t)
			auditWant(t, string(mustHave.Body), "score")
			minted, calls := client.Permit("bank", "score", "{}"), len(server.Calls())

			m.SetPolicy(fmt.Sprintf(text, "internal"))
			meshtest.Eventually(t, "the ingress refuses a session from before", func() bool {
				return agent.Send("/mcp/bank", meshtest.NewRequest(mcp.MethodListTools, "")).Is(wire.NotFound)
			})
			client.Present(minted).MustBe(t, wire.PolicyDenied)
			mustLookAlike(t, agent.Call("bank/score", "{}"), "bank/score", agent.Call("none/score", "{}"), "none/score")
			if strings.Contains(shown(), "bank") || len(server.Calls()) != calls {
				t.Errorf("%d calls ran, and the caller is shown %s", len(server.Calls())-calls, shown())
			}
			m.SetPolicy(open)
		})
	}

	// The statement is made as docs/provenance.md says, of a definition that is in canonical form.
	const definition = `{"description":"Water the plants","name":"water"}`
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(definition)))
	script := m.Enrol("script")
	unsigned := wire.Registration{Address: meshtest.FreeAddress(t), Boot: "first boot", Tools: []wire.Tool{{Definition: []byte(definition)}}}
	statement := fmt.Appendf(nil, "irca-catalogue-v1\nscript\n%s\nsha256:%x\nfirst boot", script.Instance(), sha256.Sum256([]byte(digest+"\n")))
	signed := unsigned
	signed.Signature = ed25519.Sign(script.Key(), statement)

	t.Run("a signature that does not fit is refused", func(t *testing.T) {
		for _, alter := range []func(*wire.Registration){
			func(r *wire.Registration) { r.Boot = "second boot" },
			func(r *wire.Registration) { r.Tools = []wire.Tool{{Definition: []byte(`{"name":"water"}`)}} },
			func(r *wire.Registration) { r.Tools, r.Prompts = nil, append(r.Prompts, []byte(definition)) },
			func(r *wire.Registration) { r.Resources = true },
			func(r *wire.Registration) { r.Signature = r.Signature[1:] },
			func(r *wire.Registration) { r.Signature = ed25519.Sign(client.Key(), statement) },
		} {
			altered := signed
			alter(&altered)
			script.Ask(wire.PathRegister, altered).MustBe(t, wire.PolicyDenied)
		}
		m.Enrol("script").Ask(wire.PathRegister, signed).MustBe(t, wire.PolicyDenied)
	})

	t.Run("an unsigned catalogue holds no tier", func(t *testing.T) {
		register := func(r wire.Registration) {
			if a := script.Ask(wire.PathRegister, r); a.Status != http.StatusOK {
				t.Fatal(a)
			}
		}
		offered := func() bool {
			return strings.Contains(string(client.Ask(wire.PathCatalogue, wire.Empty{}).Body), "script/water")
		}
		register(unsigned)
		m.Gateway.Stop()
		if m.StartGateway(); !offered() {
			t.Error("it is not offered at the lowest tier, from the store")
		}
		m.SetPolicy(fmt.Sprintf(provenancePolicy, lowest, lowest, "community"))
		if register(unsigned); offered() {
			t.Error("it is offered above the lowest tier")
		}
		if register(signed); !offered() {
			t.Error("a signed one is not offered")
		}
	})

	t.Run("an auditor verifies who advertised a definition", func(t *testing.T) {
		m.Gateway.Stop()
		for _, e := range auditEntries(t, m.Data, audit.Filter{Capability: "bank/score", Events: []audit.Event{audit.Advertised}}) {
			auditWant(t, m.Operate("audit", "signers", e.SchemaDigest), "bank", ingress.Instance(), "verified")
		}
		auditWant(t, m.Operate("audit", "signers", digest), "script", script.Instance(), "verified")

		forged := "sha256:" + strings.Repeat("0", 64)
		refused := func(want string) {
			t.Helper()
			if r := meshtest.Run(t, "audit", "signers", forged, "--data", m.Data); r.Code != 1 || !strings.Contains(r.Err, want) {
				t.Errorf("got %+v", r)
			}
		}
		refused("no signed catalogue")
		segment := filepath.Join(audit.Dir(m.Data), "00000001.jsonl")
		text, err := os.ReadFile(segment)
		auditMust(t, err)
		putFile(t, segment, strings.ReplaceAll(string(text), digest, forged))
		refused("does not verify")
	})
}
