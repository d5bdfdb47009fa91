package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"irca/gateway/embed"
	"irca/gateway/registry"
	"irca/gateway/search"
	"irca/gateway/search/semantic"
	"irca/gateway/state"
	"irca/internal/wire"
)

const (
	maxAlike           = 20 // pairs in a status
	maxPendingForAlike = 100
)

// SearchConfig says how capabilities are found. The zero value is lexical search.
type SearchConfig struct {
	Embed           embed.Config
	MatchConfidence float64 // zero for search.DefaultBar
}

// Check reports settings that can never work.
func (c SearchConfig) Check() error {
	if !(0 < c.MatchConfidence && c.MatchConfidence <= 1) {
		return fmt.Errorf("--match-confidence must be above 0 and at most 1, such as %v", search.DefaultBar)
	}
	if c.Embed.Kind == embed.Local && c.Embed.URL != "" {
		return errors.New("--embedder-url needs --embedder openai")
	}
	return c.Embed.Check()
}

// A finder keeps what the registry holds ready for searches.
type finder struct {
	SearchConfig
	registry *registry.Registry
	state    *state.State
	index    *semantic.Index // nil if search is lexical by choice

	mu    sync.Mutex // lets one status at a time compare capabilities
	alike struct {
		pairs   []wire.Alike
		of      [][]*registry.Offer
		version uint64 // of the vectors
	}
}

func newFinder(config SearchConfig, r *registry.Registry, s *state.State, dataDir string, logger *slog.Logger) *finder {
	config.Embed.Kind, config.Embed.Log = cmp.Or(config.Embed.Kind, embed.Lexical), logger
	f := &finder{SearchConfig: config, registry: r, state: s}
	if config.Embed.Kind != embed.Lexical {
		f.index = semantic.New(semantic.Config{
			Open:    func(ctx context.Context) (embed.Embedder, error) { return embed.Open(ctx, config.Embed) },
			Shelves: f.shelves, DataDir: dataDir, Logger: logger,
		})
	}
	return f
}

func (f *finder) shelves() []*search.Shelf {
	shelves, _ := f.registry.Shelves(f.state.Current().Policy)
	return shelves
}

// run indexes what is stored while the model loads, and then embeds what comes, until ctx ends.
func (f *finder) run(ctx context.Context) {
	var indexing sync.WaitGroup
	defer indexing.Wait()
	indexing.Go(func() { f.registry.Index(f.state.Current().Policy) })
	if f.index != nil {
		f.index.Run(ctx)
	}
}

// await lets a small catalogue be found by meaning as soon as its registration is answered.
func (f *finder) await(ctx context.Context, node string) {
	if f.index != nil {
		f.index.Await(ctx, f.registry.Shelf(f.state.Current().Policy, node))
	}
}

func (f *finder) status() wire.SearchStatus {
	var model semantic.Status
	if f.index != nil {
		model = f.index.Status()
	}
	status := wire.SearchStatus{Embedder: f.Embed.Kind, Model: model.Model, Problem: model.Problem, Calibrated: model.Calibrated}
	shelves, offers := f.registry.Shelves(f.state.Current().Policy)
	var version uint64
	if model.Space != nil {
		version = model.Space.Table.Version()
		for _, shelf := range shelves {
			status.Pending += shelf.Missing(model.Space.Table)
		}
	}
	if status.Pending > maxPendingForAlike {
		return status // comparing would slow the embedding, and be out of date at once
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	last := &f.alike
	if last.version != version || !slices.EqualFunc(last.of, offers, slices.Equal) {
		last.pairs, last.of, last.version = alike(shelves, offers, model.Space), offers, version
	}
	status.Alike = last.pairs
	return status
}

// alike leaves out capabilities that no channel shows together.
func alike(shelves []*search.Shelf, offers [][]*registry.Offer, space *search.Space) (pairs []wire.Alike) {
	at := func(p search.Place) *registry.Offer { return offers[p.Shelf][p.Index] }
	rivals := func(p, q search.Place) bool {
		a, b := at(p), at(q)
		return a.Capability != b.Capability && a.Rule.Tenant == b.Rule.Tenant &&
			slices.ContainsFunc(a.Rule.Channels, func(channel string) bool { return slices.Contains(b.Rule.Channels, channel) })
	}
	for _, pair := range search.Alike(shelves, space, rivals, maxAlike) {
		a, b := at(pair.A).Capability, at(pair.B).Capability
		pairs = append(pairs, wire.Alike{Capabilities: [2]string{min(a, b), max(a, b)}, Similarity: threeDecimals(pair.Similarity)})
	}
	return pairs
}
