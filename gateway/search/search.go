// Package search ranks capabilities against an intent with BM25.
//
// It keeps no index. Each query computes its statistics from the documents that
// it is given, so a capability that the caller may not see changes no score.
package search

import (
	"cmp"
	"math"
	"slices"
)

// The parameters of BM25.
const (
	k1 = 1.2
	b  = 0.75
)

// The verdicts.
const (
	Match     = "match"     // the first hit fits, and clearly better than the second
	Ambiguous = "ambiguous" // some hits may fit; read them and choose
	None      = "none"      // nothing fits well
)

// The verdict weighs the best score against a bar: what barWords words would
// score that occur once, in one document of average length. The bar so follows
// the size of the mesh. A best hit that has every word of the intent clears it too.
const (
	barWords  = 2
	noneBelow = 0.25 // of the bar
	matchLead = 2    // times the second score, which a match needs as well as the bar
)

// A Result is the best hits, best first, and how far to trust the first.
type Result struct {
	Hits    []Hit
	Verdict string
}

// A Hit is a document that shares a term with the intent.
type Hit struct {
	Index      int     // in the documents given to Rank
	Score      float64 // BM25
	Confidence float64 // from 0 to 1, and 0.5 at the bar for a match; not a probability
}

// Rank returns at most limit hits for intent. Equal scores keep the order of
// docs, which affects nothing else. The verdict does not depend on limit.
func Rank(intent string, docs []*Document, limit int) Result {
	query := queryTerms(intent)
	hits := score(query, docs)
	if len(hits) == 0 {
		return Result{Verdict: None}
	}
	slices.SortFunc(hits, func(x, y Hit) int {
		return cmp.Or(cmp.Compare(y.Score, x.Score), cmp.Compare(x.Index, y.Index))
	})
	bar := barWords * idf(1, len(docs))
	if docs[hits[0].Index].hasAllWords(query) {
		bar = min(bar, hits[0].Score)
	}
	best := slices.Clone(hits[:min(max(limit, 0), len(hits))])
	for i, h := range best {
		best[i].Confidence = h.Score / (h.Score + bar)
	}
	return Result{Hits: best, Verdict: verdict(hits, bar)}
}

func verdict(hits []Hit, bar float64) string {
	switch {
	case hits[0].Score < noneBelow*bar:
		return None
	case hits[0].Score < bar || len(hits) > 1 && hits[0].Score < matchLead*hits[1].Score:
		return Ambiguous
	}
	return Match
}

func idf(holders, total int) float64 {
	return math.Log(1 + (float64(total-holders)+0.5)/(float64(holders)+0.5))
}

// score returns the documents that hold a term of the query, in their order.
func score(query []term, docs []*Document) []Hit {
	type occurrence struct {
		doc         int32
		term, count uint16
	}
	var found []occurrence
	holders := make([]int, len(query))
	totalLength := 0
	for i, d := range docs {
		totalLength += d.length
		for q, t := range query {
			if j, ok := slices.BinarySearch(d.terms, t); ok {
				found = append(found, occurrence{int32(i), uint16(q), d.counts[j]})
				holders[q]++
			}
		}
	}
	weights := make([]float64, len(query))
	for q, n := range holders {
		weights[q] = idf(n, len(docs))
	}
	meanLength := float64(totalLength) / float64(len(docs))
	var hits []Hit
	for _, o := range found {
		if len(hits) == 0 || hits[len(hits)-1].Index != int(o.doc) {
			hits = append(hits, Hit{Index: int(o.doc)})
		}
		tf, length := float64(o.count), float64(docs[o.doc].length)
		hits[len(hits)-1].Score += weights[o.term] * tf * (k1 + 1) / (tf + k1*(1-b+b*length/meanLength))
	}
	return hits
}
