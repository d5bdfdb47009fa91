package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/sidecar/mcp"
)

func TestTheEgressLendsItsIdentityOnlyToItsAgent(t *testing.T) {
	t.Parallel()
	const token = "0123456789abcdef"
	m, server := meshtest.Start(t, openPolicy), meshtest.NewServer(t, meshtest.Tool("note", "Add a note"))
	m.Ingress("bank", "--upstream", server.URL)
	open, locked := m.Egress("agent"), m.Egress("agent", "--egress-token", token)

	for _, c := range []struct {
		egress        *meshtest.Sidecar
		header, value string
		want          int
	}{
		{open, "Host", "localhost:1", http.StatusOK},
		{open, "Host", "[::1]", http.StatusOK},
		{open, "Host", "rebound.example", http.StatusForbidden},
		{open, "Host", "127.0.0.1.example", http.StatusForbidden},
		{open, "Origin", "http://localhost:3000", http.StatusOK},
		{open, "Origin", "https://page.example", http.StatusForbidden},
		{open, "Origin", "http://localhost.example", http.StatusForbidden},
		{open, "Origin", "null", http.StatusForbidden},
		{locked, "Authorization", "Bearer " + token, http.StatusOK},
		{locked, "Authorization", "Bearer " + token + "0", http.StatusUnauthorized},
		{locked, "Authorization", "Basic " + token, http.StatusUnauthorized},
		{locked, "Accept", mcp.JSON, http.StatusUnauthorized},
	} {
		call := meshtest.NewCall("note", "{}").With(c.header, c.value)
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, c.egress.URL("/mcp/bank"), strings.NewReader(call.Body))
		req.Header, req.Host = call.Header, call.Header.Get("Host")
		before := len(server.Calls())
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if ran := len(server.Calls()) > before; resp.StatusCode != c.want || ran != (c.want == http.StatusOK) {
			t.Errorf("%s: %s got HTTP %d %s (ran: %t), want %d", c.header, c.value, resp.StatusCode, body, ran, c.want)
		}
	}
	for _, call := range server.Calls() {
		if call.Header.Get("Authorization") != "" || call.Header.Get("Origin") != "" {
			t.Errorf("the agent's headers reached the server: %v", call.Header)
		}
	}

	for want, flags := range map[string][]string{
		"IRCA_EGRESS_TOKEN":      {"--egress", "0.0.0.0:0"},
		"at least 16 characters": {"--egress", "127.0.0.1:0", "--egress-token", "short"},
	} {
		args, _ := m.SidecarArgs("agent")
		if r := meshtest.Run(t, append(args, flags...)...); r.Code == 0 || !strings.Contains(r.Err, want) {
			t.Errorf("%v: exit status %d, %s; want a refusal that says %q", flags, r.Code, r.Err, want)
		}
	}
}
