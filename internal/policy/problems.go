package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	maxProblems = 10_000
	maxLogged   = 20 // in the error of Parse
	maxTypos    = 2  // edits between a word and its suggestion
)

const unknownFix = "see docs/policy.md"

// A Code names a kind of problem. Codes never change their meaning.
type Code string

// The codes of errors.
const (
	codeSyntax     Code = "syntax"
	codeVersion    Code = "version"
	codeLimit      Code = "limit"
	codeKey        Code = "unknown-key"
	codeDuplicate  Code = "duplicate-key"
	codeShape      Code = "wrong-shape"
	codeMissing    Code = "missing-value"
	codeName       Code = "bad-name"
	codeValue      Code = "bad-value"
	codeExpression Code = "bad-expression"
	codeNeeds      Code = "needs-key"
	codeConflict   Code = "conflict"
)

// A Problem is a mistake in a file or, if it is a warning, a likely one.
type Problem struct {
	Line    int    `json:"line"` // 0 for the whole file
	Code    Code   `json:"code"`
	Warning bool   `json:"warning"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// problems collects what is wrong with a file, so that one run reports it all.
type problems struct {
	list []Problem
	seen map[Problem]bool // an anchor is read again at each alias
}

func (p *problems) addf(line int, code Code, format string, args ...any) {
	p.add(Problem{Line: line, Code: code}, fmt.Sprintf(format, args...))
}

// add takes a text in the form "what is wrong; the fix".
func (p *problems) add(found Problem, text string) {
	if i := strings.LastIndex(text, "; "); i >= 0 {
		found.Message, found.Fix = text[:i], text[i+len("; "):]
	} else if what, how, ok := strings.Cut(text, ": use "); ok { // as the checks of names have it
		found.Message, found.Fix = what, "use "+how
	} else {
		found.Message, found.Fix = text, unknownFix
	}
	if p.seen == nil {
		p.seen = map[Problem]bool{}
	}
	if !p.seen[found] && len(p.list) < maxProblems {
		p.list, p.seen[found] = append(p.list, found), true
	}
}

func (p *problems) sorted() []Problem {
	slices.SortStableFunc(p.list, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return p.list
}

// Where returns "filename:line".
func (p Problem) Where(filename string) string {
	if p.Line == 0 {
		return filename
	}
	return fmt.Sprintf("%s:%d", filename, p.Line)
}

// err returns one line for each of the first problems, or nil.
func (p *problems) err(filename string) error {
	var errs []error
	for _, found := range p.sorted()[:min(len(p.list), maxLogged)] {
		errs = append(errs, fmt.Errorf("%s: %s; %s", found.Where(filename), found.Message, found.Fix))
	}
	if len(p.list) > maxLogged {
		errs = append(errs, fmt.Errorf("%s: more errors follow these %d", filename, maxLogged))
	}
	return errors.Join(errs...)
}

// suggest names the choice that word is a slip for, or else all the choices.
func suggest(word string, choices []string) string {
	word = strings.ToLower(word)
	best, fewest := "", maxTypos+1
	for _, choice := range choices {
		if len(word) > len(choice)+maxTypos {
			continue
		}
		if edits := editDistance(word, choice); edits < fewest {
			best, fewest = choice, edits
		}
	}
	if best == "" {
		return "use one of " + strings.Join(choices, ", ")
	}
	return fmt.Sprintf("did you mean %q?", best)
}

// editDistance is the Levenshtein distance over bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
