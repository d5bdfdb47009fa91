package search

import (
	"cmp"
	"slices"

	"irca/gateway/search/vector"
)

const (
	alikeCosine = 0.87
	alikeWords  = 0.85 // the share of each one's words that the other has

	// Up to so many documents, every pair is compared. Comparing words takes longer.
	allPairsOfVectors, allPairsOfWords = 3000, 600
)

// A Place is a document among some shelves.
type Place struct{ Shelf, Index int }

// A Pair is two documents that are too alike for a search to tell apart.
type Pair struct {
	A, B       Place
	Similarity float64
}

// Alike returns the limit most alike of the pairs for which rivals is true, by their first cards.
// Without a space it compares words. Among more documents than can all be compared,
// each is compared with those whose names are nearest in the alphabet.
func Alike(shelves []*Shelf, space *Space, rivals func(a, b Place) bool, limit int) (pairs []Pair) {
	type entry struct {
		Place
		doc    *Document
		vector vector.Vector
	}
	var all []entry
	for i, shelf := range shelves {
		for j, d := range shelf.docs {
			e := entry{Place: Place{i, j}, doc: d}
			if space != nil {
				e.vector = space.Table.Get(d.passages[0].Key)
			}
			all = append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b entry) int { return cmp.Compare(a.doc.passages[0].Text, b.doc.passages[0].Text) })
	reach := allPairsOfVectors
	if space == nil {
		reach = allPairsOfWords
	}
	if len(all) > reach {
		reach = max(1, reach*reach/2/len(all))
	}
	for i, a := range all {
		for _, b := range all[i+1 : min(len(all), i+1+reach)] {
			var similarity float32
			if !a.vector.Missing() && !b.vector.Missing() {
				if similarity = space.similarity(a.vector, b.vector); similarity < alikeCosine {
					continue
				}
			} else if x, y := a.doc.facets[0].terms, b.doc.facets[0].terms; len(x) > 0 && x.holds(alikeWords, y) && y.holds(alikeWords, x) {
				similarity = min(x.shareIn(y), y.shareIn(x))
			} else {
				continue
			}
			pair := Pair{a.Place, b.Place, float64(min(similarity, 1))}
			at := len(pairs)
			for at > 0 && pairs[at-1].Similarity < pair.Similarity {
				at--
			}
			if at < limit && rivals(pair.A, pair.B) {
				pairs = slices.Insert(pairs[:min(len(pairs), limit-1)], at, pair)
			}
		}
	}
	return pairs
}
