package bench

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"irca/gateway/embed"
	"irca/gateway/registry"
	"irca/gateway/search"
	"irca/gateway/search/semantic"
	"irca/gateway/search/vector"
	"irca/internal/strictjson"
)

// A ranker is the gateway's search in this process, where tools can be hidden query by query.
type ranker struct {
	b        *testing.B
	index    *semantic.Index
	shelves  atomic.Pointer[[]*search.Shelf]
	meanings map[string]*search.Meaning
}

func startRanker(b *testing.B) *ranker {
	r, embedder := &ranker{b: b, meanings: map[string]*search.Meaning{}}, openModel(b, *model)
	r.shelves.Store(new([]*search.Shelf))
	r.index = semantic.New(semantic.Config{
		Open:    func(context.Context) (embed.Embedder, error) { return embedder, nil },
		Shelves: func() []*search.Shelf { return *r.shelves.Load() },
		DataDir: b.TempDir(), Logger: slog.New(slog.DiscardHandler),
	})
	var running sync.WaitGroup
	running.Go(func() { r.index.Run(b.Context()) })
	b.Cleanup(running.Wait)
	return r
}

func (r *ranker) meaning(intent string) *search.Meaning {
	if r.meanings[intent] == nil {
		if r.meanings[intent] = r.index.Meaning(r.b.Context(), intent); r.meanings[intent] == nil {
			r.b.Fatal(r.index.Status().Problem)
		}
	}
	return r.meanings[intent]
}

// A catalogue has a node for each server.
type catalogue struct {
	shelves []*search.Shelf
	tools   [][]tool
}

// load returns once the tools are embedded.
func (r *ranker) load(tools []tool) (c catalogue) {
	for _, t := range tools {
		node := slices.IndexFunc(c.tools, func(of []tool) bool { return of[0].Server == t.Server })
		if node < 0 {
			node, c.tools = len(c.tools), append(c.tools, nil)
		}
		c.tools[node] = append(c.tools[node], t)
	}
	for _, tools := range c.tools {
		var docs []*search.Document
		for _, t := range tools {
			definition, err := strictjson.Parse(t.definition(r.b))
			must(r.b, err)
			docs = append(docs, search.NewDocument(registry.Cards(definition), nil))
		}
		c.shelves = append(c.shelves, search.NewShelf(docs))
	}
	r.shelves.Store(new(slices.Concat(*r.shelves.Load(), c.shelves)))
	for _, shelf := range c.shelves {
		for space := r.index.Status().Space; space == nil || shelf.Missing(space.Table) > 0; space = r.index.Status().Space {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return c
}

// vectors returns the vector of each tool, by its id.
func (r *ranker) vectors(tools []tool) map[string]vector.Vector {
	c, vectors := r.load(tools), map[string]vector.Vector{}
	for i, shelf := range c.shelves {
		for j, t := range c.tools[i] {
			vectors[t.ID] = r.index.Status().Space.Table.Get(shelf.Passages()[j].Key)
		}
	}
	return vectors
}

func (c catalogue) with(other catalogue) catalogue {
	return catalogue{slices.Concat(c.shelves, other.shelves), slices.Concat(c.tools, other.tools)}
}

// An answer is what a search returned.
type answer struct {
	ids        []string
	confidence float64 // of the first
	verdict    string
}

func (a answer) has(q query, among int) bool {
	return slices.ContainsFunc(a.ids[:min(among, len(a.ids))], func(id string) bool { return slices.Contains(q.Gold, id) })
}

// find searches the tools that the caller sees: all of them, if sees is nil.
func (c catalogue) find(q query, meaning *search.Meaning, sees func(*tool) bool) answer {
	views := make([]*search.View, len(c.shelves))
	for i, tools := range c.tools {
		visible := make([]bool, len(tools))
		for j := range tools {
			visible[j] = (q.Server == "" || q.Server == tools[j].Server) && (sees == nil || sees(&tools[j]))
		}
		views[i] = c.shelves[i].View(visible)
	}
	result := search.Rank(search.Query{Intent: q.Text, Meaning: meaning, Limit: 5}, views)
	a := answer{verdict: result.Verdict}
	for _, hit := range result.Hits {
		a.ids, a.confidence = append(a.ids, c.tools[hit.View][hit.Index].ID), max(a.confidence, hit.Confidence)
	}
	return a
}
