package policy

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// stringOrComment finds CEL's strings, so that a // within one is not taken for a comment.
var stringOrComment = regexp.MustCompile(`[rR]"[^"]*"|[rR]'[^']*'|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|//`)

// mentions are the places that have the same expression.
type mentions struct {
	expression *Expression
	fields     []field
	err        error
}

// expression returns f's expression, which compileAll checks later.
func (r *reader) expression(f field) *Expression {
	text := r.text(f, func(s string) (string, error) {
		if s == "" {
			return "", errors.New("the expression is empty; write one, or remove the key")
		}
		return s, nil
	})
	if text == "" {
		return nil
	}
	n := cmp.Or(f.value.Alias, f.value)
	if n.Style&yaml.LiteralStyle == 0 && strings.Contains(text, "//") && slices.Contains(stringOrComment.FindAllString(text, -1), "//") {
		r.addf(f.line, codeExpression, `%s: YAML joins these lines, so a // comment would hide all that follows it; remove it, or begin with "%[1]s: |"`, f.key)
	}
	if r.lostNegation(n) {
		r.addf(f.line, codeExpression, "%s: YAML drops a leading !; put the expression in single quotes", f.key)
	}
	if strings.EqualFold(text, "true") || strings.EqualFold(text, "false") {
		text = strings.ToLower(text)
	}
	if r.expressions[text] == nil {
		r.expressions[text] = &mentions{expression: &Expression{text: text}}
	}
	m := r.expressions[text]
	m.fields = append(m.fields, f)
	return m.expression
}

// compileAll checks each distinct expression once, on all cores.
func (r *reader) compileAll() {
	var group sync.WaitGroup
	all := slices.Collect(maps.Values(r.expressions))
	for share := range slices.Chunk(all, len(all)/runtime.GOMAXPROCS(0)+1) {
		group.Go(func() {
			for _, m := range share {
				_, _, m.err = compile(m.expression.text)
			}
		})
	}
	group.Wait()
	for _, text := range slices.Sorted(maps.Keys(r.expressions)) {
		if m := r.expressions[text]; m.err != nil {
			for _, f := range m.fields {
				r.addf(f.line, codeExpression, "%s: %v", f.key, m.err)
			}
		}
	}
}
