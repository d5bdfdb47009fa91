// Package ahead spreads the work on a sequence over the cores, and keeps its order.
package ahead

import (
	"iter"
	"runtime"
)

// maxWindow bounds the jobs, and so the memory, that a Map has under way.
const maxWindow = 16

// Map yields work(job) for each job, in order, while later ones are worked on.
// No work is running when the loop over it ends.
func Map[J, R any](jobs iter.Seq[J], work func(J) R) iter.Seq[R] {
	return func(yield func(R) bool) {
		var results []chan R
		next := func() R {
			first := results[0]
			results = results[1:]
			return <-first
		}
		defer func() {
			for len(results) > 0 {
				next()
			}
		}()
		window := min(4*runtime.GOMAXPROCS(0), maxWindow)
		for job := range jobs {
			result := make(chan R, 1)
			go func() { result <- work(job) }()
			if results = append(results, result); len(results) == window && !yield(next()) {
				return
			}
		}
		for len(results) > 0 && yield(next()) {
			continue
		}
	}
}
