//go:build interop

package interop

import (
	"net"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/pytool"
)

func TestPythonA2A(t *testing.T) {
	t.Parallel()
	address := meshtest.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	meshtest.Spawn(t, pytool.Python(t), "testdata/a2a_agent.py", port)
	m := meshtest.Start(t, "trust_domain: bank.example\nnodes:\n  '*': {channels: [aml]}\n")
	credit, clerk := m.Egress("credit"), m.Egress("clerk")
	m.Ingress("compliance", "--upstream", "http://"+address, "--protocol", "a2a")

	out := run(t, ".", pytool.Python(t), "testdata/a2a_client.py", credit.URL("/a2a/compliance"), clerk.URL("/a2a/compliance"))
	if strings.Count(out, "passed ") != 4 {
		t.Errorf("not all four forms passed:\n%s", out)
	}
	if a := credit.Call("compliance/agent", `{"message":"hello"}`).MustBeOK(t); a.Structured().Get("message").Text() != "done: hello" {
		t.Errorf("call_tool got %v", a)
	}
}
