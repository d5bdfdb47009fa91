package cli

import (
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
)

func runPolicyCommand(t *testing.T, line string) (output string, err error) {
	t.Helper()
	var args []string
	for _, word := range regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1) {
		args = append(args, strings.Trim(word, "'"))
	}
	var out strings.Builder
	cmd := policyCommand(System{Out: &out})
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	cmd.SetArgs(args)
	err = cmd.Execute()
	return out.String(), err
}

// Each policy has to load, the cases after it to pass, and each command to print what the manual shows.
func TestThePolicyManualsExamplesRun(t *testing.T) {
	doc, err := os.ReadFile("../../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	save := func(name, text string) {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	mustPass := func(line, text string) {
		if out, err := runPolicyCommand(t, line); err != nil {
			t.Errorf("%s\n%s%v", text, out, err)
		}
	}
	blocks := regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(string(doc), -1)
	if len(blocks) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, block := range blocks {
		text := block[2]
		switch first, rest, _ := strings.Cut(text, "\n"); {
		case block[1] == "console":
			out, err := runPolicyCommand(t, strings.TrimPrefix(first, "$ irca policy "))
			if fails := strings.Contains(rest, ": error [") || strings.HasSuffix(rest, "failed\n"); out != rest || (err != nil) != fails {
				t.Errorf("%s\n%s--- %v", first, out, err)
			}
		case strings.HasPrefix(first, "# "): // for the next command
			save(first[2:], text)
		case first == "cases:":
			save("cases.yaml", text)
			mustPass("test cases.yaml", text)
		default:
			save("policy.yaml", text)
			mustPass("check", text)
		}
	}
}

func TestPolicyCommandsPrintJSON(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"policy.yaml": "trust_domain: t\nnodes:\n  a: {channels: c, tools: {x: {when: args.n < 5}}}",
		"cases.yaml":  "cases: [{from: a, call: a/x, args: {n: 9}, expect: allow}]",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, tt := range []struct {
		line, want string
		fails      bool
	}{
		{"check", `"problems": [ { "line": 3, "code": "unused-channel", "warning": true,`, false},
		{"check --strict", `"ok": false`, true},
		{"explain a a/x", `{ "outcome": "depends",`, false},
		{`explain a a/x {"n":9}`, `{ "outcome": "deny", "rule": "tools.x.when", "line": 3, "reason": "policy_denied",`, false},
		{"test cases.yaml", `"ok": false, "mismatch": "expected allow, got deny"`, true},
	} {
		out, err := runPolicyCommand(t, tt.line+" --json")
		if !strings.Contains(strings.Join(strings.Fields(out), " "), tt.want) || (err != nil) != tt.fails {
			t.Errorf("%s: %s%v", tt.line, out, err)
		}
	}
}
