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
const noneBelow, surelyFits = 0.2, 0.9

// odds turn scores into probabilities. A hit is the right one if the best hit fits the intent,
// which is logistic in the evidence, and if it is the best after all, which is a softmax.
// The numbers are rounded from a fit that docs/discovery.md describes.
type odds struct {
	contrast  float64 // of the softmax
	bias      float64 // of the logistic
	weights   evidence
	plausible float64 // the score below which a hit displaces no better one
}

var (
	fusedOdds = odds{
		contrast: 15.5, bias: -0.95, plausible: 0.3,
		weights: evidence{cosine: 10.8, meanCosine: -6.3, shared: 0.8, partial: -5.8, otherLead: -2, otherVerb: -3.4},
	}
	lexicalOdds = odds{
		contrast: 8.5, bias: -0.5,
		weights: evidence{score: 1.4, shared: 1.3, partial: -3.8, otherLead: -1.8, otherVerb: -2.2},
	}
)

// evidence tells the right tool from one that is only the nearest.
// What a tool lacks counts for more the shorter the intent, since a long one has words to spare.
type evidence struct {
	score, cosine float64
	meanCosine    float64 // of all that the caller sees: what the subject alone earns
	shared        float64 // grows with the words of the intent that the tool has
	partial       float64 // it has some, which lift its cosine, and lacks others
	otherLead     float64 // it lacks the first, which mostly says what to do or what to read
	otherVerb     float64 // the intent starts with a common verb, and it has none like it
}

func (e evidence) dot(w evidence) float64 {
	return e.score*w.score + e.cosine*w.cosine + e.meanCosine*w.meanCosine +
		e.shared*w.shared + e.partial*w.partial + e.otherLead*w.otherLead + e.otherVerb*w.otherVerb
}

// evidenceFor compares a hit with the terms of an intent, in their order.
func evidenceFor(h Hit, intent []term, meanCosine float64) evidence {
	e := evidence{score: h.Score, cosine: float64(h.cosine * h.facet.credit), meanCosine: meanCosine}
	// Numbers in an intent are mostly arguments.
	if intent = slices.DeleteFunc(slices.Clone(intent), func(t term) bool { return t.isNumber() || vagueNouns.has(t) }); len(intent) == 0 {
		return e
	}
	has, words := h.facet.terms.has, setOf(intent)
	lacks := func(t term) bool { return !has(t) && !slices.ContainsFunc(synonyms(t), has) }
	length := float64(len(words))
	e.shared = math.Log1p(length * float64(words.shareIn(h.facet.terms)))
	if synonyms(intent[0]) != nil && lacks(intent[0]) {
		e.otherVerb = 1 / math.Sqrt(length)
	}
	// Many a tool that reads does not say so.
	telling := slices.DeleteFunc(intent, verbsOfReading.has)
	if e.shared > 0 && slices.ContainsFunc(telling, lacks) {
		e.partial = 1 / length
	}
	if len(telling) > 0 && lacks(telling[0]) {
		e.otherLead = 1 / math.Sqrt(length)
	}
	return e
}

// judge sets the confidences of hits, which are sorted, and returns the verdict.
func (o odds) judge(hits []Hit, forFirst evidence, bar float64) string {
	fits := 1 / (1 + math.Exp(-o.bias-forFirst.dot(o.weights)))
	weight := func(h Hit) float64 { return math.Exp(o.contrast * (h.Score - hits[0].Score)) }
	var total float64
	for _, h := range hits {
		total += weight(h)
	}
	for i, h := range hits {
		hits[i].Confidence = fits * weight(h) / total
	}
	switch {
	case hits[0].Confidence >= bar:
		return Match
	case hits[0].Confidence < noneBelow && fits < surelyFits:
		return None
	}
	return Ambiguous
}

// handicap returns the loss of score that divides a hit's odds against the others by factor.
func (o odds) handicap(factor float64) float64 { return math.Log(factor) / o.contrast }
