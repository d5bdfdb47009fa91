package policy

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"irca/internal/strictjson"
	"irca/internal/wire"
)

func arguments(t testing.TB, text string) strictjson.Value {
	t.Helper()
	if text == "" {
		return strictjson.Value{}
	}
	v, err := strictjson.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// payRule returns the rule for bank/pay, as the bank's sidecar has it.
func payRule(t testing.TB, text string) Rule {
	t.Helper()
	node, _ := mustParse(t, text).Node("bank")
	return throughJSON(t, node).Rule("pay")
}

func TestExpressions(t *testing.T) {
	const holds, fails, errs, ambiguous = "holds", "fails", "errs", "ambiguous"
	caller := Caller{Node: "agent", Tenant: "eu", Channel: "finance", Roles: []string{"lender"}, Actor: "teller"}
	list := func(n int) string { return `{"l":[` + strings.Repeat("1,", n-1) + `1]}` }
	var wide strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&wide, `"k%d":1,`, i)
	}
	for _, tt := range []struct{ expression, args, want string }{
		{"True", ``, holds},
		{"args.n > 1000", `{"n":1001}`, holds},
		{"args.n > 1000", `{"n":1000}`, fails},
		{"args.n > 1000", `{"n":1000.01}`, holds},
		{"args.n > 1000.5", `{"n":1e4}`, holds},
		{"args.n > 1000", `{"\u006e":1001}`, holds},
		{"args.n == 5 && args.n in [4, 5] && args.n != 6u", `{"n":5.0}`, holds},
		{"args.n == 0.1", `{"n":0.1}`, holds},
		{"args.n * args.price <= 30 && args.n / 2 > 1 && 1 + args.n - 1 == 3", `{"n":3,"price":9.5}`, holds},
		{"int(args.n) % 2 == 1 && args.l[args.n] == 'b'", `{"n":1,"l":["a","b"]}`, holds},
		{"args.s + 'b' == 'ab' && args.s.matches('^a$')", `{"s":"a"}`, holds},
		{"args.l.map(x, x * 2).filter(x, x > 2) == [4]", `{"l":[1,2]}`, holds},
		{"args.o == {'a': 1} && {'a': 1} == args.o && args.o.size() == 1", `{"o":{"a":1}}`, holds},
		{"args.s.startsWith('https://a/')", `{"s":"https://a/b"}`, holds},
		{"args.s == null", `{"s":"a"}`, fails},
		{"has(args.n) || 'n' in args", ``, fails},
		{"type(args.n) == double && type(args) == map", `{"n":1}`, holds},
		{"caller.node == 'agent' && caller.tenant == 'eu' && caller.channel == 'finance'", ``, holds},
		{"'lender' in caller.roles && caller.actor == 'teller' && caller.purpose == ''", ``, holds},

		{"args.n > 1000", `{}`, errs},
		{"args.n > 1000", `[1]`, errs},
		{"args.n > 1000", `{"n":"1000000"}`, errs},
		{"args.n > 1000", `{"n":null}`, errs},
		{"args.n > 1000", `{"n":[1000000]}`, errs},
		{"args.n == 5", `{"n":"5"}`, errs},
		{"args.force == true", `{"force":"true"}`, errs},
		{"args.to != 'x'", `{"to":["x"]}`, errs},
		{"args.n in [1, 2]", `{"n":"1"}`, errs},
		{"args.force", `{"force":1}`, errs},
		{"double(args.n) > 1000", `{"n":"NaN"}`, errs},
		{"args.a / args.b > 1", `{"a":0,"b":0}`, errs},
		{"args.l.all(a, args.l.all(b, a == b))", list(1000), errs},
		{"[args.l].all(l, l.all(a, !(a + 1 in l)))", list(2000), errs},
		{"args.l.size() > 0", list(maxElements), holds},
		{"args.l.size() > 0", list(maxElements + 1), errs},
		{"args.all(k, args[k] == 1)", `{` + wide.String() + `"z":1}`, errs},

		{"args.amount > 1000", `{"amount":1,"Amount":1000000}`, ambiguous},
		{"has(args.force)", `{"FORCE":true}`, ambiguous},
		{"'ask' in args", `{"aſK":true}`, ambiguous},
		{"args.a.b.c == 1", `{"a":{"b":{"c":1,"C":2}}}`, ambiguous},
		{"args.l.all(x, x.n < 5)", `{"l":[{"n":1},{"n":1,"N":9}]}`, ambiguous},
		{"args.exists(k, k == 'force')", `{"Force":true}`, ambiguous},
		{"args.n > 1 || true", `{"n":2,"N":0}`, ambiguous},
		{"args.n > 1", `{"n":2,"x":1,"X":9007199254740993}`, holds},
		{"args.n > 1", `{"n":9007199254740992}`, holds},
		{"args.n > 1", `{"n":9007199254740993}`, ambiguous},
		{"args.n > 1000", `{"n":1000.00000000000000001}`, ambiguous},
		{"args.n > 0", `{"n":1e-400}`, ambiguous},
		{"args.n > 0", `{"n":1e400}`, ambiguous},
		{"5 in args.l", `{"l":[9007199254740993,5]}`, ambiguous},
	} {
		for key, outcomes := range map[string]map[string]Outcome{
			"when":     {holds: Allow, fails: Deny, errs: Deny, ambiguous: Deny},
			"approval": {holds: NeedsApproval, fails: Allow, errs: Deny, ambiguous: Deny},
		} {
			if key == "approval" && len(tt.args) > 1000 {
				continue // running into a limit is slow, and once shows it
			}
			v := payRule(t, inTool+key+": "+strconv.Quote(tt.expression)).Judge(arguments(t, tt.args), caller)
			if v.Outcome != outcomes[tt.want] || (v.Reason == wire.Malformed) != (tt.want == ambiguous) ||
				strings.Contains(v.Message, "cannot judge") != (tt.want == errs) {
				t.Errorf("%s: %s on %.60s: %+v, want that it %s", key, tt.expression, tt.args, v, tt.want)
			}
		}
	}
}

func TestEveryMatchingEntryApplies(t *testing.T) {
	const text = inNode + `tools:
      "*": {when: args.n < 100, rate: 5/s, disclose: n}
      p*: {when: args.n < 10, approval: true, rate: 1/h, record_only: [when, approval, rate]}
      pa?: {approval: args.n > 50, disclose: [to.iban, n]}
      pay: {when: args.n != 60, message: not sixty}`
	node, _ := mustParse(t, text).Node("bank")
	rule := node.Rule("pay")
	for n, want := range map[int]string{
		1:   "allow  0 [tools.p*.approval]",
		20:  "allow  0 [tools.p*.when tools.p*.approval]",
		51:  "approval tools.pa?.approval 7 [tools.p*.when tools.p*.approval]",
		60:  "deny tools.pay.when 8 [tools.p*.when tools.p*.approval]",
		100: "deny tools.*.when 5 [tools.p*.when tools.p*.approval]",
	} {
		v := rule.Judge(arguments(t, fmt.Sprintf(`{"n":%d}`, n)), Caller{})
		var recorded []string
		for _, f := range v.Recorded {
			recorded = append(recorded, f.Rule)
		}
		if got := fmt.Sprint(v.Outcome, " ", v.Rule, " ", v.Line, " ", recorded); got != want || (n == 60) != (v.Message == "not sixty") {
			t.Errorf("%d: %s (%s), want %s", n, got, v.Message, want)
		}
	}
	sent := payRule(t, text)
	if got := fmt.Sprint(sent.Disclose, sent.Rates, sent.Rates[0].RecordOnly, sent.Rates[1].RecordOnly); got != "[n to.iban] [5/s 1/h] false true" {
		t.Error(got)
	}
	if v := sent.Judge(arguments(t, `{"n":1,"to":{"IBAN":"x"}}`), Caller{}); v.Outcome != Deny || v.Reason != wire.Malformed {
		t.Errorf("a lookalike of a disclosed field: %+v", v)
	}
}

func TestApprovalOrDisclosureInAnyEntryMakesTheBindingExact(t *testing.T) {
	for other, want := range map[string]wire.Binding{"approval: true": wire.Exact, "disclose: a": wire.Exact, "when: true, rate: 1/s": wire.Scoped} {
		for _, glob := range []string{`"*"`, "pay*"} {
			if got := payRule(t, inTool+"{effect: read, binding: scoped}\n      "+glob+": {"+other+"}").Binding; got != want {
				t.Errorf("with %s under %s: %s", other, glob, got)
			}
		}
	}
}

func TestLosingARoleOpensNothing(t *testing.T) {
	caller := Caller{Node: "agent", Roles: []string{"r"}}
	for expression, before := range map[string]Outcome{`"'r' in caller.roles"`: Allow, `"!('r' in caller.roles)"`: Deny} {
		rule := payRule(t, inTool+"when: "+expression)
		for node, want := range map[string]Outcome{"": Deny, "agent": Deny, "other": before} {
			denials := NewDenials(wire.Denial{Kind: wire.KindRole, Name: "r", Node: node})
			if got := denials.Judge(rule, strictjson.Value{}, caller).Outcome; got != want {
				t.Errorf("%s with r taken from %q: %s", expression, node, got)
			}
		}
	}
}

func TestDisclose(t *testing.T) {
	paths := []string{"to.iban", "n", "absent", "n.x", "o", "n"}
	got, err := Disclose(paths, arguments(t, `{"secret":1,"o":{"b":1,"a":"\u0061"},"n":9007199254740993.0,"to":{"iban":"X","name":"Y"}}`))
	if want := `{"n":9007199254740993,"o":{"a":"a","b":1},"to.iban":"X"}`; string(got) != want || err != nil {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
	for _, args := range []string{`{"n":1,"N":2}`, `{"To":{}}`, `{"to":{"Iban":1}}`} {
		if _, err := Disclose(paths, arguments(t, args)); !errors.Is(err, ErrAmbiguous) {
			t.Errorf("%s: %v", args, err)
		}
	}
}

func TestUnreadArgumentsAreNotConverted(t *testing.T) {
	rule := payRule(t, inTool+"when: args.n < 5 && has(args.rows)")
	allocations := func(rows int) float64 {
		args := arguments(t, `{"rows":{"all":[`+strings.Repeat(`{"a":"b"},`, rows)+`1]},"n":1}`)
		return testing.AllocsPerRun(5, func() {
			if v := rule.Judge(args, Caller{}); v.Outcome != Allow {
				t.Fatal(v)
			}
		})
	}
	if small, large := allocations(1), allocations(40_000); large > 2*small {
		t.Errorf("%v allocations for small arguments, %v for large", small, large)
	}
}

func TestEqualExpressionsAreOne(t *testing.T) {
	node, _ := mustParse(t, inNode+"tools: {a: {when: args.x}, b: {approval: args.x}}").Node("bank")
	for _, n := range []*Node{node, throughJSON(t, node)} {
		if n.Tools[0].When != n.Tools[1].Approval {
			t.Error("the expression is there twice")
		}
	}
}

func TestInspectionsAddUp(t *testing.T) {
	rule := payRule(t, inNode+`inspect: {url: "http://[::1]:9", send: results}
    record_only: inspect
    tools: {pay: {inspect: {url: "https://b.example/x", timeout: 500ms}}}`)
	want := []Inspection{
		{Source{Rule: "inspect", RecordOnly: true}, "http://[::1]:9", false, true, 2000},
		{Source{Rule: "tools.pay.inspect"}, "https://b.example/x", true, true, 500},
	}
	if !reflect.DeepEqual(rule.Inspections, want) {
		t.Errorf("%+v", rule.Inspections)
	}
}

func TestOperators(t *testing.T) {
	p := mustParse(t, head+"operators:\n  risk: {rights: [Approve, view], actors: Risk@Bank.example, nodes: desk-*}")
	risk, _ := p.Operator("risk")
	if nobody, ok := p.Operator("other"); ok || nobody.Can(View) || !risk.Can(Approve) || risk.Can(Revoke) {
		t.Errorf("%+v", p.Operators)
	}
	for call, want := range map[[2]string]bool{
		{"agent", ""}: false, {"agent", "teller"}: false, {"agent", " RISK "}: true, {"agent", "risk@bank.EXAMPLE"}: true, {"desk-1", ""}: true,
	} {
		if risk.StandsFor(call[0], call[1]) != want {
			t.Errorf("StandsFor%q = %v", call, !want)
		}
	}
}

func FuzzJudge(f *testing.F) {
	f.Add("args.l.all(x, x.n * 2 in [2, 4]) && args == {'l': []}", `{"l":[{"n":1}]}`)
	f.Fuzz(func(t *testing.T, expression, text string) {
		args, err := strictjson.Parse([]byte(text))
		if err != nil {
			return
		}
		if _, err := (&Expression{text: expression}).holds(args, &Caller{}); err != nil && strings.Contains(err.Error(), "internal error") {
			t.Fatal(err) // how CEL reports a panic
		}
	})
}

func BenchmarkJudge(b *testing.B) {
	rule := payRule(b, inTool+"{when: args.amount <= 10000, approval: args.amount > 1000}")
	for name, memo := range map[string]int{"small": 10, "4MiB": 4 << 20} {
		args := arguments(b, `{"memo":"`+strings.Repeat("x", memo)+`","amount":250,"currency":"EUR"}`)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				rule.Judge(args, Caller{})
			}
		})
	}
}
