package search

import "slices"

// How much text is read, in bytes. The rest of a longer text is ignored.
const (
	maxFieldSize  = 4096 // of each field of a Card
	maxIntentSize = 1024
)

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
	all := slices.Concat(
		tokenise(maxFieldSize, card.Name),
		tokenise(maxFieldSize, card.Description),
		tokenise(maxFieldSize, card.Parameters...),
		tokenise(maxFieldSize, card.Examples...),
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

// queryTerms returns the distinct terms of intent, sorted.
func queryTerms(intent string) []term {
	terms := tokenise(maxIntentSize, intent)
	slices.Sort(terms)
	return slices.Compact(terms)
}
