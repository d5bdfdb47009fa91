package search

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"irca/gateway/search/vector"
)

func shelfOf(cards ...Card) *Shelf {
	docs := make([]*Document, len(cards))
	for i, card := range cards {
		docs[i] = NewDocument([]Card{card}, nil)
	}
	return NewShelf(docs)
}

func whole(shelves ...*Shelf) (views []*View) {
	for _, s := range shelves {
		views = append(views, s.View(slices.Repeat([]bool{true}, len(s.docs))))
	}
	return views
}

func byWords(intent string, limit int, shelves ...*Shelf) Result {
	return Rank(Query{Intent: intent, Limit: limit}, whole(shelves...))
}

// toyVector embeds a text as the sum of a random direction for each word.
func toyVector(text string) vector.Vector {
	sum := make([]float32, 256)
	for _, t := range append(tokenise(maxFieldSize, text), 0) {
		rng := rand.New(rand.NewPCG(uint64(t), 1))
		for i := range sum {
			sum[i] += float32(rng.NormFloat64())
		}
	}
	return vector.New(sum)
}

// toyMeaning embeds an intent, and the passages for which embedded is true.
func toyMeaning(intent string, embedded func(*Passage) bool, shelves ...*Shelf) *Meaning {
	vectors := map[vector.Key]vector.Vector{}
	for _, s := range shelves {
		for _, p := range s.Passages() {
			if embedded == nil || embedded(p) {
				vectors[p.Key] = toyVector(p.Text)
			}
		}
	}
	m := &Meaning{Space{Table: new(vector.Table), Gain: 1}, toyVector(intent)}
	m.Table.Add(vectors)
	return m
}

func TestVerdictOnASmallMesh(t *testing.T) {
	cards := []Card{
		{Name: "fetch_score", Description: "Returns the credit score of a customer.", Parameters: []string{"customer_id"}, Examples: []string{"how creditworthy is customer 882"}},
		{Name: "search_rates", Description: "Searches today's interest rates.", Parameters: []string{"product"}},
		{Name: "transfer", Description: "Moves money from a customer's account.", Parameters: []string{"customer_id", "amount", "currency"}},
		{Name: "historial", Description: "Consulta el historial de pediatría."},
		{Name: "tenki", Description: "查询城市的天气预报"},
	}
	for _, tt := range []struct {
		intent, verdict, first string
		meshSize               int // the fewest cards that it holds for
	}{
		{"how creditworthy is customer 882", Match, "fetch_score", 1},
		{"how creditworthy is customer 17", Match, "fetch_score", 1},
		{"credit score of customer 882", Match, "fetch_score", 1},
		{"fetchScore", Ambiguous, "fetch_score", 1},
		{"what is the interest rate?", Match, "search_rates", 2},
		{"transfer", Match, "transfer", 3},
		{"transferring money", Match, "transfer", 3},
		{"transferring money to Ana", Ambiguous, "transfer", 3}, // words cannot tell an argument from another subject
		{"PEDIATRIA historial", Match, "historial", 4},
		{"明天的天气", Match, "tenki", 5},
		{"get the credit score", Match, "fetch_score", 1},
		{"update the credit score", Ambiguous, "fetch_score", 1},
		{"postal address of a customer", None, "fetch_score", 3},
		{"customer", Ambiguous, "fetch_score", 3},
		{"delete customer 882", None, "fetch_score", 3},
		{"book a flight", None, "", 0},
		{"order 882", None, "", 0},
		{"what is the", None, "", 0},
		{"", None, "", 0},
	} {
		for size := tt.meshSize; size <= len(cards); size++ {
			got, first := byWords(tt.intent, 5, shelfOf(cards[:size]...)), ""
			if len(got.Hits) > 0 {
				first = cards[got.Hits[0].Index].Name
			}
			if got.Verdict != tt.verdict || first != tt.first {
				t.Errorf("%q among %d: %s %q, want %s %q: %v", tt.intent, size, got.Verdict, first, tt.verdict, tt.first, got.Hits)
			}
		}
	}
}

func TestACommonWordAloneIsNone(t *testing.T) {
	got := byWords("get a haircut", 3, shelfOf(slices.Repeat([]Card{{Name: "get_report"}}, 100)...))
	if got.Verdict != None || len(got.Hits) != 3 || got.Hits[0].Index != 0 || got.Hits[2].Index != 2 {
		t.Errorf("got %+v, want none, with the first three documents", got)
	}
}

func TestLexicalScoreIsScaledBM25(t *testing.T) {
	unit := math.Log(1+2.5/1.5) * math.Sqrt(2)
	want := []float64{
		math.Log(1+1.5/2.5)*2*2.2/(2+1.2*(0.25+0.75*1.5)) + math.Log(1+2.5/1.5)*2.2/(1+1.2*(0.25+0.75*1.5)),
		math.Log(1+1.5/2.5) * 2.2 / (1 + 1.2*(0.25+0.75*0.5)),
	}
	hits := byWords("red fox red", 5, shelfOf(Card{Details: []string{"red red fox"}}, Card{Description: "red"}, Card{Description: "blue fish"})).Hits
	if !slices.EqualFunc(hits, want, func(h Hit, score float64) bool { return math.Abs(h.Score-score/unit) < 1e-6 }) {
		t.Errorf("got %v, want scores %v over %v", hits, want, unit)
	}
}

// prose draws words from a vocabulary in which a few are common and most rare.
func prose(rng *rand.Rand, length int) string {
	var text strings.Builder
	for range length {
		n := int(math.Pow(10_000, rng.Float64()))
		fmt.Fprintf(&text, "w%c%c%cx ", 'a'+n%26, 'a'+n/26%26, 'a'+n/676)
	}
	return text.String()
}

func randomDocument(rng *rand.Rand) *Document {
	var cards []Card
	for range 1 + rng.IntN(4)/3 {
		cards = append(cards, Card{Name: prose(rng, 1), Description: prose(rng, rng.IntN(12))})
	}
	return NewDocument(cards, []string{prose(rng, 3), prose(rng, 2)}[:rng.IntN(3)])
}

// An outcome is a Result by document, so that those of different shelves compare.
func outcome(r Result, views []*View) string {
	text := fmt.Append(nil, r.Verdict, r.Pending)
	for _, h := range r.Hits {
		text = fmt.Appendf(text, " %p:%v:%v", views[h.View].shelf.docs[h.Index], h.Score, h.Confidence)
	}
	return string(text)
}

func TestHiddenDocumentsChangeNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		var full, bare []*Shelf
		var masked []*View
		for range 1 + rng.IntN(4) {
			var all, shown []*Document
			var visible []bool
			for range rng.IntN(40) {
				d, show := randomDocument(rng), rng.IntN(3) > 0
				if all, visible = append(all, d), append(visible, show); show {
					shown = append(shown, d)
				}
			}
			full, bare = append(full, NewShelf(all)), append(bare, NewShelf(shown))
			masked = append(masked, full[len(full)-1].View(visible))
		}
		q := Query{Intent: prose(rng, 1+rng.IntN(8)), Limit: 1 + rng.IntN(50)}
		for _, q.Meaning = range []*Meaning{nil, toyMeaning(q.Intent, func(p *Passage) bool { return p.Key[0] > 50 }, full...)} {
			if got, want := outcome(Rank(q, masked), masked), outcome(Rank(q, whole(bare...)), whole(bare...)); got != want {
				t.Fatalf("%q: beside hidden documents\n%s\nand without them\n%s", q.Intent, got, want)
			}
		}
	}
}

func TestConfidencesAreProbabilitiesWhateverTheLimit(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 150 {
		docs := make([]*Document, rng.IntN(80))
		for i := range docs {
			docs[i] = randomDocument(rng)
		}
		shelf, q := NewShelf(docs), Query{Intent: prose(rng, 1+rng.IntN(8)), Limit: 50}
		if rng.IntN(2) == 0 {
			q.Meaning = toyMeaning(q.Intent, nil, shelf)
		}
		all, total, seen := Rank(q, whole(shelf)), 0.0, map[int]bool{}
		for i, h := range all.Hits {
			if total += h.Confidence; !(h.Confidence >= 0 && total <= 1+1e-9) || seen[h.Index] || i > 0 && h.Confidence > all.Hits[i-1].Confidence {
				t.Fatalf("%q: hits out of range or order: %v", q.Intent, all.Hits)
			}
			seen[h.Index] = true
		}
		for q.Limit = range 4 {
			if got := Rank(q, whole(shelf)); got.Verdict != all.Verdict || !slices.Equal(got.Hits, all.Hits[:min(q.Limit, len(all.Hits))]) {
				t.Fatalf("%q: limit %d gives %v, and 50 %v", q.Intent, q.Limit, got, all)
			}
		}
	}
}

func TestTheBarMovesOnlyTheVerdict(t *testing.T) {
	views := whole(shelfOf(Card{Name: "credit_score"}, Card{Name: "interest_rates"}))
	confidence := Rank(Query{Intent: "credit score", Limit: 1}, views).Hits[0].Confidence
	for bar, want := range map[float64]string{confidence - 0.01: Match, confidence + 0.01: Ambiguous} {
		if got := Rank(Query{Intent: "credit score", Limit: 1, Bar: bar}, views); got.Verdict != want || got.Hits[0].Confidence != confidence {
			t.Errorf("bar %v: got %+v, want %s", bar, got, want)
		}
	}
}

func TestAnAgentIsFoundByAnyOneSkill(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	cards := []Card{{Name: "concierge"}}
	for range 100 {
		cards = append(cards, Card{Name: prose(rng, 2), Description: prose(rng, 10)})
	}
	cards[70] = Card{Name: "Taxis", Description: "Orders a taxi to the airport", Tags: []string{"transport"}}
	agent, tools := NewShelf([]*Document{NewDocument(cards, nil)}), shelfOf(Card{Name: "airport_weather", Description: "The weather at an airport"})
	for _, meaning := range []*Meaning{nil, toyMeaning("order a taxi to the airport", nil, agent, tools)} {
		got := Rank(Query{Intent: "order a taxi to the airport", Meaning: meaning, Limit: 5}, whole(tools, agent))
		if len(got.Hits) != 2 || got.Hits[0].View != 1 || got.Verdict != Match {
			t.Errorf("got %+v, want the agent once, as a match", got)
		}
	}
}

func TestWhatHasNoVectorYetIsFoundByItsWords(t *testing.T) {
	shelf := shelfOf(Card{Name: "list_invoices", Description: "Lists the invoices of a customer"}, Card{Name: "credit_score", Description: "The credit score of a customer"})
	const intent = "credit score of a customer"
	q := Query{Intent: intent, Limit: 5, Meaning: toyMeaning(intent, func(p *Passage) bool { return p == shelf.Passages()[0] }, shelf)}
	if got := Rank(q, whole(shelf)); got.Hits[0].Index != 1 || got.Pending != 1 {
		t.Errorf("got %+v, want the second document, pending", got)
	}
	late := shelf.Passages()[1]
	q.Meaning.Table.Add(map[vector.Key]vector.Vector{late.Key: toyVector(late.Text)})
	if got := Rank(q, whole(shelf)); got.Hits[0].Index != 1 || got.Pending != 0 {
		t.Errorf("got %+v, want the second document, embedded", got)
	}
}

func TestLongFieldsAreCut(t *testing.T) {
	padding := strings.Repeat("pad ", maxFieldSize)
	shelf := shelfOf(Card{Description: "early " + padding + "late", Parameters: []string{padding, "late"}, Examples: []string{"sample"}})
	for intent, want := range map[string]int{"early": 1, "sample": 1, "late": 0, strings.Repeat(" ", maxIntentSize) + "early": 0} {
		if got := len(byWords(intent, 1, shelf).Hits); got != want {
			t.Errorf("%.20q: %d hits, want %d", intent, got, want)
		}
	}
	if text := shelf.Passages()[0].Text; len(text) > 3*maxEmbeddedSize || !strings.HasSuffix(text, "sample") {
		t.Errorf("the passage has %d bytes, and ends in %q", len(text), text[len(text)-10:])
	}
}

func FuzzTextFindsItself(f *testing.F) {
	f.Add("getHTTPStatus2 天气 pediatría \xff")
	f.Fuzz(func(t *testing.T, text string) {
		text = text[:min(len(text), maxIntentSize)]
		got := byWords(text, 1, shelfOf(Card{}, Card{Name: text, Description: text}))
		if (len(got.Hits) > 0) != (len(tokenise(maxIntentSize, text)) > 0) {
			t.Errorf("%q: %+v", text, got)
		}
	})
}

func BenchmarkRank10000(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	cards := make([]Card, 10_000)
	for i := range cards {
		cards[i] = Card{Name: prose(rng, 2), Description: prose(rng, 30)}
	}
	shelf := shelfOf(cards...)
	meaning, views := toyMeaning(prose(rng, 8), nil, shelf), whole(shelf)
	for b.Loop() {
		Rank(Query{Intent: prose(rng, 8), Meaning: meaning, Limit: 5}, views)
	}
}
