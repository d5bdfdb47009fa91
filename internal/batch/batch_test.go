package batch

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestEachItemRunsOnceBeforeDoReturns(t *testing.T) {
	var largest atomic.Int64
	g := New(func(counts []*int) {
		if len(counts) > MaxSize {
			t.Errorf("a batch of %d", len(counts))
		}
		largest.Store(max(largest.Load(), int64(len(counts))))
		for _, count := range counts {
			*count++
		}
	})
	var callers sync.WaitGroup
	for range 4 * MaxSize {
		callers.Go(func() {
			for range 100 {
				count := 0
				if g.Do(&count); count != 1 {
					t.Errorf("an item had run %d times", count)
				}
				runtime.Gosched()
			}
		})
	}
	if callers.Wait(); largest.Load() < 2 {
		t.Error("no items ran together")
	}
}

func TestALoneCallerSeldomYields(t *testing.T) {
	g, yields := New(func([]int) {}), 0
	for range 100 * maxRest {
		if g.resting == 0 {
			yields++
		}
		g.Do(0)
	}
	if yields > 110 {
		t.Errorf("%d yields", yields)
	}
}
