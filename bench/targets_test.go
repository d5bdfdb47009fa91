package bench

import (
	"fmt"
	"testing"
)

// Targets is a table that holds medians against what the project aims for. A miss does not fail the benchmark.
type targets struct{ table }

func newTargets(b *testing.B) targets {
	return targets{newTable(b, "Targets", "", "measured", "target", "")}
}

func (t targets) atMost(what string, s series, limit float64) {
	t.judge(what, s, fmt.Sprint("≤ ", limit), s.quantile(0.5) <= limit)
}

func (t targets) atLeast(what string, s series, limit float64) {
	t.judge(what, s, fmt.Sprint("≥ ", limit), s.quantile(0.5) >= limit)
}

func (t targets) judge(what string, s series, target string, met bool) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	t.row(what, s, target, verdict)
}
