package policy

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"irca/internal/wire"
)

func asJSON(t testing.TB, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func throughJSON(t testing.TB, n *Node) *Node {
	t.Helper()
	var back Node
	if err := json.Unmarshal([]byte(asJSON(t, n)), &back, json.RejectUnknownMembers(true)); err != nil {
		t.Fatal(err)
	}
	return &back
}

func TestNodeHoldsOnlyItsOwn(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	p := mustParse(t, head+`
  "*": {channels: general, tools: {get_*: {effect: read, examples: [b, a]}}}
  bank: {channels: finance, roles: r, digests: `+strings.ToUpper(digest)+`, tools: {export: {channels: audit}}}
  bank2: {channels: secret}`)
	n, _ := p.Node("bank")
	want := `{"name":"bank","grant":{"tenant":"default","channels":["finance","general"],"roles":["r"]},"digests":["` + digest + `"],` +
		`"tools":[{"glob":"export","channels":["audit"]},{"glob":"get_*","effect":"read","examples":["a","b"]}]}`
	if got, err := json.Marshal(n); err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
	if got := n.Reach(); !slices.Equal(got, []string{"audit", "finance", "general"}) {
		t.Errorf("Reach = %v", got)
	}
	if got := n.Rule("get_x").Examples; !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("Examples = %v", got)
	}
	for _, invalid := range []string{"", "*", "Bank", "a/b"} {
		if _, ok := p.Node(invalid); ok {
			t.Errorf("%q is a node", invalid)
		}
	}
}

func TestAdmit(t *testing.T) {
	rule := Rule{Tenant: "t", Channels: []string{"a", "b", "c"}, Roles: [][]string{{"x", "y"}, {"z"}}}
	caller := Grant{Tenant: "t", Channels: []string{"b", "c"}, Roles: []string{"y", "z"}}
	emptied := func(entry ToolEntry) Rule {
		return throughJSON(t, &Node{Grant: caller, Tools: []ToolEntry{entry}}).Rule("tool")
	}
	for i, tt := range []struct {
		rule    Rule
		caller  Grant
		channel string
		err     error
	}{
		{rule, caller, "b", nil},
		{rule, Grant{Tenant: "u", Channels: caller.Channels, Roles: caller.Roles}, "", ErrTenant},
		{rule, Grant{Tenant: "t", Channels: []string{"d"}, Roles: caller.Roles}, "", ErrChannel},
		{rule, Grant{Tenant: "t", Channels: caller.Channels, Roles: []string{"x", "y"}}, "", ErrRole},
		{rule, Grant{}, "", ErrTenant},
		{Rule{}, caller, "", ErrTenant},
		{Rule{Channels: []string{"a"}}, Grant{Channels: []string{"a"}}, "", ErrTenant},
		{emptied(ToolEntry{Glob: "*", Channels: []string{}}), caller, "", ErrChannel},
		{emptied(ToolEntry{Glob: "*", Roles: []string{}}), caller, "", ErrRole},
	} {
		var channel string
		var err error
		allocs := testing.AllocsPerRun(10, func() { channel, err = tt.rule.Admit(tt.caller) })
		if channel != tt.channel || !errors.Is(err, tt.err) || allocs != 0 {
			t.Errorf("case %d: %q, %v, %v allocations; want %q, %v, none", i, channel, err, allocs, tt.channel, tt.err)
		}
	}
}

func TestNarrowNeverWidens(t *testing.T) {
	g := Grant{Tenant: "t", Channels: []string{"a", "b", "í"}, Roles: []string{"r"}}
	for _, tt := range []struct{ ask, want []string }{
		{nil, g.Channels},
		{[]string{"I\u0301", " #A ", "z", "a"}, []string{"a", "í"}},
		{[]string{"z"}, nil},
		{[]string{""}, nil},
	} {
		got := g.Narrow(tt.ask)
		if !reflect.DeepEqual(got, Grant{Tenant: "t", Channels: tt.want, Roles: g.Roles}) {
			t.Errorf("Narrow(%q) = %v, want channels %v", tt.ask, got, tt.want)
		}
	}
}

func pick(rng *rand.Rand, from ...string) string { return from[rng.IntN(len(from))] }

func subset(rng *rand.Rand, of ...string) []string {
	return slices.DeleteFunc(of, func(string) bool { return rng.IntN(2) == 0 })
}

func naiveMatch(glob, name string) bool {
	pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob))
	return regexp.MustCompile("^" + pattern + "$").MatchString(name)
}

func TestMatchAgreesWithRegexp(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	word := func(alphabet ...string) (s string) {
		for range rng.IntN(6) {
			s += pick(rng, alphabet...)
		}
		return s
	}
	for range 10_000 {
		glob, name := word("a", "é", "/", "[", "*", "*", "?"), word("a", "a", "é", "è", "/", "[", "*")
		if got := match(glob, name); got != naiveMatch(glob, name) {
			t.Fatalf("match(%q, %q) = %v", glob, name, got)
		}
	}
}

// A draft is a node or tool entry, as a policy file in JSON has it.
type draft struct {
	Channels []string         `json:"channels,omitempty"`
	Roles    []string         `json:"roles,omitempty"`
	Tenant   string           `json:"tenant,omitempty"`
	Updates  string           `json:"updates,omitempty"`
	Effect   string           `json:"effect,omitempty"`
	Binding  string           `json:"binding,omitempty"`
	Tools    map[string]draft `json:"tools,omitempty"`
}

// randomNodes returns a valid policy: it has globs only, which may conflict.
func randomNodes(rng *rand.Rand) map[string]draft {
	nodes := make(map[string]draft)
	for _, glob := range subset(rng, "*", "a*", "*b", "a?", "ab*") {
		node := draft{
			Channels: subset(rng, "c", "d", "e"), Roles: subset(rng, "r", "s"), Tools: make(map[string]draft),
			Tenant: pick(rng, "", "", "", "", "default", "eu"), Updates: pick(rng, "", "", "auto", "review"),
		}
		for _, tool := range subset(rng, "*", "x", "x?", "*y") {
			d := draft{Effect: pick(rng, "", "read", "read", "write"), Binding: pick(rng, "", "", "exact")}
			if rng.IntN(2) == 0 {
				d.Channels, d.Roles = subset(rng, "c", "d", "f"), subset(rng, "r", "s")
			}
			if d.Effect == "read" {
				d.Binding = pick(rng, d.Binding, "scoped")
			} else if len(d.Roles) > 0 && node.Updates != "auto" {
				d.Effect = pick(rng, d.Effect, "critical")
			}
			node.Tools[tool] = d
		}
		nodes[glob] = node
	}
	return nodes
}

// facts is the reference for merging: the set of all that matching entries say.
type facts struct {
	said  map[string]bool
	tools []draft
}

func gather(nodes map[string]draft, name, tool string) facts {
	f := facts{said: make(map[string]bool)}
	for glob, node := range nodes {
		if !match(glob, name) {
			continue
		}
		for _, word := range slices.Concat(node.Channels, node.Roles, []string{"matched", node.Tenant, node.Updates}) {
			f.said[word] = true
		}
		for glob, d := range node.Tools {
			if match(glob, tool) {
				f.said[d.Effect], f.said[d.Binding] = true, true
				f.tools = append(f.tools, d)
			}
		}
	}
	return f
}

func (f facts) exists() bool { return f.said["matched"] && (!f.said["default"] || !f.said["eu"]) }

func (f facts) admit(caller facts) string {
	for _, channel := range []string{"c", "d", "e", "f"} {
		ok := caller.said[channel] && caller.said["eu"] == f.said["eu"]
		offered := f.said[channel]
		for _, d := range f.tools {
			offered = offered || len(d.Channels) > 0
			ok = ok && (len(d.Channels) == 0 || slices.Contains(d.Channels, channel))
			ok = ok && (len(d.Roles) == 0 || slices.ContainsFunc(d.Roles, func(r string) bool { return caller.said[r] }))
		}
		if ok && offered {
			return channel
		}
	}
	return ""
}

func (f facts) handling() (wire.Effect, wire.Binding, bool) {
	auto := f.said["auto"] && !f.said["review"]
	switch {
	case f.said["critical"]:
		return wire.Critical, wire.Exact, false
	case f.said["write"] || !f.said["read"]:
		return wire.Write, wire.Exact, auto
	case f.said["scoped"] && !f.said["exact"]:
		return wire.Read, wire.Scoped, auto
	}
	return wire.Read, wire.Exact, auto
}

func TestMergingAgreesWithReference(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	outcomes := make(map[error]int)
	for range 500 {
		nodes := randomNodes(rng)
		text, err := json.Marshal(map[string]any{"trust_domain": "t", "nodes": nodes})
		if err != nil {
			t.Fatal(err)
		}
		p := mustParse(t, string(text))
		for range 20 {
			from, to, tool := pick(rng, "a", "b", "ab", "ac"), pick(rng, "a", "b", "ab", "abc"), pick(rng, "x", "xy", "y", "z")
			source, target := gather(nodes, from, ""), gather(nodes, to, tool)
			caller, callerOK := p.Node(from)
			node, nodeOK := p.Node(to)
			if callerOK != source.exists() || nodeOK != target.exists() {
				t.Fatalf("%s exists: %v, %s exists: %v, in %s", from, callerOK, to, nodeOK, text)
			}
			if !callerOK || !nodeOK {
				continue
			}
			rule := throughJSON(t, node).Rule(tool)
			channel, err := rule.Admit(caller.Grant)
			outcomes[err]++
			effect, binding, auto := target.handling()
			if channel != target.admit(source) || (err == nil) != (channel != "") || rule.Effect != effect || rule.Binding != binding || rule.AutoUpdate != auto {
				t.Fatalf("%s calls %s/%s: %q, %v, %+v, in %s", from, to, tool, channel, err, rule, text)
			}
		}
	}
	if len(outcomes) != 4 {
		t.Errorf("not every outcome was reached: %v", outcomes)
	}
}
