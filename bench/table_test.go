package bench

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

// A series holds the samples of one figure.
type series []float64

// quantile returns the sample of nearest rank.
func (s series) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(q*float64(len(s))))-1]
}

// minus and over pair the samples by round, which cancels the machine's drift.
func (s series) minus(t series) series { return s.zip(t, func(x, y float64) float64 { return x - y }) }
func (s series) over(t series) series  { return s.zip(t, func(x, y float64) float64 { return x / y }) }

func (s series) zip(t series, f func(x, y float64) float64) (out series) {
	for i := range min(len(s), len(t)) {
		out = append(out, f(s[i], t[i]))
	}
	return out
}

// String gives the median and the spread.
func (s series) String() string {
	if len(s) == 0 {
		return "-"
	}
	median := s.quantile(0.5)
	if len(s) == 1 {
		return fmt.Sprintf("%.*f", decimals(median), median)
	}
	return fmt.Sprintf("%.[1]*[2]f ±%.[1]*[3]f", decimals(median), median, (s.quantile(0.75)-s.quantile(0.25))/2)
}

// decimals returns how many of them show x to three digits.
func decimals(x float64) int {
	switch x = math.Abs(x); {
	case x < 10:
		return 2
	case x < 100:
		return 1
	}
	return 0
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

type table struct{ out *tabwriter.Writer }

// newTable starts a table, which takes the place of the benchmark's time per operation.
func newTable(b *testing.B, title string, columns ...any) table {
	b.ReportMetric(0, "ns/op")
	fmt.Printf("\n%s\n", title)
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)}
	t.row(columns...)
	return t
}

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if x, ok := cell.(float64); ok {
			cell = fmt.Sprintf("%.*f", decimals(x), x)
		}
		texts[i] = fmt.Sprint(cell)
	}
	fmt.Fprintln(t.out, strings.Join(texts, "\t"))
}

func (t table) print() {
	t.out.Flush()
	fmt.Println()
}
