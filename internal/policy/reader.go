package policy

import (
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Limits on what aliases and merge keys can make of a small file.
const (
	maxExpandedSize = 4 * maxFileSize
	valueOverhead   = 8 // bytes that each value counts for, beyond its text
	maxMergeDepth   = 16
)

// maxAdvisedLine keeps a policy that is all on one line from being searched for
// a comment once for each empty value.
const maxAdvisedLine = 1024

// A reader takes mappings, lists and text out of a YAML tree. Where the tree has
// another shape it notes a problem and returns nothing, so reading goes on.
type reader struct {
	problems
	lines    []string
	expanded int

	expressions map[string]*mentions
	bareTags    map[[2]int]bool // by line and column
}

// A place is where an entry and each of its keys are in the file.
type place struct {
	line int
	keys []field // without their values
}

func placeOf(entry field, fields []field) place {
	p := place{entry.line, make([]field, len(fields))}
	for i, f := range fields {
		p.keys[i] = field{key: f.key, line: f.line}
	}
	return p
}

// lineOf returns 0 for a key that the entry lacks.
func (p place) lineOf(key string) int {
	if i := index(p.keys, key); i >= 0 {
		return p.keys[i].line
	}
	return 0
}

// A field is a key and its value.
type field struct {
	key   string
	line  int
	value *yaml.Node
}

// line returns the text of a line, counted from 1.
func (r *reader) line(n int) string {
	if n < 1 || n > len(r.lines) {
		return ""
	}
	return r.lines[n-1]
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// resolve follows an alias. Every value passes through here, which bounds the work.
func (r *reader) resolve(n *yaml.Node) (*yaml.Node, bool) {
	if r.expanded > maxExpandedSize {
		return nil, false
	}
	line := n.Line
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if r.expanded += valueOverhead + len(n.Value); r.expanded > maxExpandedSize {
		r.addf(line, codeLimit, "aliases expand the policy past %d MiB; use a glob for what many nodes share", maxExpandedSize>>20)
		return nil, false
	}
	if n.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!seq", "!!map", "!!merge"}, n.Tag) {
		r.addf(n.Line, codeSyntax, "the YAML tag %.80q is not supported; write the value itself, in quotes if it begins with !", n.Tag)
		return nil, false
	}
	return n, true
}

// mapping returns the fields of f's value. Null is a mapping with none.
func (r *reader) mapping(f field) []field { return r.merged(f, 0) }

// known is mapping, without the keys that are not among the given ones.
func (r *reader) known(f field, keys []string) []field { return r.only(r.mapping(f), keys) }

func (r *reader) only(fields []field, keys []string) []field {
	return slices.DeleteFunc(fields, func(f field) bool {
		unknown := !slices.Contains(keys, f.key)
		if unknown {
			r.addf(f.line, codeKey, "unknown key %.80q; %s", f.key, suggest(f.key, keys))
		}
		return unknown
	})
}

func (r *reader) merged(f field, depth int) []field {
	n, ok := r.resolve(f.value)
	switch {
	case !ok || isNull(n):
		return nil
	case n.Kind != yaml.MappingNode:
		r.addf(n.Line, codeShape, `%.80s: expected "key: value" pairs, found %s; put each key on its own line, or write {key: value}`, f.key, describe(n))
		return nil
	case depth > maxMergeDepth:
		r.addf(f.line, codeLimit, "merge keys form a cycle or nest more than %d deep; write the keys out", maxMergeDepth)
		return nil
	}
	var fields []field
	var bases []*yaml.Node
	seen := make(map[string]int)
	for pair := range slices.Chunk(n.Content, 2) {
		line, value := pair[0].Line, pair[1]
		key, ok := r.resolve(pair[0])
		if !ok {
			continue
		}
		switch {
		case key.Kind != yaml.ScalarNode:
			r.addf(line, codeShape, "a key must be text, found %s; write one name or glob", describe(key))
		case seen[key.Value] != 0:
			r.addf(line, codeDuplicate, "duplicate key %.80q; join it with the one on line %d", key.Value, seen[key.Value])
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			bases = append(bases, value.Content...)
		case key.Tag == "!!merge":
			bases = append(bases, value)
		default:
			fields = append(fields, field{key.Value, line, value})
		}
		seen[key.Value] = line
	}
	// A mapping's own keys override merged ones, and an earlier base a later one.
	for _, base := range bases {
		for _, inherited := range r.merged(field{"<<", base.Line, base}, depth+1) {
			if seen[inherited.key] == 0 {
				seen[inherited.key] = inherited.line
				fields = append(fields, inherited)
			}
		}
	}
	return fields
}

// text returns f's value as written, so 007 and no stay what they look like.
func (r *reader) text(f field, spell spelling) string {
	n, ok := r.resolve(f.value)
	switch {
	case !ok:
	case n.Kind != yaml.ScalarNode:
		r.addf(n.Line, codeShape, "%s: expected text, found %s; write one value, in quotes if it has brackets or a colon", f.key, describe(n))
	case isNull(n):
		if !r.commentedOut(f) {
			r.addf(f.line, codeMissing, "%s: a value is missing; write one, or remove the key", f.key)
		}
	default:
		s, err := spell(strings.TrimSpace(n.Value))
		if err != nil {
			r.addf(n.Line, codeValue, "%s: %v", f.key, err)
		}
		return s
	}
	return ""
}

// set returns f's list, sorted and without repeats. A single value is a list of
// one. If the list is empty, and ifEmpty is not, that is the problem to report.
func (r *reader) set(f field, spell spelling, limit int, ifEmpty string) []string {
	n, ok := r.resolve(f.value)
	if !ok {
		return nil
	}
	items := n.Content
	if n.Kind != yaml.SequenceNode && !isNull(n) {
		items = []*yaml.Node{n}
	}
	if len(items) > limit {
		r.addf(f.line, codeLimit, "%s: the list has %d entries, and the limit is %d; shorten it", f.key, len(items), limit)
		return nil
	}
	if len(items) == 0 && !r.commentedOut(f) && ifEmpty != "" {
		r.addf(f.line, codeMissing, "%s: %s", f.key, ifEmpty)
	}
	var set []string
	for _, item := range items {
		set = append(set, r.text(field{f.key, item.Line, item}, spell))
	}
	return toSet(set)
}

// commentedOut reports, as a problem too, whether a # is why f is empty.
func (r *reader) commentedOut(f field) bool {
	text := r.line(f.line)
	found := len(text) <= maxAdvisedLine && hashedName.MatchString(text)
	if found {
		r.addf(f.line, codeMissing, "%s: the value is empty; %s", f.key, hashAdvice)
	}
	return found
}

// lostNegation reports whether a value begins with "! ", which YAML takes for a tag that says nothing.
func (r *reader) lostNegation(n *yaml.Node) bool {
	if r.bareTags == nil {
		r.bareTags = map[[2]int]bool{}
		for i, text := range r.lines {
			if !strings.Contains(text, "!") {
				continue
			}
			column, counted := 1, 0
			for _, at := range bareTag.FindAllStringIndex(text, -1) {
				column, counted = column+utf8.RuneCountInString(text[counted:at[0]]), at[0]
				r.bareTags[[2]int{i + 1, column}] = true
			}
		}
	}
	return r.bareTags[[2]int{n.Line, n.Column}]
}

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.SequenceNode:
		return "a list"
	case yaml.MappingNode:
		return `"key: value" pairs`
	}
	return "text"
}
