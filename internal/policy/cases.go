package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"irca/internal/strictjson"
	"irca/internal/wire"
)

var caseKeys = []string{"name", "from", "call", "args", "actor", "purpose", "expect", "rule", "records"}

// A Case is a question and the answer that a policy should give.
type Case struct {
	Name string
	Line int
	Question

	expect  Outcome
	rule    string   // that decides, if the case says
	records []string // the record-only rules that object; nil if the case does not say
}

// ReadCases reads a file of cases. Its error is in the form of Parse's.
func ReadCases(path string) ([]Case, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the cases: %w", err)
	}
	return parseCases(path, data)
}

func parseCases(filename string, data []byte) ([]Case, error) {
	r, root := newReader(data, "file of cases", `"cases:"`)
	if root == nil {
		return nil, r.err(filename)
	}
	var cases []Case
	for _, f := range r.known(*root, []string{"cases"}) {
		if list, ok := r.resolve(f.value); ok && list.Kind == yaml.SequenceNode {
			for _, item := range list.Content {
				cases = append(cases, r.testCase(field{"case", item.Line, item}))
			}
		}
	}
	if len(cases) == 0 {
		r.addf(root.line, codeMissing, `there are no cases; under "cases:", list some as in "- {from: agent, call: bank/transfer, expect: hidden}"`)
	}
	return cases, r.err(filename)
}

func (r *reader) testCase(item field) Case {
	c := Case{Line: item.line}
	args := []byte("{}")
	fields := r.known(item, caseKeys)
	for _, f := range fields {
		switch f.key {
		case "name":
			c.Name = r.text(f, sentence)
		case "from":
			c.From = r.text(f, func(s string) (string, error) { return s, wire.CheckName(s) })
		case "call":
			r.text(f, func(s string) (_ string, err error) {
				c.To, err = ParseTarget(s)
				return s, err
			})
		case "args":
			args = r.appendJSON(nil, f, 0)
		case "actor":
			c.Actor = r.text(f, verbatim)
		case "purpose":
			c.Purpose = r.text(f, verbatim)
		case "expect":
			c.expect = Outcome(r.text(f, oneOf(Allow, NeedsApproval, Deny, Hidden, Unknown)))
		case "rule":
			c.rule = r.text(f, verbatim)
		case "records":
			c.records = append([]string{}, r.set(f, verbatim, maxListSize, "")...)
		}
	}
	for _, key := range []string{"from", "call", "expect"} {
		if index(fields, key) < 0 {
			r.addf(item.line, codeMissing, "the case has no %s; give each one from, call and expect", key)
		}
	}
	var err error
	if c.Arguments, err = strictjson.Parse(args); err != nil || c.Arguments.Kind() != strictjson.Object {
		r.addf(item.line, codeShape, "args: these are not a call's arguments; write them as in {amount: 5}")
	}
	c.Name = cmp.Or(c.Name, c.From+" calls "+c.To.String())
	return c
}

// appendJSON appends f's value. A number keeps its digits.
func (r *reader) appendJSON(dst []byte, f field, depth int) []byte {
	n, ok := r.resolve(f.value)
	if !ok || depth >= strictjson.MaxDepth {
		return append(dst, '?') // which no parser accepts
	}
	closed := func(end byte) []byte {
		if dst[len(dst)-1] == ',' {
			dst = dst[:len(dst)-1]
		}
		return append(dst, end)
	}
	switch {
	case n.Kind == yaml.MappingNode:
		dst = append(dst, '{')
		for _, member := range r.mapping(f) {
			dst = append(r.appendJSON(append(strictjson.AppendQuote(dst, member.key), ':'), member, depth+1), ',')
		}
		return closed('}')
	case n.Kind == yaml.SequenceNode:
		dst = append(dst, '[')
		for _, item := range n.Content {
			dst = append(r.appendJSON(dst, field{f.key, item.Line, item}, depth+1), ',')
		}
		return closed(']')
	case isNull(n):
		return append(dst, "null"...)
	case n.Tag == "!!bool":
		return append(dst, strings.ToLower(n.Value)...)
	case n.Style == 0 && jsontext.Value(n.Value).IsValid():
		return append(dst, n.Value...)
	case n.Tag == "!!int" || n.Tag == "!!float":
		r.addf(n.Line, codeValue, "%.80s: %.80s is not a number in JSON; write it in plain digits, or in quotes if it is text", f.key, n.Value)
	}
	return strictjson.AppendQuote(dst, n.Value)
}

// Run returns p's answer, and how that differs from what c expects, if it does.
func (c Case) Run(p *Policy) (answer Explanation, mismatch string) {
	answer = p.Explain(c.Question)
	var records []string
	for _, f := range answer.Recorded {
		records = append(records, f.Rule)
	}
	switch records = toSet(records); {
	case answer.Outcome != c.expect:
		mismatch = fmt.Sprintf("expected %s, got %s", c.expect, answer.Outcome)
	case c.rule != "" && c.rule != answer.Rule:
		mismatch = fmt.Sprintf("expected rule %s to decide, got %s", c.rule, cmp.Or(answer.Rule, "none"))
	case c.records != nil && !slices.Equal(c.records, records):
		mismatch = fmt.Sprintf("expected records from %s, got %s", listed(c.records), listed(records))
	}
	return answer, mismatch
}
