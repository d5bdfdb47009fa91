package search

import (
	"slices"
	"strings"

	"irca/gateway/search/vector"
)

// How much is read. The rest is ignored.
const (
	maxFieldSize    = 4096 // bytes of each field of a Card, for its words
	maxIntentSize   = 1024 // bytes
	maxEmbeddedSize = 768  // bytes of each field, for its vector: about what a small model reads
	maxFacets       = 256  // cards of one capability
	maxExamples     = 64   // of the operator's, for their vectors
)

// nameWeight is how many times a word counts in a name.
const nameWeight = 2

// A Card is what a server says of a tool, or an agent of itself or of one skill.
type Card struct {
	Name, Title, Description string
	Parameters               []string // their names
	Details                  []string // the parameters' descriptions and sample values
	Tags                     []string
	Examples                 []string // intents that should find it
}

// A Document is a capability, found by whichever of its cards fits best. It never changes.
type Document struct {
	facets   []facet
	passages []Passage // one for each facet, then one for each of the operator's examples
}

// A Passage is a text to embed.
type Passage struct {
	Text string
	Key  vector.Key
}

// A facet is a tokenised Card.
type facet struct {
	terms       termSet
	counts      []uint8 // of each term
	length      int     // the sum of counts
	name, prose termSet // of its name, and of its description
	nameFit     float32 // the share of its name that its description has
	credit      float32 // the share of its score that it keeps
}

// NewDocument tokenises at least one card, and the operator's examples for the first.
//
// All that a server says on a card shares one vector, so that whatever it adds
// dilutes the rest. Only the operator's examples get vectors of their own.
func NewDocument(cards []Card, examples []string) *Document {
	d := new(Document)
	embed := func(text string) { d.passages = append(d.passages, Passage{text, vector.KeyOf(text)}) }
	for i, card := range cards[:min(len(cards), maxFacets)] {
		embed(card.passage())
		if i == 0 {
			card.Examples = slices.Concat(examples, card.Examples)
		}
		d.facets = append(d.facets, newFacet(card))
	}
	for _, example := range examples[:min(len(examples), maxExamples)] {
		if text := withoutNumbers(cut(example, maxEmbeddedSize)); text != "" {
			embed(text)
		}
	}
	return d
}

func newFacet(card Card) facet {
	// A number in a parameter or an example is a sample value, not a subject.
	subjects := func(texts ...string) []term {
		return slices.DeleteFunc(tokenise(maxFieldSize, texts...), term.isNumber)
	}
	described := words(cut(card.Description, maxFieldSize))
	name, prose := tokenise(maxFieldSize, card.Name), appendTerms(nil, described)
	all := slices.Concat(
		slices.Repeat(name, nameWeight), prose, subjects(card.Parameters...), subjects(card.Details...),
		setOf(subjects(card.Title)), setOf(subjects(card.Tags...)), setOf(subjects(card.Examples...)),
	)
	slices.Sort(all)
	f := facet{terms: setOf(all), length: len(all), name: setOf(name), prose: setOf(prose)}
	f.nameFit, f.credit = f.name.shareIn(f.prose), credit(described, len(prose), len(f.prose))
	f.counts = make([]uint8, len(f.terms))
	i := 0
	for _, t := range all {
		if t != f.terms[i] {
			i++
		}
		f.counts[i] = min(f.counts[i], 254) + 1
	}
	return f
}

// passage leaves out the details, with which a vector finds its tool no more often and takes longer.
func (c Card) passage() string {
	name := spaced(c.Name)
	if c.Title != "" && !strings.EqualFold(c.Title, name) {
		name += ", " + c.Title
	}
	parameters := make([]string, len(c.Parameters))
	for i, parameter := range c.Parameters {
		parameters[i] = spaced(cut(parameter, maxEmbeddedSize))
	}
	fields := []string{name + ":", c.Description, strings.Join(parameters, ", "), strings.Join(c.Tags, ", "), withoutNumbers(strings.Join(c.Examples, ". "))}
	for i, field := range fields {
		fields[i] = cut(field, maxEmbeddedSize)
	}
	return strings.Join(strings.Fields(strings.Join(fields, " ")), " ")
}

// Gist returns the part of an intent that is read.
func Gist(intent string) string { return cut(intent, maxIntentSize) }

func cut(text string, size int) string { return strings.ToValidUTF8(text[:min(len(text), size)], "") }

// A termSet is sorted, and holds each term once.
type termSet []term

func setOf(terms []term) termSet {
	set := slices.Clone(terms)
	slices.Sort(set)
	return slices.Clone(slices.Compact(set))
}

func (s termSet) has(t term) bool {
	_, found := slices.BinarySearch(s, t)
	return found
}

// holds reports whether s has at least that share of other's terms.
func (s termSet) holds(share float32, other termSet) bool {
	spare := int((1-share)*float32(len(other)) + 1e-3)
	for _, t := range other {
		if !s.has(t) {
			if spare--; spare < 0 {
				return false
			}
		}
	}
	return true
}

// shareIn returns the share of s's terms that other has.
func (s termSet) shareIn(other termSet) float32 {
	shared := 0
	for _, t := range s {
		if other.has(t) {
			shared++
		}
	}
	return float32(shared) / float32(max(len(s), 1))
}
