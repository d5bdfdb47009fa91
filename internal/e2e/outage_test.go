package e2e

import (
	"syscall"
	"testing"
	"time"

	"irca/internal/meshtest"
	"irca/internal/wire"
)

func TestScopedReadsOutlastTheGateway(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]struct{ begin, end func(*meshtest.Mesh) }{
		"killed": {func(m *meshtest.Mesh) { m.Gateway.Kill() }, (*meshtest.Mesh).StartGateway},
		"frozen": {
			func(m *meshtest.Mesh) { m.Gateway.Signal(syscall.SIGSTOP) },
			func(m *meshtest.Mesh) { m.Gateway.Signal(syscall.SIGCONT) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startBank(t)
			agent, holder := b.Egress("agent"), b.Enrol("agent")
			agent.Call("bank/rates", `{}`).MustBeOK(t)
			critical, plain := holder.Permit("bank", "transfer", `{"to":"later"}`), holder.Permit("bank", "note", `{}`)

			outage.begin(b.Mesh)
			silence := time.After(5500 * time.Millisecond) // past the 5 s that critical calls allow
			for silent := false; !silent; {
				agent.Call("bank/rates", `{}`).MustBeOK(t)
				select {
				case <-silence:
					silent = true
				case <-time.After(250 * time.Millisecond):
				}
			}
			holder.Present(critical).MustBe(t, wire.StaleState)
			holder.Present(plain).MustBeOK(t)
			agent.Call("bank/score", `{"text":"refused"}`).MustBe(t, wire.GatewayUnavailable)
			agent.CallOnce("bank/note", `{"text":"refused"}`, "during").MustBe(t, wire.GatewayUnavailable)
			agent.Call("bank/rates", `{}`).MustBeOK(t)
			wantEffects(t, 0, "refused", b.server)

			outage.end(b.Mesh)
			meshtest.Eventually(t, "the ingress hears from the gateway", func() bool { return holder.Present(critical).OK() })
			meshtest.Eventually(t, "reads are authorized", func() bool { return agent.Call("bank/score", `{}`).OK() })
			agent.CallOnce("bank/note", `{"text":"refused"}`, "during").MustBeOK(t)
			agent.Call("bank/transfer", `{}`).MustBeOK(t)
			agent.Find("interest rates").MustBeOK(t)
			wantEffects(t, 1, "refused", b.server)
		})
	}
}
