package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/meshtest"
	"irca/internal/pytool"
	"irca/sidecar/mcp"
)

// A peerCall is a tools/call, and a text that its result has to contain.
type peerCall struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
	want      string
}

// A peerVisit is what a client does at one endpoint.
type peerVisit struct {
	path  string
	tools []string // sorted
	calls []peerCall
}

func peerVisits() []peerVisit {
	call := func(path, capability, arguments, want string) peerCall {
		name, outer := callAt(path, capability, arguments)
		return peerCall{name, json.RawMessage(outer), want}
	}
	score := func(path string) peerCall {
		return call(path, "bank/fetch_score", `{"customer_id":882}`, `"result":745`)
	}
	convert := func(path string) peerCall {
		return call(path, "clock/convert_time", `{"source_timezone":"UTC","time":"12:00","target_timezone":"Asia/Tokyo"}`, "T21:00:00+09:00")
	}
	find := func(intent, capability string) peerCall {
		return peerCall{"find_tools", fmt.Appendf(nil, `{"intent":%q,"limit":1}`, intent), fmt.Sprintf(`"capability":%q`, capability)}
	}
	return []peerVisit{
		{"/mcp", []string{"call_tool", "find_tools"}, []peerCall{
			find("the credit score of a customer", "bank/fetch_score"), score("/mcp"),
			find("convert a time to another timezone", "clock/convert_time"), convert("/mcp"),
			call("/mcp", "bank/fetch_score", `{"customer_id":1}`, "there is no customer 1"),
			call("/mcp", "bank/export_accounts", `{}`, `"reason":"not_found"`),
		}},
		{"/mcp/all", []string{"bank__deposit", "bank__fetch_score", "clock__convert_time", "clock__get_current_time", "sloppy__sound"}, []peerCall{score("/mcp/all"), convert("/mcp/all")}},
		{"/mcp/bank", []string{"deposit", "fetch_score"}, []peerCall{score("/mcp/bank")}},
		{"/mcp/clock", []string{"convert_time", "get_current_time"}, []peerCall{convert("/mcp/clock")}},
	}
}

func (v peerVisit) check(t *testing.T, tools []string, results []any) {
	t.Helper()
	if slices.Sort(tools); !slices.Equal(tools, v.tools) {
		t.Errorf("%s lists %v, want %v", v.path, tools, v.tools)
	}
	for i, call := range v.calls {
		if got, _ := json.Marshal(results[i]); !bytes.Contains(got, []byte(call.want)) {
			t.Errorf("%s: %s %s gave %s, want %s in it", v.path, call.Name, call.Arguments, got, call.want)
		}
	}
}

func TestOfficialClientsUseServersFromPyPI(t *testing.T) {
	t.Parallel()
	address := meshtest.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	meshtest.Spawn(t, pytool.Program(t, "fastmcp"), "run", "../../examples/fastmcp/bank.py", "--transport", "http", "--port", port, "--no-banner")
	m := meshtest.Start(t, openPolicy+"  bank: {tools: {export_accounts: {channels: [audit]}}}\n")
	m.Ingress("clock", "--", pytool.Program(t, "mcp-server-time"))
	m.Ingress("bank", "--upstream", "http://"+address+"/mcp")
	// This node's faults must not cost a client the tools of the others.
	m.Ingress("sloppy", "--upstream", meshtest.NewServer(t, meshtest.Tool("sound", "Sound"),
		`{"name":"untyped","inputSchema":{}}`, `{"name":"numbered","description":7,"inputSchema":{"type":"object"}}`).URL)
	egress, visits := m.Egress("agent"), peerVisits()

	t.Run("Go", func(t *testing.T) {
		for _, version := range []string{mcp.Modern, mcp.Legacy} {
			for _, visit := range visits {
				agent := connectSDK(t, httpDoor(egress), visit.path, version)
				var results []any
				for _, call := range visit.calls {
					result, err := agent.CallTool(t.Context(), &sdk.CallToolParams{Name: call.Name, Arguments: call.Arguments})
					if err != nil {
						t.Fatalf("%s %s: %v", version, visit.path, err)
					}
					results = append(results, result)
				}
				visit.check(t, agent.toolNames(t), results)
			}
		}
	})

	t.Run("Python", func(t *testing.T) {
		var plans []map[string]any
		var checks []func(line string)
		for mode, version := range map[string]string{"auto": mcp.Modern, "legacy": mcp.Legacy} {
			add := func(visit peerVisit, key string, server any) {
				plans = append(plans, map[string]any{"mode": mode, "calls": visit.calls, key: server})
				checks = append(checks, func(line string) {
					var seen struct {
						Version string
						Tools   []string
						Results []any
					}
					if err := json.Unmarshal([]byte(line), &seen); err != nil || seen.Version != version {
						t.Fatalf("%s in mode %s: got %s (%v)", visit.path, mode, line, err)
					}
					visit.check(t, seen.Tools, seen.Results)
				})
			}
			for _, visit := range visits {
				add(visit, "url", egress.URL(visit.path))
			}
			for _, visit := range visits[:3] { // each legacy session with clock would cost a Python process
				add(visit, "command", stdioEgressCommand(m, visit.path))
			}
		}
		encoded, _ := json.Marshal(plans)
		var complaints bytes.Buffer
		client := exec.CommandContext(t.Context(), pytool.Python(t), "testdata/mcp_client.py", string(encoded))
		client.Env, client.Stderr = meshtest.Environ(), &complaints
		out, err := client.Output()
		lines := strings.Split(strings.TrimSpace(string(out)), "\n")
		if err != nil || complaints.Len() > 0 || len(lines) != len(checks) {
			t.Fatalf("after %d of %d visits: %v\n%s", len(lines), len(checks), err, &complaints)
		}
		for i, check := range checks {
			check(lines[i])
		}
	})
}
