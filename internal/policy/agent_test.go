package policy

import (
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"irca/internal/wire"
)

const agentPolicy = `
trust_domain: bank.example
nodes:
  caller: {channels: [all]}
  "a*":
    agent: {push: [https://hooks.example/a2a, "http://[::1]:8080/"], receives: {max_bytes: 100}}
  ab:
    channels: [all]
    agent: {push: https://hooks.example/a2a/b, receives: , contexts: issued, when: false}
`

// agentRule returns the rule as a sidecar has it.
func agentRule(t testing.TB, name string) Rule {
	p, err := Parse("p.yaml", []byte(agentPolicy))
	if err != nil {
		t.Fatal(err)
	}
	node, _ := p.Node(name)
	sent, _ := json.Marshal(node)
	var received Node
	if err := json.Unmarshal(sent, &received); err != nil {
		t.Fatal(err)
	}
	return received.Rule(wire.Agent)
}

func TestPushAddresses(t *testing.T) {
	rule := agentRule(t, "a")
	for _, address := range []string{
		"https://hooks.example/a2a", "https://hooks.example/a2a/", "HTTPS://Hooks.Example:443/a2a/x/y?token=a%20b", "http://[::1]:8080", "http://[::1]:8080/x",
	} {
		if !rule.AllowsPush(address) {
			t.Errorf("%s is refused", address)
		}
	}
	for _, address := range []string{
		"", "hooks.example/a2a", "http://hooks.example/a2a", "https://hooks.example:8443/a2a", "https://hooks.example", "https://hooks.example/A2A",
		"https://hooks.example/a2ax", "https://hooks.example.other.example/a2a", "https://hooks.example@other.example/a2a", "https://user@hooks.example/a2a",
		`https://hooks.example\@other.example/a2a`, "https://hooks.example/a2a/../x", "https://hooks.example/a2a/%2e%2e/x", "https://hooks.example/a2a/..;/x",
		`https://hooks.example/a2a/..\x`, "https://hooks.example/a2a//x", "https://hooks.example/a2a#x", "https://hooks.example/a2a\n", " https://hooks.example/a2a",
		"https://hooks.example?/a2a", "https://hoo\u212as.example/a2a", "http\u017f://hooks.example/a2a", "http://[::1]",
	} {
		if rule.AllowsPush("https://hooks.example/a2a", address) {
			t.Errorf("%q is allowed", address)
		}
	}
}

func TestEachEntryOfAnAgentApplies(t *testing.T) {
	both, silent := agentRule(t, "ab"), agentRule(t, "caller")
	if both.AllowsPush("https://hooks.example/a2a/c") || !both.AllowsPush("https://hooks.example/a2a/b") || both.AcceptsNewContexts() || len(both.Reductions()) != 2 {
		t.Errorf("got %+v", both)
	}
	if silent.AllowsPush() || !silent.AcceptsNewContexts() || silent.Reductions() != nil || silent.Effect != wire.Write {
		t.Errorf("the defaults are %+v", silent)
	}
}

func TestExplainAnAgent(t *testing.T) {
	p, _ := Parse("p.yaml", []byte(agentPolicy))
	x := p.Explain(Question{From: "caller", To: wire.Capability{Node: "ab", Name: wire.Agent}})
	for _, topic := range []string{keyPush, keyReceives, keyContexts} {
		if !slices.ContainsFunc(x.Steps, func(s Step) bool { return s.Topic == topic && slices.Equal(s.Lines, []int{9}) }) {
			t.Errorf("no step for %s in %+v", topic, x.Steps)
		}
	}
	if x.Rule != "agent.when" {
		t.Errorf("got %v", x.Finding)
	}
}
