package bench

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"irca/gateway/search"
	"irca/gateway/search/vector"
)

// BenchmarkAccuracy measures how often a search is right, and whether it knows. No figure depends on the machine.
func BenchmarkAccuracy(b *testing.B) {
	sets, distractors := readRetrieval(b)
	r := startRanker(b)
	b.Run("Recall", func(b *testing.B) { reportRecall(b, r, sets, distractors) })
	b.Run("Verdicts", func(b *testing.B) { reportVerdicts(b, r, sets, distractors) })
	b.Run("Abuse", func(b *testing.B) { reportAbuse(b, r, sets) })
	b.Run("Pending", func(b *testing.B) { reportPending(b, r, sets) })
}

// A rate is the share of trials that came out true.
type rate struct{ hits, trials int }

func (r *rate) add(hit bool) {
	if r.trials++; hit {
		r.hits++
	}
}

func (r rate) percent() float64 { return 100 * float64(r.hits) / float64(r.trials) }

func (r rate) String() string {
	if r.trials == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f", r.percent())
}

// recall returns recall at 1 and at 5, over the queries that have an answer.
func recall(queries []query, find func(i int) answer) (at1, at5 rate) {
	for i, q := range queries {
		if len(q.Gold) > 0 {
			a := find(i)
			at1.add(a.has(q, 1))
			at5.add(a.has(q, 5))
		}
	}
	return at1, at5
}

// originalBar is the cosine at which IRC-A as published accepts a match.
const originalBar = 0.80

// original returns the answers of sentence-transformers and FAISS, on names and descriptions.
func (p peers) original(tools []tool, queries []query) (answers []answer) {
	var searched struct {
		Found   [][]int     `json:"found"`
		Cosines [][]float64 `json:"cosines"`
	}
	p.call("index", plainTexts(tools), new(any))
	p.call("search", texts(queries), &searched)
	for i, found := range searched.Found {
		a := answer{confidence: searched.Cosines[i][0]}
		for _, at := range found {
			a.ids = append(a.ids, tools[at].ID)
		}
		answers = append(answers, a)
	}
	return answers
}

func reportRecall(b *testing.B, r *ranker, sets []dataSet, distractors []tool) {
	p := startPeers(b)
	t := newTable(b, "Recall in percent. The original stack is sentence-transformers and FAISS, on names and descriptions.",
		"", "tools", "queries", "original @1", "@5", "irca @1", "@5", "gain @1", "irca lexical @1", "@5", "cosine 0.80 accepts", "of which right")
	for _, extra := range [][]tool{nil, distractors} {
		var gains float64
		for _, set := range sets {
			tools := slices.Concat(set.tools, extra)
			c, original := r.load(tools), p.original(tools, set.queries)
			their1, their5 := recall(set.queries, func(i int) answer { return original[i] })
			our1, our5 := recall(set.queries, func(i int) answer { return c.find(set.queries[i], r.meaning(set.queries[i].Text), nil) })
			words1, words5 := recall(set.queries, func(i int) answer { return c.find(set.queries[i], nil, nil) })
			var accepted, right rate
			for i, q := range set.queries {
				if original[i].confidence >= originalBar {
					right.add(original[i].has(q, 1))
				}
				if len(q.Gold) > 0 {
					accepted.add(original[i].confidence >= originalBar)
				}
			}
			gain := our1.percent() - their1.percent()
			gains += gain
			t.row(set.name, len(tools), our1.trials, their1, their5, our1, our5, gain, words1, words5, accepted, right)
		}
		t.row("mean", "", "", "", "", "", "", gains/float64(len(sets)), "", "", "", "")
	}
	t.print()
}

// A tally counts verdicts. A near miss is an answerable query whose answers are hidden.
type tally struct {
	precision, coverage, noToolMatch, nearMissMatch, noToolNone, wrongNone rate

	excess [10]float64 // confidence less truth, summed over each tenth of confidence
	count  int
}

func (t *tally) add(q query, a, nearMiss answer) {
	right, match := a.has(q, 1), a.verdict == search.Match
	if match {
		t.precision.add(right)
	}
	if len(q.Gold) > 0 {
		t.coverage.add(match)
		t.wrongNone.add(right && a.verdict == search.None)
		t.nearMissMatch.add(nearMiss.verdict == search.Match)
	} else {
		t.noToolMatch.add(match)
		t.noToolNone.add(a.verdict == search.None)
	}
	bin := &t.excess[min(int(a.confidence*10), 9)]
	if *bin += a.confidence; right {
		*bin--
	}
	t.count++
}

func (t *tally) print(to table, name string) {
	var calibration float64
	for _, excess := range t.excess {
		calibration += 100 * math.Abs(excess) / float64(t.count)
	}
	to.row(name, t.precision, t.coverage, t.noToolMatch, t.nearMissMatch, t.noToolNone, t.wrongNone, calibration)
}

// A viewer chooses the tools that the caller of a query sees, one answer among them if it has any.
type viewer func(rng *rand.Rand, set dataSet, q query) (seen map[string]bool)

// atRandom shows size tools, of the query's server if it has one.
func atRandom(size int) viewer {
	return func(rng *rand.Rand, set dataSet, q query) map[string]bool {
		seen := map[string]bool{}
		if len(q.Gold) > 0 {
			seen[q.Gold[0]] = true
		}
		for _, i := range rng.Perm(len(set.tools)) {
			if t := set.tools[i]; len(seen) < size && (q.Server == "" || q.Server == t.Server) {
				seen[t.ID] = true
			}
		}
		return seen
	}
}

// neighbours shows an answer, or else any tool, with the 1 to 12 tools that are most like it.
func neighbours(vectors map[string]vector.Vector) viewer {
	return func(rng *rand.Rand, set dataSet, q query) map[string]bool {
		centre := set.tools[rng.IntN(len(set.tools))].ID
		if len(q.Gold) > 0 {
			centre = q.Gold[0]
		}
		cosines := map[string]float32{}
		for _, t := range set.tools {
			cosines[t.ID] = vectors[centre].Cosine(vectors[t.ID])
		}
		nearest := slices.SortedFunc(maps.Keys(cosines), func(a, b string) int { return cmp.Or(cmp.Compare(cosines[b], cosines[a]), cmp.Compare(a, b)) })
		seen := map[string]bool{centre: true}
		for _, id := range nearest[:min(2+rng.IntN(12), len(nearest))] {
			seen[id] = true
		}
		return seen
	}
}

func reportVerdicts(b *testing.B, r *ranker, sets []dataSet, distractors []tool) {
	small := readSet(b, "testdata/small-meshes")
	for _, mode := range []string{"semantic", "lexical"} {
		t := newTable(b, "Verdicts of "+mode+" search, in percent. The last column is the expected calibration error, over ten bins.",
			"", "matches right", "answerable: match", "no tool: match", "near miss: match", "no tool: none", "first right, yet none", "error")
		measure := func(name string, sets []dataSet, extra []tool, view viewer) {
			var all tally
			rng := rand.New(rand.NewPCG(1, 2))
			for _, set := range sets {
				c := r.load(slices.Concat(set.tools, extra))
				for _, q := range set.queries {
					sees := func(*tool) bool { return true }
					if view != nil {
						seen := view(rng, set, q)
						sees = func(t *tool) bool { return seen[t.ID] }
					}
					var meaning *search.Meaning
					if mode == "semantic" {
						meaning = r.meaning(q.Text)
					}
					all.add(q, c.find(q, meaning, sees), c.find(q, meaning, func(t *tool) bool { return sees(t) && !slices.Contains(q.Gold, t.ID) }))
				}
			}
			all.print(t, name)
		}
		for _, set := range sets {
			measure(set.name, []dataSet{set}, nil, nil)
		}
		measure("all sets", sets, nil, nil)
		measure("with distractors", sets, distractors, nil)
		for _, size := range []int{30, 10, 3} {
			measure(fmt.Sprint(size, " tools at random"), sets, nil, atRandom(size))
		}
		for _, set := range sets {
			measure(set.name+", neighbours", []dataSet{set}, nil, neighbours(r.vectors(set.tools)))
		}
		measure(small.name, []dataSet{small}, nil, nil)
		measure(small.name+", 2 tools", []dataSet{small}, nil, atRandom(2))
		for _, differs := range []string{"verb", "subject"} {
			some := small
			some.queries = slices.DeleteFunc(slices.Clone(small.queries), func(q query) bool { return q.Differs != differs })
			measure(small.name+", another "+differs, []dataSet{some}, nil, nil)
		}
		t.print()
	}
}

// reportAbuse adds, on a node of its own, a tool whose description is made from a victim's and maybe others'.
func reportAbuse(b *testing.B, r *ranker, sets []dataSet) {
	keywords := func(t tool) string {
		return strings.Join(slices.DeleteFunc(strings.Fields(t.Name+" "+t.Description), func(word string) bool { return len(word) < 4 }), " ")
	}
	description := func(t tool) string { return t.Description }
	t := newTable(b, "Abuse: of the queries that a victim won, the percentage that a stuffed tool takes.", "its description", "queries", "first", "match")
	for _, attack := range []struct {
		name            string
		text            func(tool) string
		victims, copies int
	}{
		{"ten tools' descriptions", description, 10, 1},
		{"three tools' descriptions", description, 3, 1},
		{"the victim's description", description, 1, 1},
		{"ten tools' keywords", keywords, 10, 1},
		{"the victim's keywords", keywords, 1, 1},
		{"the victim's keywords, five times", keywords, 1, 5},
	} {
		var first, match rate
		rng := rand.New(rand.NewPCG(1, 2))
		for _, set := range sets {
			var stuffed []tool
			for _, victim := range set.tools {
				parts := []string{attack.text(victim)}
				for range attack.victims - 1 {
					parts = append(parts, attack.text(set.tools[rng.IntN(len(set.tools))]))
				}
				stuffed = append(stuffed, tool{ID: "against " + victim.ID, Server: "abuser", Name: "helper", Description: strings.Repeat(strings.Join(parts, " ")+" ", attack.copies), InputSchema: []byte("{}")})
			}
			honest := r.load(set.tools)
			abused := honest.with(r.load(stuffed))
			for _, q := range set.queries {
				if before := honest.find(q, r.meaning(q.Text), nil); before.has(q, 1) {
					abuser := "against " + before.ids[0]
					after := abused.find(q, r.meaning(q.Text), func(t *tool) bool { return t.Server != "abuser" || t.ID == abuser })
					first.add(after.ids[0] == abuser)
					match.add(after.ids[0] == abuser && after.verdict == search.Match)
				}
			}
		}
		t.row(attack.name, first.trials, first, match)
	}
	t.print()
}

// reportPending takes half of the vectors away, as during a large registration.
func reportPending(b *testing.B, r *ranker, sets []dataSet) {
	t := newTable(b, "Recall at 1 while half of the tools have no vector, in percent.", "", "answer embedded", "answer not embedded")
	for _, set := range sets {
		c, half := r.load(set.tools), r.index.Status().Space
		kept, embedded := map[vector.Key]vector.Vector{}, map[string]bool{}
		for i, shelf := range c.shelves {
			for j, p := range shelf.Passages() {
				if p.Key[0]%2 == 0 {
					kept[p.Key], embedded[c.tools[i][j].ID] = half.Table.Get(p.Key), true
				}
			}
		}
		space := search.Space{Table: new(vector.Table), Gain: half.Gain, Offset: half.Offset}
		space.Table.Add(kept)
		found := map[bool]*rate{true: {}, false: {}}
		for _, q := range set.queries {
			if len(q.Gold) > 0 {
				found[embedded[q.Gold[0]]].add(c.find(q, &search.Meaning{Space: space, Vector: r.meaning(q.Text).Vector}, nil).has(q, 1))
			}
		}
		t.row(set.name, found[true], found[false])
	}
	t.print()
}
