//go:build interop

package interop

import (
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/pytool"
)

// FastMCP reads trace context from _meta and sends it on, with no tracer installed.
func TestFastMCPServersJoinAChainUnchanged(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, "trust_domain: relay.example\nnodes: {user: &n {channels: [team]}, a: *n, b: *n}\n")
	for node, next := range map[string]string{"a": "b", "b": "a"} {
		egress := meshtest.FreeAddress(t)
		m.Ingress(node, "--egress", egress, "--max-delegations", "2", "--", pytool.Python(t), "testdata/relay.py", "http://"+egress+"/mcp", next+"/relay")
	}
	if answer := m.Egress("user").Call("a/relay", "{}"); !strings.Contains(string(answer.Body), "-> a -> b -> a is a cycle") {
		t.Error(answer)
	}
}
