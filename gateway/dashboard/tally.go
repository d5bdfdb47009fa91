package dashboard

import (
	"maps"
	"math"
	"slices"
	"time"
)

// A latency falls in one of eight bins for each doubling, so a quantile is off by under 5%.
const binsPerDoubling = 8

// Counts sum up some calls.
type Counts struct {
	Calls   int `json:"calls"`   // that a sidecar passed to its server, or answered from its ledger
	Failed  int `json:"failed"`  // of those
	Refused int `json:"refused"` // not among Calls

	// From dispatch to the end of the answer. Zero if no call has ended.
	P50 float64 `json:"p50_ms,omitzero"`
	P95 float64 `json:"p95_ms,omitzero"`
	P99 float64 `json:"p99_ms,omitzero"`
}

type tally struct {
	calls, failed, refused int
	latencies              map[int]int // how many, by bin
}

func binOf(latency time.Duration) int {
	return int(math.Round(binsPerDoubling * math.Log2(float64(min(max(latency, time.Microsecond), 24*time.Hour)))))
}

func (t *tally) add(other *tally) {
	t.calls, t.failed, t.refused = t.calls+other.calls, t.failed+other.failed, t.refused+other.refused
	for bin, n := range other.latencies {
		t.addLatencies(bin, n)
	}
}

func (t *tally) addLatencies(bin, n int) {
	if t.latencies == nil {
		t.latencies = map[int]int{}
	}
	t.latencies[bin] += n
}

func (t *tally) counts() Counts {
	bins, total := slices.Sorted(maps.Keys(t.latencies)), 0
	for _, n := range t.latencies {
		total += n
	}
	quantile := func(q float64) float64 {
		seen := 0
		for _, bin := range bins {
			if seen += t.latencies[bin]; float64(seen) >= q*float64(total) {
				return math.Round(math.Exp2(float64(bin)/binsPerDoubling)/1e3) / 1e3
			}
		}
		return 0
	}
	return Counts{t.calls, t.failed, t.refused, quantile(0.5), quantile(0.95), quantile(0.99)}
}

// tallies are the tallies of keys, each made at its first use.
type tallies[K comparable] map[K]*tally

func (ts tallies[K]) of(key K) *tally {
	if ts[key] == nil {
		ts[key] = new(tally)
	}
	return ts[key]
}
