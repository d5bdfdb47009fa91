package ahead

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestMapKeepsOrderAndLeavesNoWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		jobs := rand.New(rand.NewPCG(1, 2)).Perm(3 * maxWindow)
		for wanted := 1; wanted <= len(jobs)+1; wanted++ {
			var started, ended atomic.Int64
			var got []int
			for result := range Map(slices.Values(jobs), func(job int) int {
				started.Add(1)
				defer ended.Add(1)
				time.Sleep(time.Duration(job))
				return job
			}) {
				if got = append(got, result); len(got) == wanted {
					break
				}
			}
			if !slices.Equal(got, jobs[:min(wanted, len(jobs))]) || started.Load() != ended.Load() || int(started.Load()) >= wanted+maxWindow {
				t.Fatalf("for %d results, %d jobs started and %d ended: %v", wanted, started.Load(), ended.Load(), got)
			}
		}
	})
}
