package e2e

import (
	"slices"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// membersOfEach returns one member of each object in a list.
func membersOfEach(list strictjson.Value, member string) (texts []string) {
	for each := range list.Elements() {
		texts = append(texts, each.Get(member).Text())
	}
	return texts
}

func catalogueOf(t *testing.T, c *meshtest.Client, channels ...string) []string {
	t.Helper()
	a := c.Ask(wire.PathCatalogue, wire.CatalogueRequest{Channels: channels})
	if !a.Message.Get("capabilities").Exists() {
		t.Fatalf("got %v, want a catalogue", a)
	}
	return membersOfEach(a.Message.Get("capabilities"), "capability")
}

func mustSeeExactly(t *testing.T, c *meshtest.Client, want ...string) {
	t.Helper()
	if got := catalogueOf(t, c); !slices.Equal(got, want) {
		t.Fatalf("the catalogue is %q, want %q", got, want)
	}
}

func discoveredBy(t *testing.T, c *meshtest.Client, intent string) []string {
	t.Helper()
	a := c.Ask(wire.PathDiscover, wire.DiscoverRequest{Intent: intent})
	if !a.Message.Get("verdict").Exists() {
		t.Fatalf("got %v, want a discovery", a)
	}
	return membersOfEach(a.Message.Get("matches"), "capability")
}

func askForDET(c *meshtest.Client, capability string, channels ...string) meshtest.Answer {
	return c.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Capability: capability, ParamsDigest: "sha256:" + strings.Repeat("0", 64), Channels: channels})
}

func TestOnlyTheOperatorGrants(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	b.SetPolicy(bankPolicy + `
  both: {channels: [finance, audit]}
  rival: {tenant: other, channels: [finance, audit], roles: [lender]}
  intruder: {channels: [lobby]}
`)
	agent, clerk, auditor, both, rival := b.Enrol("agent"), b.Enrol("clerk"), b.Enrol("auditor"), b.Enrol("both"), b.Enrol("rival")

	t.Run("channels, roles and tenants", func(t *testing.T) {
		for c, visible := range map[*meshtest.Client][]string{
			agent:   {"bank/note", "bank/rates", "bank/score", "bank/transfer"},
			clerk:   {"bank/note", "bank/rates", "bank/score"},
			auditor: {"bank/export"},
			rival:   nil,
		} {
			mustSeeExactly(t, c, visible...)
			for _, tool := range []string{"export", "note", "rates", "score", "transfer"} {
				if slices.Contains(visible, "bank/"+tool) {
					mustReachServer(t, b.server, c, c.Permit("bank", tool, "{}"))
				} else {
					askForDET(c, "bank/"+tool).MustBe(t, wire.NotFound)
				}
			}
		}
	})

	t.Run("a request narrows and never widens", func(t *testing.T) {
		if got := catalogueOf(t, both, "#Audit"); !slices.Equal(got, []string{"bank/export"}) {
			t.Errorf("narrowed to audit, the catalogue is %q", got)
		}
		askForDET(both, "bank/score", "audit").MustBe(t, wire.NotFound)
		if got := catalogueOf(t, clerk, "audit"); got != nil {
			t.Errorf("a claimed channel shows %q", got)
		}
		askForDET(clerk, "bank/export", "audit", "finance").MustBe(t, wire.NotFound)
		for member, value := range map[string]any{"roles": []string{"lender"}, "tenant": "other", "sub": "agent"} {
			clerk.Ask(wire.PathAuthorize, map[string]any{"node": "bank", member: value}).MustBe(t, wire.Malformed)
		}
	})

	t.Run("a sidecar that claims a channel", func(t *testing.T) {
		server, before := meshtest.NewServer(t, meshtest.Tool("score", "Fetch the credit score of a customer")), requestsSeen(b.server)
		egress := meshtest.FreeAddress(t)
		intruder := b.Ingress("intruder", "--upstream", server.URL, "--egress", egress, "--channels", "finance,audit")
		intruder.WaitLog("does not grant this node a channel that it claims")
		intruder.Address = egress

		if found := intruder.Find("credit score").MustBeOK(t).Structured(); membersOfEach(found.Get("matches"), "capability") != nil {
			t.Errorf("as a caller it finds %s", found.Raw())
		}
		intruder.Call("bank/score", "{}").MustBe(t, wire.NotFound)
		intruder.Send("/mcp/bank", meshtest.NewRequest(mcp.MethodListTools, "")).MustBe(t, wire.NotFound)

		mustSeeExactly(t, both, "bank/export", "bank/note", "bank/rates", "bank/score")
		askForDET(both, "intruder/score").MustBe(t, wire.NotFound)
		if requestsSeen(server) > 0 || requestsSeen(b.server) != before {
			t.Error("a request reached a server")
		}

		b.SetPolicy(bankPolicy + "  intruder: {channels: [finance]}\n")
		intruder.Call("bank/score", "{}").MustBeOK(t)
		if clerk.Present(clerk.Permit("intruder", "score", "{}")).MustBeOK(t); requestsSeen(server) != 1 {
			t.Error("once the policy grants the channel, a call does not reach its server")
		}
	})
}

func TestSimilarityNeverDecidesEligibility(t *testing.T) {
	t.Parallel()
	const intent = "Fetch the credit score of a customer"
	policy := func(tenant, channel, role string) string {
		return `
trust_domain: bank.example
nodes:
  agent: {channels: [finance], roles: [lender]}
  poor: {channels: [finance]}
  perfect:
    tenant: ` + tenant + `
    channels: [` + channel + `]
    tools: {"*": {roles: [` + role + `], examples: ["` + intent + `"]}}
`
	}
	m := meshtest.Start(t, policy("default", "finance", "lender"))
	m.Ingress("poor", "--upstream", meshtest.NewServer(t, meshtest.Tool("greet", "Send a greeting to a customer"), meshtest.Tool("weather", "Forecast rain")).URL)
	server := meshtest.NewServer(t, meshtest.Tool("credit_score", intent))
	perfect := m.Ingress("perfect", "--upstream", server.URL, "--refresh", "100ms")
	agent := m.Enrol("agent")

	// With a limit of one, filtering after the ranking would leave nothing.
	best := func() string {
		found := agent.Ask(wire.PathDiscover, wire.DiscoverRequest{Intent: intent, Limit: 1})
		return strings.Join(membersOfEach(found.Message.Get("matches"), "capability"), " ")
	}
	for _, tt := range []struct {
		name     string
		do, undo func()
	}{
		{name: "tenant", do: func() { m.SetPolicy(policy("other", "finance", "lender")) }},
		{name: "channel", do: func() { m.SetPolicy(policy("default", "audit", "lender")) }},
		{name: "role", do: func() { m.SetPolicy(policy("default", "finance", "manager")) }},
		{"pin", func() { server.SetTools(meshtest.Tool("credit_score", intent+".")) }, func() { server.SetTools(meshtest.Tool("credit_score", intent)) }},
		{"health", perfect.Stop, perfect.Resume},
	} {
		tt.do()
		meshtest.Eventually(t, "its "+tt.name+" rules the best match out", func() bool { return best() == "poor/greet" })
		if a := askForDET(agent, "perfect/credit_score"); a.Refusal() == nil {
			t.Errorf("despite its %s, got %v", tt.name, a)
		}
		if tt.undo != nil {
			tt.undo()
		} else {
			m.SetPolicy(policy("default", "finance", "lender"))
		}
		meshtest.Eventually(t, "the best match is back", func() bool { return best() == "perfect/credit_score" })
	}

	// Nor does a tool have to resemble anything to be callable.
	if found := discoveredBy(t, agent, intent); slices.Contains(found, "poor/weather") {
		t.Errorf("found %q", found)
	}
	agent.Present(agent.Permit("poor", "weather", "{}")).MustBeOK(t)
}
