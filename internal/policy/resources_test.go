package policy

import (
	"errors"
	"math/rand/v2"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

func nodeWith(t testing.TB, keys string) *Node {
	t.Helper()
	p, err := Parse("p.yaml", []byte("trust_domain: a.example\nnodes:\n  n: {channels: [main], "+keys+"}"))
	if err != nil {
		t.Fatal(err)
	}
	n, _ := p.Node("n")
	return n
}

func admits(r Rule, channels ...string) bool {
	_, err := r.Admit(Grant{Tenant: defaultTenant, Channels: channels})
	return err == nil
}

const guardedResources = `resources: {"file:///srv/secret/*": {channels: x}, "https://wiki.example/hr": {channels: x}, "*.md": {channels: x}, "file:///a%20é": {channels: x}}`

func TestNoSpellingDodgesAResourceRule(t *testing.T) {
	resources := nodeWith(t, guardedResources).Resources()
	for want, uris := range map[string][]string{
		"main": {"file:///srv/open", "file:///srv/secretive", "file:///srv/..a", "https://wiki.example/hrm?to=%2F..", "urn:isbn:1", "db://user@host/table"},
		"x":    {"file:///srv/secret/a", "file:///srv/%73ecret/a", "https://wiki.example/hr", "doc://a.md", "file:///a é"},
		"nobody": {
			"FILE:///srv/secret/a", "file:///srv/Secret/a", "file:/srv/secret/a", "file://localhost/srv/secret/a", "file:///srv//secret/a", "file:///srv/secret",
			"file:///srv/secret;v=1/a", "https://wiki.example/hr/", "https://wiki.example/hr?a", "https://wiki.example/hr#a", "https://me@WIKI.example.:443/hr",
			"https:wiki.example/hr", "file:///srv/open?.md", "file:///srv/open#.md", "file:///a e\u0301",
		},
		"ambiguous": {
			"file:///srv/open/../secret/a", "file:///srv/./secret/a", "file:///srv/open/%2e%2E/secret/a", "file:///srv/open/..;/secret/a", "file:///srv%2Fsecret/a",
			`file:///srv\secret/a`, "file:///srv%5csecret/a", "file:///srv/%2573ecret/a", "file:///srv/sec\tret/a", " file:///srv/secret/a", "file:///a%00.md", "file:///a%", "file:///%c0%ae",
		},
	} {
		for _, uri := range uris {
			rule, err := resources.Rule(uri)
			got := "nobody"
			if errors.Is(err, ErrAmbiguousURI) {
				got = "ambiguous"
			} else if len(rule.Channels) > 0 {
				got = strings.Join(rule.Channels, ",")
			}
			if got != want {
				t.Errorf("%q is for %s, want %s", uri, got, want)
			}
		}
	}
	if rule, err := nodeWith(t, "").Resources().Rule(`a\../%`); err != nil || !admits(rule, "main") {
		t.Errorf("with no rule to dodge, a URI was refused: %v", err)
	}
}

func TestANodeIsReachableByThoseWhoCanReadSomeURI(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	globs := []string{"*", "a:*", "a:b*", "a:bc", "a:?", "b:*", "*c"}
	uris := []string{"z:zz", "a:zz", "a:bz", "a:bc", "a:z", "b:zz", "z:zc", "a:b", "a:c", "a:zc", "b:c", "a:bzc"}
	for range 300 {
		var entries []string
		for _, glob := range globs {
			if r.IntN(3) == 0 {
				entries = append(entries, `"`+glob+`": `+[]string{"{}", "{channels: x}", "{channels: [x, y]}", "{channels: [main, y]}", "{roles: r}"}[r.IntN(5)])
			}
		}
		resources := nodeWith(t, "resources: {"+strings.Join(entries, ", ")+"}").Resources()
		for _, channel := range []string{"main", "x", "y"} {
			reachable := slices.ContainsFunc(resources.Rules(), func(rule Rule) bool { return admits(rule, channel) })
			reads := slices.ContainsFunc(uris, func(uri string) bool {
				rule, _ := resources.Rule(uri)
				return admits(rule, channel)
			})
			if reachable != reads {
				t.Fatalf("under %v, %s reaches the node: %t, and reads a URI: %t", entries, channel, reachable, reads)
			}
		}
	}
}

func TestEachNamespaceHasItsOwnEntries(t *testing.T) {
	n := nodeWith(t, `tools: {"*": {channels: x}}, prompts: {"a*": {channels: y, binding: scoped}}, methods: {v/do: {}}`)
	for name, want := range map[string]string{
		"a": "x write exact", "prompt:a": "y read scoped", "prompt:b": "main read exact", "method:v/do": "main write exact", "method:v/other": " write exact",
	} {
		if rule := n.Rule(name); strings.Join(rule.Channels, ",")+" "+string(rule.Effect)+" "+string(rule.Binding) != want {
			t.Errorf("%s: got %+v, want %s", name, rule, want)
		}
	}
	for keys, want := range map[string]string{
		`tools: {"prompt:a": {}}`:            "write it under prompts",
		`resources: {"a://{id}": {}}`:        "write * for each variable",
		`resources: {/srv/a: {}}`:            "write its scheme too",
		`resources: {"a:*": {effect: read}}`: `unknown key "effect"`,
		`methods: {"v/*": {}}`:               "write each name out",
		`methods: {Resources/read: {}}`:      "has rules of its own",
	} {
		if _, err := Parse("p.yaml", []byte("trust_domain: a.example\nnodes:\n  n: {"+keys+"}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

// FuzzResourceRule holds the rules against a file server that parses, decodes and cleans a URI.
func FuzzResourceRule(f *testing.F) {
	resources := nodeWith(f, guardedResources).Resources()
	f.Add("file:///srv/x/%2e%2e/secret/a?b#c")
	f.Add("file://localhost//srv/secret/a")
	f.Fuzz(func(t *testing.T, uri string) {
		rule, _ := resources.Rule(uri)
		parsed, err := url.Parse(uri)
		if err == nil && parsed.Scheme == "file" && (parsed.Host == "" || parsed.Host == "localhost") && strings.HasPrefix(path.Clean(parsed.Path), "/srv/secret/") && admits(rule, "main") {
			t.Errorf("%q dodges its rule", uri)
		}
	})
}
