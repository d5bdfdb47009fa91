package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"irca/internal/meshtest"
	"irca/internal/policy"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// A policyDice draws policies for the agents a1 to a3 and the servers s1 and s2.
type policyDice struct{ *rand.Rand }

func (d policyDice) one(of ...string) string { return of[d.IntN(len(of))] }

// some gives each key, with a chance of one in n, one of its values.
func (d policyDice) some(n int, keys ...[]string) map[string]any {
	entry := map[string]any{}
	for _, key := range keys {
		if d.IntN(n) == 0 {
			entry[key[0]] = d.one(key[1:]...)
		}
	}
	return entry
}

func (d policyDice) tool() map[string]any {
	conditions := []string{
		"args.n < 50", "args.n * 2 != 180", "has(args.n) && args.n in [1, 90]", `"r" in caller.roles || args.n < 5`,
		`caller.channel == "x"`, `caller.node != "a2"`, `caller.actor == "teller"`, `caller.purpose != ""`,
	}
	entry := d.some(5, []string{"channels", "x", "y"}, []string{"roles", "r", "s"}, []string{"effect", "read", "read", "write"})
	for _, key := range []string{"when", "approval"} {
		if d.IntN(3) == 0 {
			if entry[key] = d.one(conditions...); d.IntN(4) == 0 {
				entry["record_only"] = key
			}
		}
	}
	if entry["effect"] == "read" && entry["approval"] == nil {
		entry["binding"] = "scoped"
	}
	return entry
}

func (d policyDice) policy(t *testing.T) string {
	nodes := map[string]map[string]any{}
	for _, glob := range []string{"a1", "a2", "a3", "a?", "s1", "s2", "s*", "*1"} {
		node := d.some(2, []string{"roles", "r", "s"}, []string{"trust", "community", "verified", "internal"})
		node["channels"] = []string{d.one("x", "y", "z"), d.one("x", "y")}
		if d.IntN(6) == 0 {
			node["min_trust"] = d.one("community", "verified")
		}
		if (glob == "a3" || glob == "s2") && d.IntN(5) == 0 {
			node["tenant"] = "other"
		}
		tools := map[string]any{}
		for range d.IntN(3) {
			tools[d.one("*", "get_*", "*_a", "get_a", "put_?")] = d.tool()
		}
		node["tools"], nodes[glob] = tools, node
	}
	channels := map[string]any{"x": d.some(2, []string{"min_trust", "community", "verified", "internal"})}
	text, err := json.Marshal(map[string]any{"trust_domain": "bank.example", "channels": channels, "nodes": nodes}, json.Deterministic(true))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// An agreement holds a mesh to what explain says of its policy.
type agreement struct {
	t       *testing.T
	dice    policyDice
	servers map[string]*meshtest.Server
	policy  *policy.Policy
	earlier map[string]meshtest.Permit // unused DETs from the policy before
	seen    map[string]int
}

func TestDiscoveryMintIngressAndExplainAgree(t *testing.T) {
	t.Parallel()
	const policies = 16
	a := agreement{t: t, dice: policyDice{rand.New(rand.NewPCG(6, 1))}, servers: map[string]*meshtest.Server{}, earlier: map[string]meshtest.Permit{}, seen: map[string]int{}}
	m, tools := meshtest.Start(t, "trust_domain: bank.example\nnodes: {'a?': {channels: x}, 's?': {channels: x}}"), []string{"get_a", "get_b", "put_a"}
	for _, node := range []string{"s1", "s2"} {
		a.servers[node] = meshtest.NewServer(t, meshtest.Tool(tools[0], "Ledger one"), meshtest.Tool(tools[1], "Ledger two"), meshtest.Tool(tools[2], "Ledger three"))
		m.Ingress(node, "--upstream", a.servers[node].URL)
	}
	agents := []*meshtest.Client{m.Enrol("a1"), m.Enrol("a2"), m.Enrol("a3")}

	for range policies {
		text := a.dice.policy(t)
		m.SetPolicy(text)
		t.Log(text)
		a.policy, _ = policy.Parse("policy", []byte(text)) // as SetPolicy has
		for i, agent := range agents {
			var visible []string
			for _, node := range []string{"s1", "s2"} {
				var listed []string
				for _, tool := range tools {
					if a.call(agent, fmt.Sprint("a", i+1), wire.Capability{Node: node, Name: tool}) {
						visible, listed = append(visible, node+"/"+tool), append(listed, tool)
					}
				}
				if len(listed) > 0 {
					list := agent.Present(agent.Authorize(wire.AuthorizeRequest{Node: node}, meshtest.NewRequest(mcp.MethodListTools, "")))
					if got := membersOfEach(list.Message.Get("result").Get("tools"), "name"); !slices.Equal(got, listed) {
						t.Fatalf("%s lists %q for a%d, and explain shows %q", node, got, i+1, listed)
					}
				}
			}
			mustSeeExactly(t, agent, visible...)
			found := agent.Ask(wire.PathDiscover, wire.DiscoverRequest{Intent: "ledger", Limit: 2 * len(tools)})
			if got := slices.Sorted(slices.Values(membersOfEach(found.Message.Get("matches"), "capability"))); !slices.Equal(got, visible) {
				t.Fatalf("a%d discovers %q, and explain shows %q", i+1, got, visible)
			}
		}
	}
	t.Log(a.seen)
	for _, kind := range []string{
		policy.ErrTenant.Error(), policy.ErrChannel.Error(), policy.ErrRole.Error(), policy.ErrTrust.Error(), "an earlier DET", "recorded",
		"allow ", "deny policy_denied", "deny malformed", "approval approval_required",
	} {
		if a.seen[kind] == 0 {
			t.Errorf("no policy led to %q", kind)
		}
	}
}

// call tries one capability with several arguments, and reports whether explain says that it is visible.
func (a *agreement) call(agent *meshtest.Client, from string, to wire.Capability) bool {
	t, server, key := a.t, a.servers[to.Node], from+" "+to.String()
	earlier, held := a.earlier[key]
	delete(a.earlier, key)
	if x := a.policy.Explain(policy.Question{From: from, To: to}); x.Outcome == policy.Hidden {
		a.seen[x.Message]++
		askForDET(agent, to.String()).MustBe(t, wire.NotFound)
		if held {
			a.seen["an earlier DET"]++
			// The ingress gets a policy a moment after the gateway, and nothing here has made it catch up.
			meshtest.Eventually(t, key+" is refused with an earlier DET", func() bool { return agent.Present(earlier).Is(wire.PolicyDenied) })
		}
		return false
	}
	for _, args := range []string{`{"n":1}`, `{"n":90.0}`, a.dice.one(`{}`, `{"n":"1"}`, `{"n":1,"N":90}`, `{"n":9007199254740993}`)} {
		q := policy.Question{From: from, To: to, Actor: a.dice.one("", "teller"), Purpose: a.dice.one("", "audit")}
		q.Arguments, _ = strictjson.Parse([]byte(args))
		x, before := a.policy.Explain(q), len(server.Calls())
		answer := agent.Present(agent.Authorize(wire.AuthorizeRequest{Capability: to.String(), Actor: q.Actor, Purpose: q.Purpose}, meshtest.NewCall(to.Name, args)))
		ran := len(server.Calls()) > before
		if allowed := x.Outcome == policy.Allow; ran != allowed || answer.OK() != allowed || !allowed && !answer.Is(x.Reason) {
			t.Fatalf("%s with %s: %v (ran: %v), and explain says %+v", key, args, answer, ran, x)
		}
		a.seen[fmt.Sprint(x.Outcome, " ", x.Reason)]++
		a.seen["recorded"] += len(x.Recorded)
	}
	a.earlier[key] = agent.Permit(to.Node, to.Name, `{"n":1}`)
	return true
}
