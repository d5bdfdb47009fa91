package search

import "slices"

// How much text is read, in bytes. The rest of a longer text is ignored.
const (
	maxFieldSize  = 4096 // of each field of a Card
	maxIntentSize = 1024
)

// nameWeight is how many times a word counts in a name.
const nameWeight = 2

// A Card is the text by which a capability is found.
type Card struct {
	Name, Description string
	Parameters        []string // the names and descriptions of its arguments
	Examples          []string // intents that should find it
}

// A Document is a tokenised Card. It never changes, so searches can share it.
type Document struct {
	terms  []term   // sorted
	counts []uint16 // of each term
	length int      // the sum of counts
}

// NewDocument tokenises card.
func NewDocument(card Card) *Document {
	// A number in a parameter or an example is a sample value, not a subject.
	parameters := slices.DeleteFunc(tokenise(maxFieldSize, card.Parameters...), term.isNumber)
	examples := slices.DeleteFunc(tokenise(maxFieldSize, card.Examples...), term.isNumber)
	all := slices.Concat(
		slices.Repeat(tokenise(maxFieldSize, card.Name), nameWeight),
		tokenise(maxFieldSize, card.Description),
		parameters,
		examples,
	)
	slices.Sort(all)
	d := &Document{terms: slices.Clone(slices.Compact(slices.Clone(all))), length: len(all)}
	d.counts = make([]uint16, len(d.terms))
	for _, t := range all {
		i, _ := slices.BinarySearch(d.terms, t)
		d.counts[i]++
	}
	return d
}

// hasAllWords reports whether d lacks nothing of query but numbers, which in an
// intent are mostly arguments.
func (d *Document) hasAllWords(query []term) bool {
	return !slices.ContainsFunc(query, func(t term) bool { return !t.isNumber() && !slices.Contains(d.terms, t) })
}

// queryTerms returns the distinct terms of intent, sorted.
func queryTerms(intent string) []term {
	terms := tokenise(maxIntentSize, intent)
	slices.Sort(terms)
	return slices.Compact(terms)
}
