package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/wire"
)

func TestMetricsNameNothingWithoutTheToken(t *testing.T) {
	t.Parallel()
	const policy = `
trust_domain: bank.example
nodes:
  teller: {channels: [front]}
  guest: {channels: [lobby]}
  vault:
    channels: [front]
    tools:
      peek: {effect: read, binding: scoped}
      sign: {approval: true}
`
	token, tokenFile := wire.NewID(), filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte(token+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	admins := map[string]string{}
	watched := func(part string, flags ...string) []string {
		admins[part] = meshtest.FreeAddress(t)
		return append(flags, "--admin-listen", admins[part], "--metrics-token-file", tokenFile)
	}
	scrape := func(part, authorization string) string {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+admins[part]+"/metrics", nil)
		req.Header.Set("Authorization", authorization)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return string(body)
	}
	await := func(part string, lines ...string) {
		t.Helper()
		for _, line := range lines {
			meshtest.Eventually(t, part+" has "+line, func() bool { return strings.Contains(scrape(part, "Bearer "+token), "\n"+line+"\n") })
		}
	}
	m := meshtest.Start(t, policy, watched("gateway")...)
	server := meshtest.NewServer(t, meshtest.Tool("peek", "Look into the vault"), meshtest.Tool("unlock", "Unlock a box"), meshtest.Tool("sign", "Sign a paper"))
	vault := m.Ingress("vault", watched("ingress", "--upstream", server.URL)...)
	teller, guest := m.Egress("teller", watched("egress")...), m.Egress("guest", watched("guest")...)

	teller.Send("/mcp/vault", meshtest.NewCall("peek", "{}").With("Irca-Actor", "chosen-actor").With("Irca-Purpose", "chosen-purpose")).MustBeOK(t)
	teller.CallOnce("vault/unlock", "{}", "chosen-key").MustBeOK(t)
	teller.CallOnce("vault/unlock", "{}", "chosen-key").MustBeOK(t)
	teller.Call("vault/unlock", `{"fail":true}`)
	teller.Call("vault/sign", "{}").MustBe(t, wire.ApprovalRequired)
	teller.Call("vault/chosen", "{}").MustBe(t, wire.NotFound)
	teller.Find("unlock a box").MustBeOK(t)
	guest.Call("vault/unlock", "{}").MustBe(t, wire.NotFound)
	guest.Call("chosen/unlock", "{}").MustBe(t, wire.NotFound)

	await("ingress", `irca_calls_total{capability="vault/peek",outcome="answered"} 1`, `irca_calls_total{capability="vault/sign",outcome="refused"} 1`,
		`irca_calls_total{capability="vault/unlock",outcome="executed"} 1`, `irca_calls_total{capability="vault/unlock",outcome="repeated"} 1`,
		`irca_calls_total{capability="vault/unlock",outcome="failed"} 1`, `irca_upstream_first_byte_seconds_count{capability="vault/unlock"} 2`,
		`irca_refusals_total{reason="approval_required",role="ingress"} 1`, `irca_ingress_overhead_seconds_count 3`,
		`irca_audit_backlog_records 0`, `irca_ledger_backlog_outcomes 0`, `irca_certificate_renewal_due 0`)
	await("egress", `irca_egress_calls_total{outcome="answered"} 4`, `irca_egress_calls_total{outcome="refused"} 2`)
	await("guest", `irca_refusals_total{reason="not_found",role="egress"} 2`, `irca_egress_overhead_seconds_count 0`)
	await("gateway", `irca_mints_total{binding="scoped",effect="read"} 1`, `irca_refusals_total{reason="not_found",role="gateway"} 3`, `irca_discovery_confidence_count 1`,
		`irca_instances{node="vault",state="serving"} 1`, `irca_capabilities{node="vault",state="available"} 3`, `irca_pending_decisions 1`, `irca_xds_instances_behind 0`)
	for part := range admins {
		open := scrape(part, "")
		for _, name := range []string{"vault", "teller", "guest", "peek", "unlock", "irca_instances", "irca_capabilities", "irca_pending"} {
			if strings.Contains(open, name) || !strings.Contains(open, "irca_build_info") {
				t.Errorf("the open metrics of the %s have %q, or are missing", part, name)
			}
		}
		if strings.Contains(scrape(part, "Bearer "+token), "chosen") {
			t.Errorf("the metrics of the %s have a caller's text", part)
		}
	}

	vault.Kill()
	m.Operate("revoke", "capability", "vault/peek")
	m.WritePolicy("nodes: [")
	await("gateway", `irca_xds_instances_behind 1`, `irca_policy_rejected 1`)
}
