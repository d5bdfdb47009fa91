package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"irca/gateway"
	"irca/gateway/dashboard"
	"irca/gateway/evidence"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

var dashboardRoutes = []string{
	"/topology", "/api/summary", "/api/catalogue", "/api/capability?name=bank/transfer", "/api/reach?from=agent",
	"/api/explain?from=agent&to=bank/transfer", "/api/decisions", "/api/pending", "/api/rates",
}

func linkOf(t *testing.T, data string) (link wire.Link) {
	t.Helper()
	auditMust(t, gateway.Operate(t.Context(), data, time.Now, wire.PathLink, wire.LinkRequest{TTLSeconds: 600}, &link))
	return link
}

func visit(t *testing.T, link wire.Link, method, path string) (status int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, link.URL+path, nil)
	auditMust(t, err)
	req.Header.Set("Authorization", "Bearer "+link.Token)
	resp, err := http.DefaultClient.Do(req)
	auditMust(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	auditMust(t, err)
	return resp.StatusCode, string(text)
}

func TestTheDashboardOnlyShowsAndOnlyToThoseWhoMayView(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, operatorsPolicy, "--admin-listen", meshtest.FreeAddress(t))
	m.Ingress("bank", "--upstream", meshtest.NewServer(t, meshtest.Tool("transfer", "Move money")).URL)
	agent := m.Egress("agent")
	agent.Call("bank/transfer", `{"amount":1}`).MustBeOK(t)
	waiting := agent.Call("bank/transfer", `{"amount":5000,"to":"secret-payee"}`).MustBe(t, wire.ApprovalRequired)
	link := linkOf(t, m.Data)
	routes := append([]string{"/api/why?id=" + waiting.ID, "/api/pending?id=" + waiting.ID}, dashboardRoutes...)
	mustAnswer := func(t *testing.T, link wire.Link, want int) {
		t.Helper()
		for _, path := range routes {
			status, body := visit(t, link, http.MethodGet, path)
			if status != want || strings.Contains(body, "secret-payee") || want != http.StatusOK && strings.Contains(body, "bank") {
				t.Errorf("%s: want status %d, got %d %s", path, want, status, body)
			}
		}
	}

	t.Run("the topology has nodes, channels and calls", func(t *testing.T) {
		var topology dashboard.Topology
		meshtest.Eventually(t, "the call has ended", func() bool {
			_, body := visit(t, link, http.MethodGet, "/topology")
			auditMust(t, json.Unmarshal([]byte(body), &topology))
			return slices.ContainsFunc(topology.Calls, func(f dashboard.Flow) bool { return f.P50 > 0 })
		})
		var flows []string
		for _, f := range topology.Calls {
			flows = append(flows, fmt.Sprintf("%s %s #%s %d/%d", f.Caller, f.Capability, f.Channel, f.Calls, f.Refused))
		}
		if got := strings.Join(flows, ", "); got != "agent bank/transfer # 0/1, agent bank/transfer #finance 1/0" {
			t.Errorf("calls: %s", got)
		}
		if c := topology.Channels; len(topology.Nodes) != 2 || len(c) != 1 || len(c[0].Members) != 2 || strings.Join(c[0].Servers, " ") != "bank" {
			t.Errorf("%+v", topology)
		}
	})

	t.Run("data needs a credential, and never has arguments", func(t *testing.T) {
		mustAnswer(t, link, http.StatusOK)
		for _, token := range []string{"", ".", link.Token + "A", m.JoinToken("agent")} {
			mustAnswer(t, wire.Link{URL: link.URL, Token: token}, http.StatusUnauthorized)
		}
		if status, _ := visit(t, wire.Link{URL: link.URL}, http.MethodGet, "/readyz"); status != http.StatusOK {
			t.Errorf("a probe got %d", status)
		}
	})

	t.Run("the command prints a link, or its credential alone", func(t *testing.T) {
		auditWant(t, m.Operate("dashboard", "--url", "https://mesh.example/irca/"), "https://mesh.example/irca/#token=irca-view-1.")
		mustAnswer(t, wire.Link{URL: link.URL, Token: strings.TrimSpace(m.Operate("dashboard", "--token-only"))}, http.StatusOK)
		mustPrint(t, meshtest.Run(t, "dashboard", "--data", m.Data, "--url", "mesh.example"), 1, "--url must be")
	})

	t.Run("no route takes a write", func(t *testing.T) {
		for _, path := range append([]string{"/", "/healthz", wire.PathApprove}, routes...) {
			for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions} {
				if status, _ := visit(t, link, method, path); status != http.StatusMethodNotAllowed {
					t.Errorf("%s %s: %d", method, path, status)
				}
			}
		}
		if status, _ := visit(t, link, http.MethodGet, wire.PathApprove+"?id="+waiting.ID); status != http.StatusNotFound {
			t.Errorf("the operators' routes are served: %d", status)
		}
	})

	t.Run("a link dies with its operator's right", func(t *testing.T) {
		login(t, m, "approver").mustNot("lacks the right view", "dashboard")
		viewer, leaver := linkOf(t, login(t, m, "viewer").data), linkOf(t, login(t, m, "leaver").data)
		mustAnswer(t, viewer, http.StatusOK)
		mustAnswer(t, leaver, http.StatusOK)
		auditWant(t, m.Operate("audit", "show", "--caller", "operator/viewer"), "viewed", wire.PathLink)
		m.SetPolicy(strings.Replace(operatorsPolicy, "viewer: {rights: [view]}", "viewer: {rights: [approve]}", 1))
		mustAnswer(t, viewer, http.StatusUnauthorized)
		for _, path := range []string{wire.PathRevoke, wire.PathUnrevoke} {
			m.Post(path, wire.RevokeRequest{Kind: wire.KindOperator, Name: "leaver"}, new(wire.Change))
			mustAnswer(t, leaver, http.StatusUnauthorized)
		}
	})

	t.Run("a link outlives a restart and a rotation, and not a leak", func(t *testing.T) {
		m.Gateway.Stop()
		m.StartGateway()
		m.Post(wire.PathRotate, wire.RotateRequest{}, new(wire.Change))
		mustAnswer(t, link, http.StatusOK)
		mustPrint(t, meshtest.Run(t, "dashboard", "--data", m.Data, "--ttl", "25h"), 1, "between 1s and 24h")
		m.Post(wire.PathRotate, wire.RotateRequest{Leaked: true}, new(wire.Change))
		mustAnswer(t, link, http.StatusUnauthorized)
	})
}

func TestFollowPrintsEachRecordOnce(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, operatorsPolicy)
	m.Ingress("bank", "--upstream", meshtest.NewServer(t, meshtest.Tool("transfer", "Move money")).URL)
	agent := m.Egress("agent")
	refused := func() string { return agent.Call("bank/nothing", `{}`).MustBe(t, wire.NotFound).ID }
	follow := func(data string, flags ...string) *meshtest.Process {
		p := meshtest.Spawn(t, append([]string{meshtest.Binary(), "audit", "show", "--follow", "--data", data}, flags...)...)
		p.WaitLog("following")
		return p
	}
	mustPrint(t, meshtest.Run(t, "dashboard", "--data", m.Data), 1, "--admin-listen")
	mustPrint(t, meshtest.Run(t, "audit", "show", "-f", "--until", "1h", "--data", m.Data), 1, "either --follow or --until")
	login(t, m, "approver").mustNot("lacks the right view", "audit", "show", "--follow")

	before := refused()
	local := follow(m.Data, "--caller", "agent")
	named := follow(login(t, m, "viewer").data, "--caller", "agent", "--refusals", "--since", "1h", "--json")
	agent.Call("bank/transfer", `{"amount":1}`).MustBeOK(t)
	local.WaitLog("completed caller=agent capability=bank/transfer outcome=executed")
	during := refused()
	local.WaitLog(during)
	named.WaitLog(during)
	if log := local.Log(); strings.Contains(log, before) || strings.Contains(log, "operator/") || strings.Count(log, " granted ") != 1 {
		t.Errorf("want only the agent's new records, once:\n%s", log)
	}
	var ids []string
	for line := range strings.Lines(named.Log()) {
		if e := new(evidence.Entry); json.Unmarshal([]byte(line), e) == nil {
			ids = append(ids, e.ID)
		}
	}
	if strings.Join(ids, " ") != before+" "+during {
		t.Errorf("want the two refusals:\n%s", named.Log())
	}

	m.Post(wire.PathRevoke, wire.RevokeRequest{Kind: wire.KindOperator, Name: "viewer"}, new(wire.Change))
	after := refused()
	if code := named.Wait(); code != 1 || strings.Contains(named.Log(), after) || !strings.Contains(named.Log(), "revoked") {
		t.Errorf("a revoked operator ended with status %d:\n%s", code, named.Log())
	}

	m.Gateway.Kill()
	m.StartGateway()
	local.WaitLog("records may be missing")
	local.WaitLog(refused())
	local.Stop()
}

func TestUpServesADashboardWhenAsked(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, "mcp.json", oneServer)
	w := l.open("--dashboard")
	w.awaitLog("irca dashboard --data")
	link := linkOf(t, l.data())
	meshtest.Eventually(t, "the server's tools are in the catalogue", func() bool {
		_, body := visit(t, link, http.MethodGet, "/api/catalogue")
		return strings.Contains(body, `"capability":"a/`)
	})
	if strings.Contains(w.log(), "token=") {
		t.Errorf("a link is in the client's log:\n%s", w.log())
	}
}
