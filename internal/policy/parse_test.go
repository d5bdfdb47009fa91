package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	head   = "trust_domain: bank.example\nnodes:\n"
	inNode = head + "  bank:\n    "                  // continues on line 4
	inTool = inNode + "tools:\n      pay:\n        " // continues on line 6
)

func mustParse(t testing.TB, text string) *Policy {
	t.Helper()
	p, err := Parse("p.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return p
}

func TestErrors(t *testing.T) {
	const (
		lostBracket = "invalid YAML: the closing bracket is lost; " + hashAdvice
		emptyList   = "a tool's list cannot be empty; name at least one, or remove the key to lift the restriction"
		check       = "; check the indentation, brackets and quotes here"
	)
	for _, tt := range []struct{ text, want string }{
		{"# nothing\n", `1: the policy is empty; begin with a line such as "trust_domain: bank.example"`},
		{"nodes:\n", `1: trust_domain is missing; add a line such as "trust_domain: bank.example"`},
		{"trust_domain:", `1: trust_domain: a value is missing; write one, or remove the key`},
		{"trust_domain: spiffe://Bank.example", `1: trust_domain: "spiffe://Bank.example" must be a bare name in lower case; write "bank.example"`},
		{"trust_domain: a b", `1: trust_domain: "a b" is not a trust domain; use up to 255 lower-case letters, digits, '-', '_' or '.', as in bank.example`},
		{"zones: []\nversion: 2", `2: this irca reads policy version 1, not "2"; correct the version or upgrade irca`},
		{head + "---\nnodes:", `4: a second YAML document begins here; remove the "---" and keep everything in one`},
		{head + "  - bank", `3: nodes: expected "key: value" pairs, found a list; put each key on its own line, or write {key: value}`},
		{head + "  a:\n  a:", `4: duplicate key "a"; join it with the one on line 3`},
		{head + "  [a, b]: {}", `3: a key must be text, found a list; write one name or glob`},
		{head + "  Bank-*:", `3: node names are lower case; write "bank-*" for "Bank-*"`},
		{head + "  a/b:", `3: "a/b" is not a valid name; use 1 to 63 lower-case letters, digits, '-', '_' or '.', starting with a letter or digit`},
		{head + "  a: &a {<<: *a}", `3: merge keys form a cycle or nest more than 16 deep; write the keys out`},
		{head + "  a: &a {x: 1}\n  b: *a", `3: unknown key "x"; use one of channels, roles, tenant, service_accounts, spiffe_ids, updates, digests, publisher, trust, min_trust, inspect, record_only, tools, prompts, resources, methods, agent`},

		{inNode + "chanels: [a]", `4: unknown key "chanels"; did you mean "channels"?`},
		{inNode + "ROLES: [a]", `4: unknown key "ROLES"; did you mean "roles"?`},
		{inNode + "channels: #finance", `4: channels: the value is empty; ` + hashAdvice},
		{inNode + "channels:\n      - #finance", `5: channels: the value is empty; ` + hashAdvice},
		{inNode + "channels: a, b", `4: channels: "a, b" has a space, comma or semicolon; write one name as a-b and a list as [a, b]`},
		{inNode + `channels: "*"`, `4: channels: "*" is a glob, which only the keys under nodes and tools can be; write each name out`},
		{inNode + `channels: "#"`, `4: channels: "" must be 1 to 63 bytes long; write a name that is`},
		{inNode + "channels: “a”", `4: channels: "“a”" cannot contain U+201C '“'; remove it`},
		{inNode + "channels: [[a]]", `4: channels: expected text, found a list; write one value, in quotes if it has brackets or a colon`},
		{inNode + "roles: [" + strings.Repeat("a,", 65) + "]", `4: roles: the list has 65 entries, and the limit is 64; shorten it`},
		{inNode + "tenant:", `4: tenant: a value is missing; write one, or remove the key`},
		{inNode + "tenant: eu.", `4: tenant: "eu." ends in a period; remove it`},
		{inNode + "tenant: !env TENANT", `4: the YAML tag "!env" is not supported; write the value itself, in quotes if it begins with !`},
		{inNode + "updates: yes", `4: updates: unknown value "yes"; use one of review, auto`},
		{inNode + "digests: sha256:ab", `4: digests: "sha256:ab" is not sha256: and 64 hexadecimal digits; copy the digest from irca pin`},
		{inNode + "tenant: a\n  b*: {tenant: b}", `4: node "bank" is in tenant "a" here and in "b" on line 5; keep one of them`},

		{inTool + "when: args.n <", `6: when: mismatched input '<EOF>', at column 9 of the expression; write CEL, as in args.amount <= 100 && args.currency == "EUR"`},
		{inTool + "when: amount < 5", `6: when: undeclared reference to 'amount', at column 1 of the expression; use args.NAME, or caller.node, .tenant, .channel, .roles, .actor or .purpose, and put text in quotes`},
		{inTool + "approval: caller.role == 'x'", `6: approval: undeclared reference to 'caller.role' (did you mean 'caller.roles'?), at column 7 of the expression; use args.NAME, or caller.node, .tenant, .channel, .roles, .actor or .purpose, and put text in quotes`},
		{inTool + `when: '"args.n < 5"'`, `6: when: the expression gives string, not true or false; write a comparison, with no quotes inside the YAML's own`},
		{inTool + "when: ! has(args.force)", `6: when: YAML drops a leading !; put the expression in single quotes`},
		{inTool + "{message: é, when: &w ! has(args.force)}", `6: when: YAML drops a leading !; put the expression in single quotes`},
		{inTool + "when: !has(args.force)", `6: the YAML tag "!has(args.force)" is not supported; write the value itself, in quotes if it begins with !`},
		{inTool + "when: >\n          args.a // first\n          && args.b", `6: when: YAML joins these lines, so a // comment would hide all that follows it; remove it, or begin with "when: |"`},
		{inTool + "when: ''", `6: when: the expression is empty; write one, or remove the key`},
		{inTool + "when: args.l.all(a, args.l.all(b, args.l.all(c, a + b > c)))", `6: when: the expression could cost more than 1000000 with lists and strings of 100; nest fewer loops`},
		{inTool + "inspect: {url: 'http://c'}", `6: url: plain HTTP goes only to loopback; use https or a unix: socket`},
		{inTool + "rate: 10/day", `6: rate: "10/day" is not a rate; write 1 to 1000000 calls and /s, /m or /h, as in 10/m`},
		{inTool + "disclose: args.n", `6: disclose: "args.n" is written as in a rule; drop the "args."`},
		{inTool + "record_only: roles", `6: record_only: "roles" cannot be relaxed; list any of when, approval, rate and inspect`},
		{inTool + "record_only: when", `6: record_only: this entry has no when; mark a rule in the entry that has it`},
		{inTool + "inspect: {url: 'https://a:b@c'}", `6: url: the URL has a user or password; keep secrets out of the policy`},
		{inTool + "inspect: {url: 'https://c', timeout: 2}", `6: timeout: "2" is not a time of up to 30s; write it with a unit, as in 500ms or 2s`},
		{inTool + "{effect: read, binding: scoped, approval: true}", `5: tool "pay": approval and disclose need a DET for each call; remove "binding: scoped"`},
		{inTool + "{effect: read, binding: scoped, disclose: n}", `5: tool "pay": approval and disclose need a DET for each call; remove "binding: scoped"`},
		{inNode + "trust: high", `4: trust: unknown value "high"; use one of unverified, community, verified, internal`},
		{inNode + "publisher: a\n  b*: {publisher: b}", `4: node "bank" has publisher "a" here and "b" on line 5; keep one of them`},
		{head + "channels: {a: {}, A: {}}", `3: "A" is the same channel as on line 3; keep one of them`},
		{head + "operators: {local: {}}", `3: "local" stands for whoever has the gateway's data directory; choose another name`},
		{inTool + "roles:", `6: roles: ` + emptyList},
		{inTool + "channels: []", `6: channels: ` + emptyList},
		{inTool + "roles: [~]", `6: roles: a value is missing; write one, or remove the key`},
		{inTool + "effect: raed", `6: effect: unknown value "raed"; did you mean "read"?`},
		{inTool + "binding: scoped", `5: tool "pay": "binding: scoped" needs "effect: read" in the same entry; add it, or remove the binding`},
		{inTool + "effect: critical", `5: tool "pay": "effect: critical" needs roles in the same entry; list those that may call it`},
		{inTool + "{effect: critical, roles: a}\n    updates: auto", `5: node "bank" has a critical tool here and "updates: auto" on line 7; give it "updates: review"`},
		{inTool + "{effect: critical, roles: a}\n  b*: {updates: auto}", `5: node "bank" has a critical tool here and "updates: auto" on line 7; give it "updates: review"`},

		{inNode + "channels: [#finance]\n    roles: [a]\n", "4: " + lostBracket},
		{inTool + "{channels: [\"#a\", #b]}\n\n  c:\n    roles:\n    - r\n", "6: " + lostBracket},
		{inNode + "channels: [a, #b]\n", "4: " + lostBracket},
		{inNode + "channels: [a #b]\n  other:\n", "4: " + lostBracket},
		{inNode + "channels: [a\n    roles: [b]\n", "4: invalid YAML: did not find expected ',' or ']'" + check},
		{head + "  a:\n  b:\n    roles: [a]\n   tenant: x\n  c:\n", "6: invalid YAML: did not find expected key" + check},
		{"a: b: c", "1: invalid YAML: mapping values are not allowed in this context" + check},
		{inNode + "tenant: a\n\troles: a\n", "5: invalid YAML: a tab cannot indent a line; use spaces"},
		{"```yaml\n" + head, "1: invalid YAML: this is a Markdown code fence; remove it"},
		{"version:\u00a01\n" + head, "2: invalid YAML: a no-break space (U+00A0) is on this line or the one before; retype it as a plain space"},
		{head + "  *-agent:\n  b:\n", `3: invalid YAML: unknown anchor '-agent' referenced; an unquoted * begins a YAML alias, so quote a glob, as in "*-agent"`},
		{inNode + "channels: [pediatr\xeda]\n  b:\n", "4: invalid YAML: invalid trailing UTF-8 octet; save the file as UTF-8 text"},

		{inTool + "effect: critical\nx: 1", `5: tool "pay": "effect: critical" needs roles in the same entry; list those that may call it` + "\n" + `p.yaml:7: unknown key "x"; use one of version, trust_domain, nodes, channels, operators`},
	} {
		for _, newline := range []string{"\n", "\r\n"} {
			p, err := Parse("p.yaml", []byte(strings.ReplaceAll(tt.text, "\n", newline)))
			if p != nil || fmt.Sprint(err) != "p.yaml:"+tt.want {
				t.Errorf("%q\n got %v\nwant p.yaml:%s", tt.text, err, tt.want)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString(head + "  n0: &n0 {}\n")
	for i := range 12 {
		fmt.Fprintf(&bomb, "  n%d: &n%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*n%d,", i), 9))
	}
	for _, tt := range []struct{ text, want string }{
		{bomb.String(), "aliases expand the policy past 64 MiB"},
		{head + strings.Repeat("\n", maxFileSize), "the policy is larger than 16 MiB"},
		{head + strings.Repeat("  a:\n", 100), "more errors follow these 20"},
	} {
		path := filepath.Join(t.TempDir(), "p.yaml")
		if err := os.WriteFile(path, []byte(tt.text), 0o600); err != nil {
			t.Fatal(err)
		}
		data, err := ReadFile(path)
		if err == nil {
			_, err = Parse(path, data)
		}
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("got %v, want %q", err, tt.want)
		}
	}
}

func TestDigestFollowsMeaning(t *testing.T) {
	const clean = head + `  a: {channels: [finance, pediatría], roles: ["007", "no"], tenant: eu}
  b: {channels: [finance, pediatría], tools: {x: {effect: read}, y: {roles: [r]}}}
`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	want := mustParse(t, clean).Digest
	for _, same := range []string{
		utf16,
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"---\nversion: 1 # a comment\n" + clean + "---\n",
		strings.NewReplacer("í", "i\u0301", "eu", "ＥＵ").Replace(clean),
		`nodes:
  b:
    tools: {y: {roles: R}, x: {effect: READ}}
    <<: &shared {channels: [PEDIATRÍA, "#Finance", finance]}
    roles: # none yet
  a: {<<: [*shared, {channels: x, tenant: us}], roles: [no, 007], tenant: EU}
trust_domain: bank.example`,
	} {
		if mustParse(t, same).Digest != want {
			t.Errorf("the digest changed for %q", same)
		}
	}
	for old, changed := range map[string]string{
		"bank": "shop", " a:": " a*:", "finance": "audit", "007": "7", "eu": "us", "read": "write", "x:": "z:", "[r]": "[s]",
		"tenant: eu": "tenant: eu, updates: auto", "effect: read": "effect: read, examples: e",
	} {
		if mustParse(t, strings.Replace(clean, old, changed, 1)).Digest == want {
			t.Errorf("the digest missed %q becoming %q", old, changed)
		}
	}
}

func manual(t testing.TB) string {
	doc, err := os.ReadFile("../../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(doc)
}

func docExamples(t testing.TB) []string {
	var examples []string
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual(t), -1) {
		if text := block[1]; strings.HasPrefix(text, "trust_domain") {
			examples = append(examples, text)
		}
	}
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	return examples
}

// Audit logs and stores hold digests, so a file that an earlier version read must keep its own.
func TestDigestsOutliveVersions(t *testing.T) {
	text, err := ReadFile("testdata/first-keys.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if got := mustParse(t, string(text)).Digest; got != "sha256:e72181857a6703d07213b0c8b946bb1ecf81b38dd871183ddf624f5f517ffdf8" {
		t.Error(got)
	}
}

func TestDigestCoversEachRestriction(t *testing.T) {
	seen := map[string]string{}
	for _, text := range []string{
		inTool, inTool + "when: true", inTool + "when: false", inTool + "approval: true", inTool + "disclose: a", inTool + "rate: 1/s", inTool + "rate: 1/m",
		inTool + "{when: true, message: m}", inTool + "{when: true, record_only: when}", inTool + "inspect: {url: 'unix:/a'}",
		inNode, inNode + "publisher: a", inNode + "trust: verified", inNode + "min_trust: verified", inNode + "inspect: {url: 'unix:/a'}",
		inNode + "inspect: {url: 'unix:/a', send: results}", inNode + "inspect: {url: 'unix:/a', timeout: 1s}", inNode + "{inspect: {url: 'unix:/a'}, record_only: inspect}",
		head, head + "channels: {a: {min_trust: verified}}", head + "channels: {a: {min_trust: internal}}",
		head + "operators: {a: {}}", head + "operators: {a: {rights: view}}", head + "operators: {a: {actors: b}}", head + "operators: {a: {nodes: b}}",
	} {
		digest := mustParse(t, text).Digest
		if other, ok := seen[digest]; ok || mustParse(t, "# moved down\n"+text).Digest != digest {
			t.Errorf("the digest of %q follows its lines, or is that of %q", text, other)
		}
		seen[digest] = text
	}
}

func FuzzParse(f *testing.F) {
	for _, example := range docExamples(f) {
		f.Add(example)
	}
	located := regexp.MustCompile(`^p\.yaml:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse("p.yaml", []byte(text))
		if err != nil {
			if !located.MatchString(err.Error()) {
				t.Fatalf("no line in %q", err)
			}
			return
		}
		for prefix := range p.byPrefix {
			if n, ok := p.Node(prefix); ok && asJSON(t, n) != asJSON(t, throughJSON(t, n)) {
				t.Fatalf("%+v changed in JSON", n)
			}
		}
	})
}

// BenchmarkParse loads a policy in which each node has one expression of its own, and one that all share.
func BenchmarkParse(b *testing.B) {
	for _, nodes := range []int{5000, 50_000} {
		var text strings.Builder
		text.WriteString(head + "  \"*\": {channels: general}\n")
		for i := range nodes {
			fmt.Fprintf(&text, `  node-%d:
    channels: [a, b%[1]d]
    trust: verified
    tools:
      get_*: {effect: read, roles: [r]}
      pay:
        when: args.amount <= %[1]d && args.currency in ["EUR", "USD"]
        approval: args.amount > 1000
        rate: 10/m
`, i)
		}
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			for b.Loop() {
				mustParse(b, text.String())
			}
		})
	}
}
