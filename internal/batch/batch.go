// Package batch lets goroutines that are ready to run at the same moment share
// work that is cheaper by the dozen. Nobody waits for a timer or for company.
package batch

import (
	"runtime"
	"sync"
)

const (
	// MaxSize is the most items in one batch.
	MaxSize   = 64
	maxYields = 4
	// maxRest is the most items that go alone after yields that gathered nobody.
	// A yield wakes an idle thread, which a quiet process should seldom pay for.
	maxRest = 63
)

// A Group runs a function over the items of concurrent calls of Do.
type Group[T any] struct {
	run func(items []T)

	mu      sync.Mutex
	open    *round[T] // takes items while its first goroutine yields
	rest    int       // doubles with each yield in vain
	resting int       // what is left of it
}

type round[T any] struct {
	items []T
	done  sync.WaitGroup
}

// New returns a group. Calls of run may overlap.
func New[T any](run func(items []T)) *Group[T] { return &Group[T]{run: run} }

// Do returns once run has been given item, with or without others.
func (g *Group[T]) Do(item T) {
	g.mu.Lock()
	if r := g.open; r != nil && len(r.items) < MaxSize {
		r.items = append(r.items, item)
		g.mu.Unlock()
		r.done.Wait()
		return
	}
	if g.resting > 0 {
		g.resting--
		g.mu.Unlock()
		g.run([]T{item})
		return
	}
	r := &round[T]{items: append(make([]T, 0, 16), item)}
	r.done.Add(1)
	defer r.done.Done()
	g.open = r
	g.mu.Unlock()

	g.gather(r)
	g.run(r.items)
}

// gather yields for as long as that brings company, and closes the round.
func (g *Group[T]) gather(r *round[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for range maxYields {
		had := len(r.items)
		g.mu.Unlock()
		runtime.Gosched()
		g.mu.Lock()
		if len(r.items) == had {
			break
		}
	}
	if g.open == r {
		g.open = nil
	}
	if len(r.items) == 1 {
		g.resting, g.rest = g.rest, min(2*g.rest+1, maxRest)
	} else {
		g.rest = 0
	}
}
