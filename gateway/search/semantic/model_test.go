package semantic

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"irca/gateway/search"
)

// A constant embedder gives every text one vector.
type constant string

func (c constant) Model() string { return string(c) }

func (constant) Query(context.Context, string) ([]float32, error) { return []float32{0.6, 0.8}, nil }

func (constant) Passages(_ context.Context, texts []string) (units [][]float32, _ error) {
	for range texts {
		units = append(units, []float32{0.6, 0.8})
	}
	return units, nil
}

func shelfOf(prefix string, size int) *search.Shelf {
	docs := make([]*search.Document, size)
	for i := range docs {
		docs[i] = search.NewDocument([]search.Card{{Name: fmt.Sprint(prefix, i)}}, nil)
	}
	return search.NewShelf(docs)
}

func TestTheCacheIsKeptByModelAndPruned(t *testing.T) {
	dir, used, gone := t.TempDir(), shelfOf("used", 10), shelfOf("gone", spareVectors+10)
	run := func(name string, wantStored int, add, keep *search.Shelf) {
		t.Helper()
		m := newModel(constant(name), dir, slog.New(slog.DiscardHandler))
		defer m.close()
		if got := m.Table.Len(); got != wantStored {
			t.Fatalf("model %s has %d vectors, want %d", name, got, wantStored)
		}
		if err := m.embed(t.Context(), add.Passages()); err != nil {
			t.Fatal(err)
		}
		m.prune([]*search.Shelf{keep})
	}
	run("a", 0, used, used)
	run("b", 0, used, used)
	run("a", 10, gone, shelfOf("", 0)) // nothing in use prunes nothing
	run("a", spareVectors+20, used, used)
	run("a", 10, used, used)
	run("b", 0, used, used)
}
