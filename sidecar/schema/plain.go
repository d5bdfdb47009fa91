package schema

import (
	"math/big"
	"unicode/utf8"

	"irca/internal/strictjson"
)

// Most schemas use a handful of keywords. This file checks arguments against
// those in one pass and in place, where the validator would first copy them
// into maps. The validator still says what is wrong, and tests hold the two
// to one verdict.

type verdict uint8

const (
	undecided verdict = iota
	valid
	invalid
)

// check also reports whether the walker still has to look for lookalike keys in valid arguments.
func (p *plan) check(arguments strictjson.Value, steps int) (_ verdict, mayHaveLookalike bool) {
	if p == nil {
		return undecided, true
	}
	c := checker{plan: p, steps: steps}
	switch fits := c.fits(p.root, arguments); {
	case c.steps < 0:
		return undecided, true
	case fits:
		return valid, c.suspicious
	}
	return invalid, true
}

type checker struct {
	*plan
	steps      int  // that are left; no verdict counts once they are below zero
	suspicious bool // a key differs only by case from a property somewhere in the schema
}

// fits gives the validator's verdict. If that is true, it has seen every key in v.
func (c *checker) fits(n *node, v strictjson.Value) bool {
	kind := v.Kind()
	start, end := v.Span()
	if c.steps -= 1 + (end-start)/bytesPerStep; c.steps < 0 || n.kinds&(1<<kind) == 0 {
		return false
	}
	for i := range n.values {
		if !c.contains(&n.values[i], v) {
			return false
		}
	}
	if n.combines && !c.combinationFits(n, v) {
		return false
	}
	seen := n.allOf != nil || n.anyOf != nil || n.oneOf != nil
	switch kind {
	case strictjson.Object:
		return seen && !n.ofObjects || c.objectFits(n, v)
	case strictjson.Array:
		return seen && !n.ofArrays || c.arrayFits(n, v)
	case strictjson.String:
		return n.MinLength == nil && n.MaxLength == nil && n.pattern == nil || stringFits(n, v.Bytes())
	case strictjson.Number:
		return numberFits(n, v.Raw())
	}
	return true
}

func (c *checker) contains(set *valueSet, v strictjson.Value) bool {
	if v.Kind() == strictjson.String {
		return set.texts[string(v.Bytes())]
	}
	if isContainer(v.Kind()) {
		if !set.hasContainers {
			return false
		}
		c.steps -= len(v.Raw())
	}
	return set.others[string(v.AppendCanonical(make([]byte, 0, 32)))]
}

func (c *checker) combinationFits(n *node, v strictjson.Value) bool {
	for _, sub := range n.allOf {
		if !c.fits(sub, v) {
			return false
		}
	}
	return (n.anyOf == nil || c.count(n.anyOf, v, 1) == 1) && (n.oneOf == nil || c.count(n.oneOf, v, 2) == 1) && (n.not == nil || !c.fits(n.not, v))
}

// count returns how many of the nodes v fits, up to most.
func (c *checker) count(nodes []*node, v strictjson.Value, most int) (count int) {
	for i := 0; i < len(nodes) && count < most; i++ {
		if c.fits(nodes[i], v) {
			count++
		}
	}
	return count
}

func (c *checker) objectFits(n *node, v strictjson.Value) bool {
	length, required := 0, 0
	for key, member := range v.Entries() {
		name, sub := key.Bytes(), n.additional
		p := n.property(name)
		if p != nil {
			if sub = p.node; p.required {
				required++
			}
		} else if sub == nil {
			sub = anything
		}
		if p == nil || !p.declared {
			c.noteUndeclared(name)
		}
		if length++; n.names != nil && !c.fits(n.names, key) || !c.fits(sub, member) {
			return false
		}
	}
	return required == n.required && within(length, n.MinProperties, n.MaxProperties) // no name comes twice
}

func (n *node) property(name []byte) *property {
	if n.byName != nil {
		return n.byName[string(name)]
	}
	for i := range n.properties {
		if n.properties[i].name == string(name) {
			return &n.properties[i]
		}
	}
	return nil
}

func (c *checker) noteUndeclared(name []byte) {
	for _, spelling := range c.spellings[string(appendFolded(make([]byte, 0, 64), name))] {
		c.suspicious = c.suspicious || spelling != string(name)
	}
}

func (c *checker) arrayFits(n *node, v strictjson.Value) bool {
	length := 0
	for element := range v.Elements() {
		sub := n.rest
		if length < len(n.prefix) {
			sub = n.prefix[length]
		} else if sub == nil {
			sub = anything
		}
		if length++; !c.fits(sub, element) {
			return false
		}
	}
	return within(length, n.MinItems, n.MaxItems) && (!n.UniqueItems || c.areUnique(v, length))
}

func (c *checker) areUnique(array strictjson.Value, length int) bool {
	c.steps -= len(array.Raw())
	seen := make(map[string]struct{}, length)
	var canonical []byte
	for element := range array.Elements() {
		canonical = element.AppendCanonical(canonical[:0])
		seen[string(canonical)] = struct{}{}
	}
	return len(seen) == length
}

func stringFits(n *node, text []byte) bool {
	// A character has one to four bytes, which mostly settles its length without counting.
	fitsAnyway := within(len(text), nil, n.MaxLength) && within((len(text)+3)/4, n.MinLength, nil)
	return (fitsAnyway || within(utf8.RuneCount(text), n.MinLength, n.MaxLength)) && (n.pattern == nil || n.pattern.matches(text))
}

func numberFits(n *node, literal []byte) bool {
	if !n.integers && n.bounds == nil && n.MultipleOf == nil {
		return true
	}
	x := readNumber(literal)
	if n.integers && !x.isInteger() {
		return false
	}
	for i := range n.bounds {
		if !n.bounds[i].admits(x) {
			return false
		}
	}
	return n.MultipleOf == nil || new(big.Rat).Quo(x.exact(), n.MultipleOf).IsInt()
}

func within(n int, least, most *int) bool {
	return (least == nil || n >= *least) && (most == nil || n <= *most)
}
