// Package search ranks capabilities against an intent, by their words and their meaning.
//
// Each query takes its statistics from the views that it is given, so a capability that the
// caller may not see changes no score, rank, confidence or verdict. No query leaves a trace.
package search

import (
	"cmp"
	"slices"

	"irca/gateway/search/vector"
)

// How many candidates are weighed against each other, whatever the limit.
const (
	maxCandidates = 50 // the best of all
	maxLeaders    = 10 // and the best of so many nodes, which no other node can push out
)

// A Query is a search.
type Query struct {
	Intent  string
	Meaning *Meaning // nil to compare words alone
	Limit   int
	Bar     float64 // the confidence that a match needs; zero for DefaultBar
}

// A Space is what one model has embedded.
type Space struct {
	Table *vector.Table
	// Gain and Offset put the model's cosines on the scale for which confidences were fitted.
	Gain, Offset float32
}

func (s Space) similarity(a, b vector.Vector) float32 { return s.Gain*a.Cosine(b) + s.Offset }

// A Meaning is an embedded intent.
type Meaning struct {
	Space
	Vector vector.Vector
}

// A Result is the best hits, best first, and how far to trust the first.
type Result struct {
	Hits    []Hit
	Verdict string
	Pending int // how many visible cards had no vector yet
}

// A Hit is a document that may fit.
type Hit struct {
	View, Index int // in the views given to Rank, and in that view's shelf
	Score       float64
	Confidence  float64 // the probability that it is the right one

	facet  *facet
	cosine float32
}

func bestFirst(a, b Hit) int {
	return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.View, b.View), cmp.Compare(a.Index, b.Index))
}

// Rank searches one view of each node. Equal scores keep the order of views and documents.
// The verdict and the confidences do not depend on the limit.
func Rank(q Query, views []*View) Result {
	intent := tokenise(maxIntentSize, q.Intent)
	terms := setOf(intent)
	s := newScorer(terms, q.Meaning, views)
	hits, pending := candidates(s, views)
	if len(hits) == 0 {
		return Result{Verdict: None, Pending: pending}
	}
	model := lexicalOdds
	if q.Meaning != nil {
		model = fusedOdds
	}
	demoteCopies(hits, terms, model)
	verdict := model.judge(hits, evidenceFor(hits[0], intent, s.meanCosine()), cmp.Or(q.Bar, DefaultBar))
	return Result{Hits: spread(hits, q.Limit, model), Verdict: verdict, Pending: pending}
}

// candidates returns the best documents, best first.
func candidates(s *scorer, views []*View) (hits []Hit, pending int) {
	best, leaders := shortlist{size: maxCandidates}, shortlist{size: maxLeaders}
	for i, view := range views {
		scores, cosines, missing := s.score(i)
		pending += missing
		leader := shortlist{size: 1}
		for at, score := range scores {
			if score > 0 && (best.admits(score) || leader.admits(score)) {
				r := view.shelf.rows[at]
				hit := Hit{View: i, Index: int(r.doc), Score: float64(score), facet: &view.shelf.docs[r.doc].facets[r.facet], cosine: cosines[at]}
				best.add(hit)
				leader.add(hit)
			}
		}
		for _, hit := range leader.hits {
			leaders.add(hit)
		}
	}
	hits = slices.Concat(best.hits, leaders.hits)
	slices.SortFunc(hits, bestFirst)
	return slices.CompactFunc(hits, sameDocument), pending
}

func sameDocument(a, b Hit) bool { return a.View == b.View && a.Index == b.Index }

// A shortlist keeps the best hits that it is given, best first, and one for each document.
type shortlist struct {
	hits []Hit
	size int
}

func (s *shortlist) admits(score float32) bool {
	return len(s.hits) < s.size || float64(score) > s.hits[s.size-1].Score
}

func (s *shortlist) add(hit Hit) {
	if !s.admits(float32(hit.Score)) {
		return
	}
	if other := slices.IndexFunc(s.hits, func(h Hit) bool { return sameDocument(h, hit) }); other >= 0 {
		if s.hits[other].Score >= hit.Score {
			return
		}
		s.hits = slices.Delete(s.hits, other, other+1)
	}
	at, _ := slices.BinarySearchFunc(s.hits, hit, bestFirst)
	s.hits = slices.Insert(s.hits[:min(len(s.hits), s.size-1)], at, hit)
}
