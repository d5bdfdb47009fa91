package e2e

import (
	"testing"

	"irca/internal/meshtest"
)

func TestEveryEffectRunsThroughEveryEndpoint(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent := b.Egress("agent")
	for _, tool := range []string{"score", "rates", "note", "transfer"} {
		agent.Call("bank/"+tool, `{"via":1}`).MustBeOK(t)
		agent.Send("/mcp/all", meshtest.NewCall("bank__"+tool, `{"via":2}`)).MustBeOK(t)
		agent.Send("/mcp/bank", meshtest.NewCall(tool, `{"via":3}`)).MustBeOK(t)
	}
	b.Enrol("clerk").Present(b.Enrol("clerk").Permit("bank", "score", `{}`)).MustBeOK(t)
	if got := len(b.server.Calls()); got != 13 {
		t.Errorf("the server got %d calls, want 13", got)
	}
}
