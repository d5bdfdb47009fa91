package search

import (
	"math"
	"slices"
)

// minVariety is below that of all but a few real descriptions, of any length.
const minVariety = 0.8

// creditForVariety returns the share of its score that a description keeps, which is all of it unless
// it says the same words over and over. Prose of n words has about n^0.9 different ones.
func creditForVariety(different, words int) float32 {
	if words == 0 {
		return 1
	}
	variety := math.Log1p(float64(different)) / math.Log1p(float64(words))
	return float32(min(1, variety*variety/(minVariety*minVariety)))
}

const (
	copiedShare    = 0.8 // of a description's words
	minCopiedWords = 3
)

// demoteCopies puts each hit that has copied a close rival's description just below that rival,
// and sorts hits again. The two stay close, so a mistake here, or one provoked, makes no match.
func demoteCopies(hits []Hit, intent termSet, o odds) {
	for i := len(hits) - 1; i >= 0; i-- {
		score := hits[i].Score
		for _, original := range hits {
			lead := score - original.Score
			if -o.handicap(2) < lead && lead < o.handicap(8) && hits[i].facet.copies(original.facet, intent) {
				hits[i].Score = min(hits[i].Score, max(original.Score-o.handicap(2), original.Score/2))
			}
		}
	}
	slices.SortFunc(hits, bestFirst)
}

// copies reports whether f holds a description that suits the original's name and not its own,
// while its own name adds nothing that the intent asks for.
func (f *facet) copies(original *facet, intent termSet) bool {
	return f.nameFit <= 0.5 && f.nameFit < original.nameFit &&
		len(original.prose) >= minCopiedWords && f.terms.holds(copiedShare, original.prose) &&
		!slices.ContainsFunc(f.name, func(t term) bool { return intent.has(t) && !original.terms.has(t) })
}

// spread chooses limit hits, best first. Each one taken from a node halves the odds of that node's
// others, which lets other nodes in where they come close, and changes nothing in a mesh of one.
func spread(hits []Hit, limit int, o odds) (chosen []Hit) {
	handicaps := map[int]float64{}
	for len(chosen) < limit && len(hits) > 0 {
		next := 0
		for i, h := range hits {
			if h.Score-handicaps[h.View] > hits[next].Score-handicaps[hits[next].View] {
				next = i
			}
		}
		chosen = append(chosen, hits[next])
		handicaps[hits[next].View] += o.handicap(2)
		hits = slices.Delete(hits, next, next+1)
	}
	slices.SortFunc(chosen, bestFirst)
	return chosen
}
