package search

import (
	"math"
	"slices"
)

// The verdicts.
const (
	Match     = "match"     // the first hit is very probably the right one
	Ambiguous = "ambiguous" // some hits may fit; read them and choose
	None      = "none"      // probably nothing fits
)

// DefaultBar is the confidence that a match needs.
const DefaultBar = 0.85

// The verdict is none if the best hit is unlikely to be right, unless that is only because others fit as well.
const noneBelow, surelyFits = 0.25, 0.9

// odds turn scores into probabilities. A hit is the right one if it fits the intent at all,
// which is logistic in its score, and is the best of those that do, which is a softmax.
// The numbers are rounded from a fit that docs/discovery.md describes.
type odds struct {
	contrast  float64 // of the softmax
	steepness float64 // of the logistic
	midpoint  float64 // the score at which a hit fits half of the time
	brevity   float64 // raises the midpoint for a short intent, of which the best hit lacks a word
	plausible float64 // the score below which a hit displaces no better one
}

var (
	fusedOdds   = odds{contrast: 13.5, steepness: 13, midpoint: 0.2, plausible: 0.3}
	lexicalOdds = odds{contrast: 6.5, steepness: 5.1, midpoint: -0.12, brevity: 1.4}
)

// judge sets the confidences of hits, which are sorted, and returns the verdict.
func (o odds) judge(hits []Hit, intent termSet, bar float64) string {
	midpoint := o.midpoint
	// Numbers in an intent are mostly arguments.
	if words := slices.DeleteFunc(slices.Clone(intent), term.isNumber); !hits[0].facet.terms.holds(1, words) {
		midpoint += o.brevity / math.Sqrt(float64(len(words)))
	}
	fits := func(h Hit) float64 { return 1 / (1 + math.Exp(o.steepness*(midpoint-h.Score))) }
	weight := func(h Hit) float64 { return math.Exp(o.contrast * (h.Score - hits[0].Score)) }
	var total float64
	for _, h := range hits {
		total += weight(h)
	}
	for i, h := range hits {
		hits[i].Confidence = fits(h) * weight(h) / total
	}
	switch {
	case hits[0].Confidence >= bar:
		return Match
	case hits[0].Confidence < noneBelow && fits(hits[0]) < surelyFits:
		return None
	}
	return Ambiguous
}

// handicap returns the loss of score that divides a hit's odds against the others by factor.
func (o odds) handicap(factor float64) float64 { return math.Log(factor) / o.contrast }
