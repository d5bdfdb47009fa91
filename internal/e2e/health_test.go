package e2e

import (
	"slices"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/wire"
)

func TestDiscoveryFollowsHealth(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent, outsider := b.Enrol("agent"), b.Enrol("auditor")
	found := func() bool { return slices.Contains(discoveredBy(t, agent, "credit score"), "bank/score") }
	mustBeDown := func() {
		t.Helper()
		mustSeeExactly(t, agent)
		askForDET(agent, "bank/score").MustBe(t, wire.UpstreamUnavailable)
		askForDET(outsider, "bank/score").MustBe(t, wire.NotFound)
	}

	b.ingress.Stop()
	if found() {
		t.Fatal("a stopped ingress did not deregister")
	}
	mustBeDown()

	if b.ingress.Resume(); !found() {
		t.Fatal("a ready ingress cannot be found")
	}
	b.ingress.Kill()
	meshtest.Eventually(t, "a killed ingress leaves discovery", func() bool { return !found() })
	mustBeDown()

	b.ingress.Resume()
	mustReachServer(t, b.server, agent, agent.Permit("bank", "score", "{}"))
}
