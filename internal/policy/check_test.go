package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestEachCodeIsReportedWithAFixAndIsInTheManual(t *testing.T) {
	doc := manual(t)
	for _, tt := range []struct{ text, want string }{
		{"a: b: c", "1 syntax"},
		{"version: 2", "1 version"},
		{head + "  a: &a {<<: *a}", "3 limit"},
		{inNode + "chanels: a", "4 unknown-key"},
		{head + "  a:\n  a:", "4 duplicate-key"},
		{inNode + "tools: [a]", "4 wrong-shape"},
		{inNode + "tenant:", "4 missing-value"},
		{head + "  a/b:", "3 bad-name"},
		{inTool + "rate: 0/s", "6 bad-value"},
		{inTool + "when: args.s.matches('(')", "6 bad-expression"},
		{inTool + "message: no", "6 needs-key"},
		{inNode + "tenant: a\n  b*: {tenant: b}", "4 conflict"},

		{inNode + "channels: finanse\n  a: {channels: finance}\n  b: {channels: finance}", "4 unused-channel warning"},
		{head + "channels: {a: {min_trust: internal}}", "3 unused-channel warning"},
		{inTool + "roles: a", "6 unheld-role warning"},
		{inTool + "channels: a\nchannels: {a: {min_trust: internal}}", "3 barred warning"},
		{inNode + "trust: internal\n  b*: {trust: community}", "4 lowered-trust warning"},
		{inTool + "{rate: 1/s, record_only: rate}", "6 record-only warning"},
		{head + "operators: {a: {}}", "3 idle-operator warning"},
		{head + "operators: {a: {rights: view, nodes: b}}", "3 idle-operator warning"},
	} {
		found := Check([]byte(tt.text))
		if len(found) != 1 {
			t.Errorf("%q: %+v", tt.text, found)
			continue
		}
		p := found[0]
		got := fmt.Sprint(p.Line, " ", p.Code, map[bool]string{true: " warning"}[p.Warning])
		if got != tt.want || p.Fix == unknownFix || !strings.Contains(doc, "`"+string(p.Code)+"`") {
			t.Errorf("%q: %+v, want %s", tt.text, p, tt.want)
		}
	}
	if found := Check([]byte(docExamples(t)[0])); len(found) > 0 {
		t.Errorf("the manual's first example: %+v", found)
	}
	if found := Check([]byte(head + strings.Repeat("  a:\n", 101))); len(found) != 100 {
		t.Errorf("%d of 100 problems", len(found))
	}
}
