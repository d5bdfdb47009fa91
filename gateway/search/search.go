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

const (
	minEvidence = 0.2
	minMatch    = 0.5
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
	Confidence float64 // from 0 to 1; it falls with Score, and is not a probability
}

// Rank returns at most limit hits for intent. Equal scores keep the order of
// docs, which affects nothing else. The verdict does not depend on limit.
func Rank(intent string, docs []*Document, limit int) Result {
	hits := score(queryTerms(intent), docs)
	slices.SortFunc(hits, func(x, y Hit) int {
		return cmp.Or(cmp.Compare(y.Score, x.Score), cmp.Compare(x.Index, y.Index))
	})
	verdict := None
	if len(hits) > 0 {
		verdict = Ambiguous
	}
	return Result{Hits: hits[:min(max(limit, 0), len(hits))], Verdict: verdict}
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
	for q := range query {
		weights[q] = idf(holders[q], len(docs))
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
