package policy

import (
	"fmt"
	"strings"
	"testing"
)

const inCase = "cases:\n- from: bank\n  call: bank/pay\n  " // continues on line 4

func TestCasesKeepTheirArguments(t *testing.T) {
	cases, err := parseCases("c.yaml", []byte(inCase+`expect: Allow
  args: {a: 9007199254740993, b: 1e400, c: "5", d: [True, ~, no, {}], e: 2026-01-01, f: 'x,', g: []}`))
	want := `{"a":9007199254740993,"b":1e400,"c":"5","d":[true,null,"no",{}],"e":"2026-01-01","f":"x,","g":[]}`
	if err != nil || string(cases[0].Arguments.Raw()) != want {
		t.Fatalf("%+v, %v", cases, err)
	}
}

func TestBadCases(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "1: the file of cases is empty",
		"cases: []":                              "1: there are no cases",
		inCase:                                   "2: the case has no expect",
		inCase + "expect: depends":               "4: expect: unknown value",
		inCase + "expect: deny\n  arg: {}":       `5: unknown key "arg"; did you mean "args"?`,
		inCase + "expect: deny\n  args: [1]":     "2: args: these are not a call's arguments",
		inCase + "expect: deny\n  args: {n: 07}": "5: n: 07 is not a number in JSON",
		inCase + "expect: deny\n  args: &a {n: [*a]}": "args: these are not a call's arguments",
	} {
		if _, err := parseCases("c.yaml", []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

func TestACaseFailsOnEachThingThatItExpects(t *testing.T) {
	p := mustParse(t, inTool+"{when: 'false', approval: true, record_only: approval}\n    channels: a")
	for expectation, want := range map[string]string{
		"expect: deny\n  rule: tools.pay.when\n  records: tools.pay.approval": "",
		"expect: hidden":              "expected hidden, got deny",
		"expect: deny\n  rule: other": "expected rule other to decide, got tools.pay.when",
		"expect: deny\n  records: []": "expected records from [], got [tools.pay.approval]",
	} {
		cases, err := parseCases("c.yaml", []byte(inCase+expectation))
		if err != nil {
			t.Fatal(err)
		}
		if _, got := cases[0].Run(p); got != want {
			t.Errorf("%q: %q, want %q", expectation, got, want)
		}
	}
}

func FuzzCases(f *testing.F) {
	f.Add(inCase + "expect: allow\n  args: {n: [1, {a: b}]}")
	p := mustParse(f, inTool+"when: args.n[0] == 1\n    channels: a")
	f.Fuzz(func(t *testing.T, text string) {
		cases, err := parseCases("c.yaml", []byte(text))
		if err != nil {
			return
		}
		for _, c := range cases {
			if answer, _ := c.Run(p); answer.Outcome == "" || answer.Outcome == Depends {
				t.Fatalf("%+v", answer)
			}
		}
	})
}
