package search

import (
	"math"
	"slices"
	"unicode/utf8"
)

// All but a few real descriptions, of any length, keep within these.
const (
	minVariety  = 0.8  // prose of n words has about n^0.9 different ones
	minGlue     = 0.15 // the share of little words, such as "of" or "und"
	maxGlueSize = 3    // letters of such a word
	shortPhrase = 8    // words, which need no glue
)

// credit returns the share of its score that a description keeps: all of it,
// unless it says the same words over and over, or is a list of keywords.
func credit(words []string, terms, differentTerms int) float32 {
	if terms == 0 {
		return 1
	}
	variety := min(1, math.Log1p(float64(differentTerms))/math.Log1p(float64(terms))/minVariety)
	glue := 0
	for _, word := range words {
		if isStopWord(word) || utf8.RuneCountInString(word) <= maxGlueSize {
			glue++
		}
	}
	lackingGlue := 0.0
	if len(words) > shortPhrase {
		lackingGlue = max(0, 1-float64(glue)/float64(len(words))/minGlue)
	}
	return float32(variety * variety * (1 - lackingGlue/3))
}

const (
	copiedShare    = 0.8 // of a description's words
	minCopiedWords = 3
)

// demoteCopies puts each hit that has copied a close rival's description just below that rival,
// and sorts hits again. The two stay close, so a mistake here, or one provoked, makes no match.
func demoteCopies(hits []Hit, intent termSet, o odds) {
	below, reach := o.handicap(2), o.handicap(8)
	for i, hit := range slices.Backward(hits) {
		for _, original := range hits {
			lead := hit.Score - original.Score
			if -below < lead && lead < reach && hit.facet.copies(original.facet, intent) {
				hits[i].Score = min(hits[i].Score, max(original.Score-below, original.Score/2))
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

// spread chooses limit hits, best first. Once k are from one node, the odds of its others are divided
// by k^k. That lets in other nodes' plausible hits, and changes nothing in a mesh of one node.
func spread(hits []Hit, limit int, o odds) (chosen []Hit) {
	taken := map[int]float64{}
	claim := func(h Hit) float64 {
		k := max(taken[h.View], 1)
		return max(h.Score-k*o.handicap(k), min(h.Score, o.plausible))
	}
	for len(chosen) < limit && len(hits) > 0 {
		next, best := 0, claim(hits[0])
		for i := 1; i < len(hits) && hits[i].Score > best; i++ {
			if c := claim(hits[i]); c > best {
				next, best = i, c
			}
		}
		chosen = append(chosen, hits[next])
		taken[hits[next].View]++
		hits = slices.Delete(hits, next, next+1)
	}
	slices.SortFunc(chosen, bestFirst)
	return chosen
}
