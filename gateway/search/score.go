package search

import "math"

// The parameters of BM25.
const (
	k1 = 1.2
	b  = 0.75
)

// wordWeight is what words count for beside a cosine.
const wordWeight = 0.22

// A card that has no vector yet is given the cosine that its words would usually come with.
const guessedCosine, guessedCosinePerWord = 0.12, 0.3

// A scorer scores the rows of one query's views.
//
// A row's lexical score is BM25, in units of a word that only one row has, over the root of the
// intent's length. So it means the same in a mesh of three tools and in one of thousands.
type scorer struct {
	views      []*View
	meaning    *Meaning
	postings   [][]posting // of each view, for each term
	weights    []float32   // of each term
	meanLength float32
	rows       int // that are visible

	scores, cosines []float32 // of the view in hand
	sumOfCosines    float32   // of the views so far
}

func newScorer(terms termSet, meaning *Meaning, views []*View) *scorer {
	s := &scorer{views: views, meaning: meaning, postings: make([][]posting, 0, len(views)*len(terms))}
	rows, length, holders := 0, 0, make([]int, len(terms))
	for _, v := range views {
		rows, length = rows+v.rows, length+v.length
		for i, t := range terms {
			postings := v.shelf.postings[t]
			s.postings = append(s.postings, postings)
			holders[i] += v.holders(postings)
		}
	}
	s.rows, s.meanLength = rows, float32(length)/float32(rows)
	for _, n := range holders {
		s.weights = append(s.weights, float32(idf(n, rows)/idf(1, rows)/math.Sqrt(float64(len(terms)))))
	}
	return s
}

func idf(holders, total int) float64 {
	return math.Log(1 + (float64(total-holders)+0.5)/(float64(holders)+0.5))
}

// score returns the score and the cosine of each row of a view, which are 0 for a hidden one,
// and how many of the others have no vector. They are good until the next call.
func (s *scorer) score(view int) (scores, cosines []float32, missing int) {
	v := s.views[view]
	rows := v.shelf.rows
	s.scores, s.cosines = append(s.scores[:0], make([]float32, len(rows))...), append(s.cosines[:0], make([]float32, len(rows))...)
	scores, cosines = s.scores, s.cosines
	for i, weight := range s.weights {
		for _, p := range s.postings[view*len(s.weights)+i] {
			if v.visible[p.row] {
				scores[p.row] += weight * p.count * (k1 + 1) / (p.count + k1*(1-b+b*rows[p.row].length/s.meanLength))
			}
		}
	}
	if s.meaning != nil {
		missing = s.addMeaning(v, scores, cosines)
	}
	for i, r := range rows {
		scores[i] *= r.credit
	}
	return scores, cosines, missing
}

// meanCosine is good once every view has been scored.
func (s *scorer) meanCosine() float64 { return float64(s.sumOfCosines) / float64(s.rows) }

// addMeaning turns lexical scores into fused ones, by a scan of every visible vector.
func (s *scorer) addMeaning(v *View, scores, cosines []float32) (missing int) {
	m := s.meaning
	vectors := v.shelf.in(m.Table).vectors
	examples, next := v.shelf.examples, 0
	for i, words := range scores {
		for next < len(examples) && int(examples[next]) < i {
			next++
		}
		switch {
		case !v.visible[i]:
			continue
		case !vectors[i].Missing():
			own := m.similarity(m.Vector, vectors[i])
			best := own
			for ; next < len(examples) && int(examples[next]) == i; next++ {
				// Intents resemble each other more than they do descriptions, so an example counts by half.
				if example := vectors[len(scores)+next]; !example.Missing() {
					best = max(best, (own+m.similarity(m.Vector, example))/2)
				}
			}
			cosines[i] = best
		default:
			if missing++; words > 0 {
				cosines[i] = guessedCosine + guessedCosinePerWord*min(words, 2)
			}
		}
		scores[i] = cosines[i] + wordWeight*words
		s.sumOfCosines += cosines[i]
	}
	return missing
}
