package e2e

import (
	"context"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

func TestAWriteThatIsRefusedInALaterRoundMayHaveRun(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, openPolicy)
	m.Ingress("desk", sdkCommand(mcp.Modern)...)
	agent := connectWith(t, httpDoor(m.Egress("agent")), "/mcp", mcp.Legacy, sdk.ClientOptions{
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			m.Operate("revoke", "capability", "desk/ask", "--wait")
			return &sdk.ElicitResult{Action: "decline"}, nil
		},
	})
	if _, err := agent.text(t.Context(), agent.params("desk/ask", "{}")); err == nil || !strings.Contains(err.Error(), string(wire.OutcomeUnknown)) {
		t.Errorf("got %v", err)
	}
}

func TestAKeyAtADeadInstanceIsUnknownWhileTheLiveOneIsHeld(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent := b.Egress("agent")
	agent.CallOnce("bank/note", `{}`, "key").MustBeOK(t)
	b.Ingress("bank", "--upstream", meshtest.NewServer(t, meshtest.Tool("note", "Something else")).URL)
	b.ingress.Stop()
	agent.CallOnce("bank/note", `{}`, "key").MustBe(t, wire.OutcomeUnknown)
	agent.CallOnce("bank/note", `{}`, "new key").MustBe(t, wire.NotFound)
}
