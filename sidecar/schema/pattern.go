package schema

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A matcher runs a pattern over ASCII text at one lookup a byte, which is ten
// to fifty times as fast as package regexp. It leaves all else to that package.
type matcher struct {
	re     *regexp.Regexp
	states func() []state // nil if there would be too many
}

// Limits on the work of finding a pattern's states.
const (
	maxStates       = 255
	maxInstructions = 1000
	maxSteps        = 1500 // instructions tried on each character, over all states
)

// A state stands for all the places in a pattern that the text so far can have led to.
type state struct {
	next         [utf8.RuneSelf]uint8
	matchesAtEnd bool
}

// newMatcher returns nil if the pattern is absent or foreign, and so matches everything.
func newMatcher(pattern jsonschema.Regexp) *matcher {
	re, ok := pattern.(*regexp.Regexp)
	if !ok {
		return nil
	}
	return &matcher{re, sync.OnceValue(func() []state { return statesOf(re.String()) })}
}

func (m *matcher) matches(text []byte) bool {
	states, at := m.states(), uint8(0)
	if states == nil {
		return m.re.Match(text)
	}
	for _, c := range text {
		if c >= utf8.RuneSelf {
			return m.re.Match(text)
		}
		at = states[at].next[c]
	}
	return states[at].matchesAtEnd
}

// statesOf is the subset construction. The first state is that of the empty text.
func statesOf(pattern string) []state {
	tree, _ := syntax.Parse(pattern, syntax.Perl) // package regexp has done both before
	prog, _ := syntax.Compile(tree.Simplify())
	if len(prog.Inst) > maxInstructions || slices.ContainsFunc(prog.Inst, looksAround) {
		return nil
	}
	var states []state
	steps := 0
	places := [][]rune{{rune(prog.Start)}} // instructions, as runes so that they make a key
	numbers := map[string]uint8{}
	for context := syntax.EmptyBeginText; len(states) < len(places); context = 0 {
		from := places[len(states)]
		_, matchedAtEnd := follow(prog, from, context|syntax.EmptyEndText)
		s := state{matchesAtEnd: matchedAtEnd != nil}
		readers, matched := follow(prog, from, context)
		if steps += len(readers) + 1; steps > maxSteps {
			return nil
		}
		for c := range rune(utf8.RuneSelf) {
			to := []rune{rune(prog.Start)} // a match may start anywhere
			if matched != nil {
				to = matched
			}
			for _, inst := range readers {
				if inst.MatchRune(c) {
					to = append(to, rune(inst.Out))
				}
			}
			slices.Sort(to)
			to = slices.Compact(to)
			if _, known := numbers[string(to)]; !known {
				if len(places) == maxStates {
					return nil
				}
				numbers[string(to)], places = uint8(len(places)), append(places, to)
			}
			s.next[c] = numbers[string(to)]
		}
		states = append(states, s)
	}
	return states
}

// looksAround reports whether inst asserts more than the start or the end of the text.
func looksAround(inst syntax.Inst) bool {
	return inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0
}

// follow returns the instructions that could read the next character, or else the one that has matched.
func follow(prog *syntax.Prog, from []rune, context syntax.EmptyOp) (readers []*syntax.Inst, matched []rune) {
	seen := make([]bool, len(prog.Inst))
	for stack := slices.Clone(from); len(stack) > 0; {
		at := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; seen[at] {
			continue
		}
		seen[at] = true
		switch inst := &prog.Inst[at]; inst.Op {
		case syntax.InstMatch:
			return nil, []rune{at}
		case syntax.InstAlt, syntax.InstAltMatch:
			stack = append(stack, rune(inst.Out), rune(inst.Arg))
		case syntax.InstCapture, syntax.InstNop:
			stack = append(stack, rune(inst.Out))
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				stack = append(stack, rune(inst.Out))
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			readers = append(readers, inst)
		}
	}
	return readers, nil
}
