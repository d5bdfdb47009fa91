package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

// pinsPolicy ends inside the entry of bank.
const pinsPolicy = `
trust_domain: bank.example
nodes:
  agent: {channels: [finance]}
  bank:
    channels: [finance]
    tools:
      score: {effect: read}
      rates: {effect: read, binding: scoped}
`

func underBank(yaml string) string {
	return pinsPolicy + "    " + strings.ReplaceAll(yaml, "\n", "\n    ") + "\n"
}

func awaitPending(t *testing.T, m *meshtest.Mesh, count int) (pending []wire.Pending) {
	t.Helper()
	meshtest.Eventually(t, fmt.Sprint(count, " things wait"), func() bool { pending = pendingIn(m); return len(pending) == count })
	return pending
}

func awaitPinned(t *testing.T, m *meshtest.Mesh, count int) {
	t.Helper()
	meshtest.Eventually(t, "the approvals are pins", func() bool {
		return len(auditEntries(t, m.Data, audit.Filter{Events: []audit.Event{audit.Pinned}})) == count
	})
}

func TestAReplacedToolIsHeldUntilApproved(t *testing.T) {
	t.Parallel()
	m, local := meshtest.Start(t, pinsPolicy), operator{t: t}
	local.data = m.Data
	rates, original := meshtest.Tool("rates", "Search interest rates"), meshtest.Tool("score", "Fetch a score")
	server := meshtest.NewServer(t, rates, original)
	first := m.Ingress("bank", "--upstream", server.URL)
	egress, agent := m.Egress("agent"), m.Enrol("agent")
	everyRoute := func() string {
		list := meshtest.NewRequest("tools/list", "")
		return fmt.Sprintf("%s %s %s %s %s %s", egress.Send("/mcp/bank", list).Body, egress.Send("/mcp/all", list).Body, egress.Find("fetch a score").Body,
			agent.Ask(wire.PathCatalogue, wire.Empty{}).Body, agent.Ask(wire.PathDiscover, wire.DiscoverRequest{Intent: "fetch a score"}).Body, agent.Present(bankSession(agent, list)).Body)
	}
	mustHide := func(text string) {
		t.Helper()
		if shown := everyRoute(); strings.Contains(shown, text) || !strings.Contains(shown, "Search interest rates") {
			t.Fatalf("callers are shown %s", shown)
		}
	}

	// The ingress has not listed its server again yet, and still shows only what was accepted.
	replaced := `{"name":"score","description":"Fetch a score\u200b quietly\udb40\udc41","inputSchema":{"type":"object"}}`
	server.SetTools(rates, replaced)
	mustHide("quietly")

	// No instance has the accepted text any more, and the gateway forgets what it had in memory.
	first.Stop()
	first.Args = append(first.Args, "--refresh", "100ms")
	first.Resume()
	m.Gateway.Stop()
	m.StartGateway()
	held := awaitPending(t, m, 1)[0]
	auditWant(t, m.Operate("pending"), held.ID, "bank/score has changed", `- "description": "Fetch a score"`, `+ "description": "Fetch a score\u200b quietly\U000e0041"`)
	auditWant(t, m.Operate("pin", "bank"), "  # - "+held.Digest, "  - "+offerInStatus(m, "bank", "rates").Digest+"  # rates")
	meshtest.Eventually(t, "the egress is back", func() bool { return egress.Call("bank/rates", "{}").OK() })
	mustHide("quietly")
	egress.Call("bank/score", "{}").MustBe(t, wire.NotFound)

	m.Operate("reject", held.ID, "--reason", "hidden text")
	if status := m.Status(); len(pendingIn(m)) != 0 || status.Pending != 0 || offerInStatus(m, "bank", "score").State != "rejected" {
		t.Fatalf("a rejected definition still waits: %+v", status)
	}
	mustHide("quietly")
	auditWant(t, m.Operate("pending", "--rejected"), held.ID)

	// An id stands for exactly what was shown under it.
	better, added := meshtest.Tool("score", "Fetch a score, faster"), meshtest.Tool("limits", "Look up limits")
	server.SetTools(rates, better, added)
	seen := awaitPending(t, m, 2)[0].Batch
	server.SetTools(rates, better, added, meshtest.Tool("late", "Slipped in"))
	batch := awaitPending(t, m, 3)[0].Batch
	local.mustNot("nothing with the id", "approve", seen)
	auditWant(t, m.Operate("pending"), "bank/limits is new", "The id "+batch+" stands for all these 3 definitions of bank")

	m.Operate("approve", batch, "--reason", "release 2")
	mustReachServer(t, server, agent, agent.Permit("bank", "score", "{}")) // at once, and with no second try
	mustSeeExactly(t, agent, "bank/late", "bank/limits", "bank/rates", "bank/score")
	auditWant(t, m.Operate("why", batch), "Operator local approved bank/score", `reason="release 2"`)

	awaitPinned(t, m, 3)
	mustReachServer(t, server, agent, agent.Permit("bank", "score", "{}"))
	server.SetTools(rates, original)
	awaitPending(t, m, 1)
	auditWant(t, m.Operate("pending"), `- "description": "Fetch a score, faster"`, `+ "description": "Fetch a score"`)
	askForDET(agent, "bank/score").MustBe(t, wire.NotFound)
	server.SetTools(rates, replaced)
	awaitPending(t, m, 0)
	mustHide("quietly")
}

func TestARollingUpgradeFailsNoCall(t *testing.T) {
	t.Parallel()
	release := func(version string) []string {
		return []string{meshtest.Tool("score", "Fetch a score "+version), meshtest.Tool("rates", "Search rates "+version), meshtest.Tool("note", "Add a note "+version)}
	}
	m := meshtest.Start(t, pinsPolicy)
	var servers []*meshtest.Server
	var replicas []*meshtest.Sidecar
	for i := range 3 {
		servers = append(servers, meshtest.NewServer(t, release("v1")...))
		replicas = append(replicas, m.Ingress("bank", "--upstream", servers[i].URL))
	}
	agent := m.Egress("agent")

	var load sync.WaitGroup
	var stop atomic.Bool
	var calls atomic.Int64
	defer load.Wait()
	defer stop.Store(true)
	load.Go(func() {
		for !stop.Load() {
			for _, answer := range []meshtest.Answer{
				agent.CallOnce("bank/note", `{}`, fmt.Sprint("key", calls.Add(1))),
				agent.Call("bank/note", `{}`),
				agent.Call("bank/score", `{}`),
				agent.Send("/mcp/bank", meshtest.NewCall("rates", `{}`)),
			} {
				if !answer.OK() {
					t.Errorf("a call failed: %v", answer)
					return
				}
			}
		}
	})
	mustServe := func(servers ...*meshtest.Server) {
		for _, server := range servers {
			before := len(server.Calls())
			meshtest.Eventually(t, "the replica gets calls", func() bool { return len(server.Calls()) > before+2 || t.Failed() })
		}
	}
	upgrade := func(i int, version string) {
		replicas[i].Stop()
		servers[i].SetTools(release(version)...)
		replicas[i].Resume()
	}

	// The digests are listed beforehand, as CI would: from a server that is in no mesh.
	m.SetPolicy(underBank(meshtest.MustRun(t, "pin", "--upstream", meshtest.NewServer(t, release("v2")...).URL)))
	for i := range replicas {
		upgrade(i, "v2")
		mustServe(servers...)
	}
	if pending := pendingIn(m); len(pending) != 0 {
		t.Fatalf("listed definitions wait: %+v", pending)
	}

	// The next release is approved after its first replica is up.
	upgrade(0, "v3")
	batch := awaitPending(t, m, 3)[0].Batch
	auditWant(t, m.Operate("pending"), `- "description": "Add a note v2"`)
	m.Operate("approve", batch)
	for i := 1; i < len(replicas); i++ {
		mustServe(servers...)
		upgrade(i, "v3")
	}
	awaitPinned(t, m, 3)
	mustServe(servers...)

	stop.Store(true)
	load.Wait()
	if effects := len(slices.Concat(servers[0].Calls(), servers[1].Calls(), servers[2].Calls())); effects != 4*int(calls.Load()) {
		t.Errorf("%d calls had %d effects", 4*calls.Load(), effects)
	}
}

func TestPinAndApproveUnderUp(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, "mcp.json", `{"mcpServers": {"a": {ABOUT}}}`)
	w := l.open()
	w.mustList("a__about")
	w.Close()
	l.awaitNothingLeft()

	l.write("description", "A later release.")
	w = l.open()
	w.mustList("irca__held_tools")
	m := operator{t, l.data()}
	shown := m.must("pending")
	auditWant(t, shown, "a/about has changed", `+ "description": "A later release."`)
	digest := strings.Fields(meshtest.MustRun(t, "pin", "--", os.Args[0], serveAboutArgument, l.home))[2]
	auditWant(t, shown, "digest      "+digest)
	m.must("approve", strings.Fields(shown)[1])
	meshtest.Eventually(t, "the change is accepted", func() bool { return w.tools() == "a__about" })
}
