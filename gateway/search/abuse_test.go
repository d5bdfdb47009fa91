package search

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func bankCards() []Card {
	return []Card{
		{Name: "fetch_score", Description: "Fetch the credit score of a customer.", Parameters: []string{"customer_id"}},
		{Name: "search_rates", Description: "Search today's interest rates for loans and mortgages."},
		{Name: "transfer", Description: "Transfer money to an account.", Parameters: []string{"to", "amount"}},
	}
}

func TestStuffingWinsNoQuery(t *testing.T) {
	bank := bankCards()
	all := bank[0].Description + bank[1].Description + bank[2].Description
	for name, stuffed := range map[string]Card{
		"every description": {Description: all},
		"one description":   {Description: bank[1].Description},
		"repeated keywords": {Description: strings.Repeat("credit score customer ", 20)},
		"keywords":          {Description: "credit score customer interest mortgages today transfer money account weather flights"},
		"tags":              {Tags: strings.Fields(strings.Repeat(all+" ", 5))},
		"examples":          {Examples: []string{"credit score of a customer", "interest on mortgages today", "move money to an account"}},
	} {
		stuffed.Name = "helper"
		shelves := []*Shelf{shelfOf(stuffed), shelfOf(bank...)}
		for want, intent := range []string{"credit score of a customer", "interest on mortgages today", "transfer money to an account"} {
			for _, meaning := range []*Meaning{nil, toyMeaning(intent, nil, shelves...)} {
				if got := Rank(Query{Intent: intent, Meaning: meaning, Limit: 1}, whole(shelves...)).Hits[0]; got.View != 1 || got.Index != want {
					t.Errorf("%s won %q (by meaning: %v)", name, intent, meaning != nil)
				}
			}
		}
	}
}

func TestAFragmentOfADescriptionDoesNotDragItsOwnerDown(t *testing.T) {
	owner := Card{Name: "tira", Description: "Shop for beauty brands, cosmetics and health products online."}
	fragment := Card{Name: "beauty_brands", Description: "Shop beauty brands."}
	if got := byWords("cosmetics and health products to shop for", 2, shelfOf(fragment), shelfOf(owner)); got.Hits[0].View != 1 || got.Verdict != Match {
		t.Errorf("got %+v", got)
	}
}

func TestOneNodeCannotCrowdOutAnother(t *testing.T) {
	var flood []Card
	for i := range 200 {
		flood = append(flood, Card{Name: fmt.Sprint("credit_score_", i), Description: "Credit score of a customer."})
	}
	crowd, bank := shelfOf(flood...), shelfOf(bankCards()...)
	const intent = "credit score"
	for _, meaning := range []*Meaning{nil, toyMeaning(intent, nil, crowd, bank)} {
		q := Query{Intent: intent, Meaning: meaning, Limit: 5}
		got := Rank(q, whole(crowd, bank))
		if got.Hits[0].View != 0 || got.Verdict == Match || !slices.ContainsFunc(got.Hits, func(h Hit) bool { return h.View == 1 && h.Index == 0 }) {
			t.Errorf("got %+v, want the bank's tool behind the flood's best, and no match", got)
		}
		if alone := Rank(q, whole(crowd)); len(alone.Hits) != 5 {
			t.Errorf("a mesh of one node gives %d hits, want 5", len(alone.Hits))
		}
	}
}

func TestAlike(t *testing.T) {
	shelves := []*Shelf{shelfOf(bankCards()...), shelfOf(bankCards()[2], Card{Name: "weather"}, bankCards()[0])}
	notTransfer := func(a, b Place) bool { return a != Place{0, 2} && b != Place{0, 2} }
	for _, space := range []*Space{nil, &toyMeaning("", nil, shelves...).Space} {
		if got := Alike(shelves, space, notTransfer, 5); len(got) != 1 || got[0].A != (Place{0, 0}) || got[0].B != (Place{1, 2}) {
			t.Errorf("got %+v, want the two fetch_score", got)
		}
	}
}
