// Package semantic keeps capabilities embedded, in the background, and embeds intents.
// While its model is missing or failing it says why, and searches compare words alone.
package semantic

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"irca/gateway/embed"
	"irca/gateway/search"
	"irca/gateway/search/vector"
)

const (
	// loadGrace is how long after a start requests wait for the model. A cached one loads well within it.
	loadGrace = 2 * time.Second

	// A registration waits so long for the vectors of a catalogue so small.
	catalogueWait  = 3 * time.Second
	smallCatalogue = 256
)

// Config configures an Index.
type Config struct {
	Open    func(context.Context) (embed.Embedder, error) // is tried until it succeeds
	Shelves func() []*search.Shelf                        // everything that should be embedded
	DataDir string
	Logger  *slog.Logger
}

// An Index is safe for concurrent use, and does nothing until it is run.
type Index struct {
	Config
	model   atomic.Pointer[model]  // nil until it has loaded
	problem atomic.Pointer[string] // nil while the model works
	wake    chan struct{}
	tried   context.Context // ends with the first attempt to load, or with loadGrace
	endTry  func()

	mu       sync.Mutex
	progress chan struct{} // is closed and replaced when vectors or a problem come
}

// New returns an Index whose model is loading.
func New(config Config) *Index {
	x := &Index{Config: config, wake: make(chan struct{}, 1), progress: make(chan struct{})}
	x.tried, x.endTry = context.WithTimeout(context.Background(), loadGrace)
	x.problem.Store(new("the model is still loading"))
	return x
}

// Status returns the model's name and space, if it has loaded, and any reason why it is not in use.
func (x *Index) Status() (s Status) {
	if m := x.model.Load(); m != nil {
		s = Status{Model: m.Model(), Space: &m.Space, Calibrated: isCalibrated(m.Model())}
	}
	if problem := x.problem.Load(); problem != nil {
		s.Problem = *problem
	}
	return s
}

// Status is what an operator is told.
type Status struct {
	Model, Problem string
	Calibrated     bool
	Space          *search.Space
}

// working returns the model, or nil if it cannot be used now.
func (x *Index) working(ctx context.Context) *model {
	select {
	case <-x.tried.Done():
	case <-ctx.Done():
	}
	if x.problem.Load() != nil {
		return nil
	}
	return x.model.Load()
}

// Meaning embeds an intent, or returns nil. After one failure, no search waits for the model until it works again.
func (x *Index) Meaning(ctx context.Context, intent string) *search.Meaning {
	m := x.working(ctx)
	if m == nil {
		return nil
	}
	unit, err := m.Query(ctx, search.Gist(intent))
	if err != nil {
		if ctx.Err() == nil {
			x.fail(err)
			x.nudge()
		}
		return nil
	}
	return &search.Meaning{Space: m.Space, Vector: vector.New(unit)}
}

// Await has a shelf embedded, and if little of it is missing waits for that.
func (x *Index) Await(ctx context.Context, shelf *search.Shelf) {
	x.nudge()
	ctx, cancel := context.WithTimeout(ctx, catalogueWait)
	defer cancel()
	for ctx.Err() == nil {
		x.mu.Lock()
		progress := x.progress
		x.mu.Unlock()
		m := x.working(ctx)
		if m == nil {
			return
		}
		if missing := shelf.Missing(m.Table); missing == 0 || missing > smallCatalogue {
			return
		}
		select {
		case <-progress:
		case <-ctx.Done():
		}
	}
}

func (x *Index) nudge() {
	select {
	case x.wake <- struct{}{}:
	default:
	}
}

func (x *Index) announce() {
	x.mu.Lock()
	defer x.mu.Unlock()
	close(x.progress)
	x.progress = make(chan struct{})
}

// fail logs each new problem once.
func (x *Index) fail(err error) {
	problem := err.Error()
	if last := x.problem.Swap(&problem); last == nil || *last != problem {
		x.Logger.Warn("search is lexical until the embedding model works", "error", err)
	}
	x.endTry()
	x.announce()
}
