package semantic

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"irca/gateway/embed"
	"irca/gateway/search"
	"irca/gateway/search/vector"
)

// Vectors that nothing uses are kept, for a server that comes back or is rolled back,
// until they outnumber those in use by this many.
const spareVectors = 1000

// A model is an embedder with what it has embedded. Only one goroutine may add to it.
type model struct {
	embed.Embedder
	search.Space
	cache  *cache // nil if the file cannot be used
	logger *slog.Logger
}

func newModel(embedder embed.Embedder, dataDir string, logger *slog.Logger) *model {
	path := filepath.Join(dataDir, FileName)
	m := &model{Embedder: embedder, Space: search.Space{Table: new(vector.Table)}, logger: logger.With("file", path)}
	cache, stored, err := openCache(path, embedder.Model())
	if err != nil {
		m.logger.Warn("cannot use the cache of vectors, so each start embeds everything again; it is safe to delete", "error", err)
	}
	m.cache = cache
	m.Table.Add(stored)
	return m
}

func (m *model) close() {
	if m.cache != nil {
		m.cache.db.Close()
	}
}

func (m *model) embed(ctx context.Context, passages []*search.Passage) error {
	if len(passages) == 0 {
		return nil
	}
	texts, keys := make([]string, len(passages)), make([]vector.Key, len(passages))
	for i, p := range passages {
		texts[i], keys[i] = p.Text, p.Key
	}
	units, err := m.Passages(ctx, texts)
	if err != nil {
		return err
	}
	return m.add(keys, units)
}

func (m *model) add(keys []vector.Key, units [][]float32) error {
	vectors := map[vector.Key]vector.Vector{}
	for i, unit := range units {
		if len(unit) > vector.MaxDimensions {
			return fmt.Errorf("vectors of %d dimensions, more than %d: %w", len(unit), vector.MaxDimensions, errors.ErrUnsupported)
		}
		vectors[keys[i]] = vector.New(unit)
	}
	if m.cache != nil {
		m.checkCache(m.cache.add(vectors))
	}
	m.Table.Add(vectors)
	return nil
}

// checkCache gives up a cache that fails, such as on a full disk.
func (m *model) checkCache(err error) {
	if err != nil {
		m.logger.Warn("cannot write the cache of vectors, so the next start embeds some again", "error", err)
		m.close()
		m.cache = nil
	}
}

func (m *model) prune(shelves []*search.Shelf) {
	used, held := 0, m.Table.Len()
	for _, shelf := range shelves {
		used += len(shelf.Passages())
	}
	if m.cache != nil {
		held += m.cache.foreign
	}
	// A policy that names no node for a moment must not cost every vector.
	if used == 0 || held <= 2*used+spareVectors {
		return
	}
	wanted := map[vector.Key]bool{}
	for _, pair := range yardsticks() {
		wanted[intentKey(pair[0])], wanted[vector.KeyOf(pair[1])] = true, true
	}
	for _, shelf := range shelves {
		for _, p := range shelf.Passages() {
			wanted[p.Key] = true
		}
	}
	if m.Table.Keep(wanted); m.cache != nil {
		m.cache.foreign = 0
		m.checkCache(m.cache.keep(wanted))
	}
}
