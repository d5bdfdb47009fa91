package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	maxProblems = 20 // shown at once
	maxTypos    = 2  // edits between a word and its suggestion
)

type problem struct {
	line int
	text string
}

// problems collects what is wrong with a file, so that one run reports it all.
type problems struct {
	list    []problem
	dropped bool
}

func (p *problems) addf(line int, format string, args ...any) {
	found := problem{line, fmt.Sprintf(format, args...)}
	switch {
	case slices.Contains(p.list, found): // an anchor is read again at each alias
	case len(p.list) == maxProblems:
		p.dropped = true
	default:
		p.list = append(p.list, found)
	}
}

// err returns one line for each problem, or nil.
func (p *problems) err(filename string) error {
	slices.SortStableFunc(p.list, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, found := range p.list {
		errs = append(errs, fmt.Errorf("%s:%d: %s", filename, found.line, found.text))
	}
	if p.dropped {
		errs = append(errs, fmt.Errorf("%s: more errors follow these %d", filename, maxProblems))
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
