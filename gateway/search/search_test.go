package search

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func documents(cards ...Card) []*Document {
	docs := make([]*Document, len(cards))
	for i, card := range cards {
		docs[i] = NewDocument(card)
	}
	return docs
}

func TestVerdictOnASmallMesh(t *testing.T) {
	cards := []Card{
		{"fetch_score", "Returns the credit score of a customer.", []string{"customer_id"}, []string{"how creditworthy is customer 882"}},
		{"search_rates", "Searches today's interest rates.", []string{"product"}, nil},
		{"transfer", "Moves money from a customer's account.", []string{"customer_id", "amount", "currency"}, nil},
		{"historial", "Consulta el historial de pediatría.", nil, nil},
		{"tenki", "查询城市的天气预报", nil, nil},
	}
	for _, tt := range []struct {
		intent, verdict, first string
		meshSize               int // the fewest cards that it holds for
	}{
		{"how creditworthy is customer 882", Match, "fetch_score", 1},
		{"how creditworthy is customer 17", Match, "fetch_score", 1},
		{"credit score of customer 882", Match, "fetch_score", 1},
		{"fetchScore", Match, "fetch_score", 1},
		{"what is the interest rate?", Match, "search_rates", 2},
		{"transfer", Match, "transfer", 3},
		{"transferring money to Ana", Match, "transfer", 3},
		{"PEDIATRIA", Match, "historial", 4},
		{"明天的天气", Match, "tenki", 5},
		{"customer", Ambiguous, "fetch_score", 3},
		{"delete customer 882", Ambiguous, "fetch_score", 1},
		{"book a flight", None, "", 0},
		{"order 882", None, "", 0},
		{"what is the", None, "", 0},
		{"", None, "", 0},
	} {
		for size := tt.meshSize; size <= len(cards); size++ {
			got, first := Rank(tt.intent, documents(cards[:size]...), 5), ""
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
	docs := slices.Repeat(documents(Card{Name: "get_report"}), 100)
	got := Rank("get a haircut", docs, 3)
	if got.Verdict != None || len(got.Hits) != 3 || got.Hits[0].Index != 0 || got.Hits[2].Index != 2 {
		t.Errorf("got %+v, want none, with the first three documents", got)
	}
}

func TestScoreIsBM25(t *testing.T) {
	docs := documents(Card{Description: "red red fox"}, Card{Description: "red"}, Card{Description: "blue fish"})
	want := []float64{
		math.Log(1+1.5/2.5)*2*2.2/(2+1.2*(0.25+0.75*1.5)) + math.Log(1+2.5/1.5)*2.2/(1+1.2*(0.25+0.75*1.5)),
		math.Log(1+1.5/2.5) * 2.2 / (1 + 1.2*(0.25+0.75*0.5)),
	}
	hits := Rank("red fox red", docs, 5).Hits
	if !slices.EqualFunc(hits, want, func(h Hit, score float64) bool { return math.Abs(h.Score-score) < 1e-12 }) {
		t.Errorf("got %v, want scores %v", hits, want)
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

func TestOrderAndLimitChangeNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		docs := make([]*Document, rng.IntN(30))
		for i := range docs {
			docs[i] = NewDocument(Card{Name: prose(rng, 1), Description: prose(rng, rng.IntN(12))})
		}
		intent := prose(rng, 1+rng.IntN(8))
		all := Rank(intent, docs, len(docs))
		scores := make(map[*Document]float64)
		for i, h := range all.Hits {
			scores[docs[h.Index]] = h.Score
			if !(h.Confidence > 0 && h.Confidence < 1) || i > 0 && h.Confidence > all.Hits[i-1].Confidence {
				t.Fatalf("%q: confidence out of range or order: %v", intent, all.Hits)
			}
		}
		for limit := -1; limit < 3; limit++ {
			got := Rank(intent, docs, limit)
			if got.Verdict != all.Verdict || !slices.Equal(got.Hits, all.Hits[:min(max(limit, 0), len(all.Hits))]) {
				t.Fatalf("%q: limit %d gives %v, and no limit %v", intent, limit, got, all)
			}
		}
		rng.Shuffle(len(docs), func(i, j int) { docs[i], docs[j] = docs[j], docs[i] })
		got := Rank(intent, docs, len(docs))
		moved := slices.ContainsFunc(got.Hits, func(h Hit) bool { return scores[docs[h.Index]] != h.Score })
		if moved || got.Verdict != all.Verdict || len(got.Hits) != len(all.Hits) {
			t.Fatalf("%q: shuffling turned %v into %v", intent, all, got)
		}
	}
}

func TestLongFieldsAreCut(t *testing.T) {
	padding := strings.Repeat("pad ", maxFieldSize)
	docs := documents(Card{Description: "early " + padding + "late", Parameters: []string{padding, "late"}, Examples: []string{"sample"}})
	for intent, want := range map[string]int{"early": 1, "sample": 1, "late": 0, strings.Repeat(" ", maxIntentSize) + "early": 0} {
		if got := len(Rank(intent, docs, 1).Hits); got != want {
			t.Errorf("%.20q: %d hits, want %d", intent, got, want)
		}
	}
}

func TestWords(t *testing.T) {
	for text, want := range map[string]string{
		"getHTTPStatus2xx":          "gethttpstatus get http status 2 xx",
		"listURLs.by_user-ID":       "listurls list urls by user id",
		"GitHub":                    "github git hub",
		"Pediatría pediatri\u0301a": "pediatria pediatria",
		"Straße ＡＰＩ":                "strasse api",
		"查天气API":                    "查 天 查天 气 天气 api",
		"データ":                       "デー ータ",
		"날씨를":                       "날씨 씨를",
		"मौसम ☀️ \xff":              "मौसम",
	} {
		if got := strings.Join(words(text), " "); got != want {
			t.Errorf("words(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestStem(t *testing.T) {
	seen := make(map[string]string)
	for _, family := range []string{
		"query queries queried querying", "rate rates rated rating", "stop stops stopped",
		"address addresses", "status statuses", "search searches", "ping pings", "pin pinned",
	} {
		forms := strings.Fields(family)
		root := stem(forms[0])
		if other, ok := seen[root]; ok {
			t.Errorf("%q and %q share a stem", family, other)
		}
		seen[root] = family
		for _, form := range forms {
			if stem(form) != root {
				t.Errorf("stem(%q) = %q, want %q", form, stem(form), root)
			}
		}
	}
}

func FuzzTextFindsItself(f *testing.F) {
	f.Add("getHTTPStatus2 天气 pediatría \xff")
	f.Fuzz(func(t *testing.T, text string) {
		text = text[:min(len(text), maxIntentSize)]
		got := Rank(text, documents(Card{}, Card{Description: text}), 1)
		if (got.Verdict == Match) != (len(queryTerms(text)) > 0) {
			t.Errorf("%q: %+v", text, got)
		}
	})
}

func BenchmarkRank10000(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	docs := make([]*Document, 10_000)
	for i := range docs {
		docs[i] = NewDocument(Card{Name: prose(rng, 2), Description: prose(rng, 30)})
	}
	for b.Loop() {
		Rank(prose(rng, 8), docs, 5)
	}
}
