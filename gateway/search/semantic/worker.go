package semantic

import (
	"context"
	"errors"
	"time"

	"irca/gateway/search"
	"irca/gateway/search/vector"
)

const (
	batchSize = 32

	// idlePoll is how soon a change of policy is noticed. A registration is at once.
	idlePoll = 250 * time.Millisecond

	firstRetry, lastRetry = time.Second, 30 * time.Second

	// refusalRest is how long a text that the model has refused is left alone.
	refusalRest = 5 * time.Minute
)

// A worker is the state of Run.
type worker struct {
	*Index
	loaded  *model // even if it is not yet fit to use
	refused map[vector.Key]bool
}

// Run loads the model and embeds what is missing, until ctx ends.
func (x *Index) Run(ctx context.Context) {
	w := worker{Index: x, refused: map[vector.Key]bool{}}
	defer func() {
		if x.endTry(); w.loaded != nil {
			w.loaded.close()
		}
	}()
	forgive := time.NewTicker(refusalRest)
	defer forgive.Stop()
	for retry := firstRetry; ctx.Err() == nil; {
		pause, wake := idlePoll, x.wake
		switch busy, err := w.step(ctx); {
		case ctx.Err() != nil:
		case errors.Is(err, errors.ErrUnsupported):
			x.fail(err)
			return
		case err != nil:
			x.fail(err)
			pause, wake, retry = retry, nil, min(2*retry, lastRetry)
		case busy:
			pause = 0
			fallthrough
		default:
			retry = firstRetry
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-time.After(pause):
		case <-forgive.C:
			clear(w.refused)
		}
	}
}

// step embeds one batch, and reports whether there was one.
func (w *worker) step(ctx context.Context) (busy bool, err error) {
	if w.problem.Load() != nil {
		if err := w.recover(ctx); err != nil {
			return false, err
		}
	}
	shelves := w.Shelves()
	batch := w.nextBatch(shelves)
	if len(batch) == 0 {
		w.loaded.prune(shelves)
		return false, nil
	}
	defer w.announce()
	if w.loaded.embed(ctx, batch) == nil {
		return true, nil
	}
	// If the model is well, a text is at fault, and must not hold up the others.
	for i, p := range batch {
		if w.loaded.embed(ctx, batch[i:i+1]) != nil {
			if err := w.probe(ctx); err != nil {
				return false, err
			}
			w.refused[p.Key] = true
		}
	}
	return true, nil
}

func (w *worker) probe(ctx context.Context) error {
	_, err := w.loaded.Query(ctx, "irca")
	return err
}

// recover loads the model, or sees whether it works again.
func (w *worker) recover(ctx context.Context) error {
	if w.loaded == nil {
		embedder, err := w.Open(ctx)
		if err != nil {
			return err
		}
		w.loaded = newModel(embedder, w.DataDir, w.Logger)
	} else if err := w.probe(ctx); err != nil {
		return err
	}
	if w.model.Load() == nil {
		if err := w.loaded.fitScale(ctx); err != nil {
			return err
		}
		w.model.Store(w.loaded)
	}
	w.problem.Store(nil)
	w.endTry()
	w.Logger.Info("search is semantic", "model", w.loaded.Model(), "stored_vectors", w.loaded.Table.Len())
	return nil
}

// nextBatch takes from the shelf that lacks least, so that a small catalogue never waits for a large one.
func (w *worker) nextBatch(shelves []*search.Shelf) (batch []*search.Passage) {
	least := 0
	for _, shelf := range shelves {
		missing := shelf.Missing(w.loaded.Table)
		if missing == 0 || len(batch) > 0 && missing >= least {
			continue
		}
		var some []*search.Passage
		for p := range shelf.Unembedded(w.loaded.Table) {
			if !w.refused[p.Key] {
				if some = append(some, p); len(some) == batchSize {
					break
				}
			}
		}
		if len(some) > 0 {
			batch, least = some, missing
		}
	}
	return batch
}
