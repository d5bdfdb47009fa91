package bench

import (
	"fmt"
	"testing"

	"irca/internal/meshtest"
	"irca/sidecar/egress"
)

// BenchmarkPath measures calls as an agent makes them: through egress, gateway and ingress.
func BenchmarkPath(b *testing.B) {
	upstream := startUpstream(b, shopTools())
	for _, load := range []struct {
		name        string
		size, calls int
	}{{"small", oneItem, 500}, {"1KiB", 1 << 10, 400}, {"64KiB", 64 << 10, 40}, {"4MiB", 4 << 20, 1}} {
		b.Run(load.name, func(b *testing.B) {
			subjects := []subject{{name: "direct", conns: connect(b, 1, upstream, nil), prepare: orders("/mcp", scopedRead.tool, load.size)}}
			for _, k := range kinds {
				subjects = append(subjects,
					startShop(b, upstream).through(b, k.name+", /mcp/NODE", orders("/mcp/shop", k.tool, load.size)),
					startShop(b, upstream).through(b, k.name+", call_tool", callToolOrders(k.tool, load.size)))
				if load.size == oneItem {
					subjects = append(subjects, startShop(b, upstream).throughStdio(b, k.name+", call_tool on stdio", callToolOrders(k.tool, load.size)))
				}
			}
			comparePaths(b, fmt.Sprintf("Whole path: %d bytes of arguments", len(order(0, load.size))), subjects, always(load.calls))
		})
	}
}

func callToolOrders(tool string, size int) func(n int) []call {
	return each(func(i int) call {
		arguments := order(i, size)
		request := meshtest.NewCall(egress.CallTool, fmt.Sprintf(`{"capability":"shop/%s","arguments":%s}`, tool, arguments))
		return newCall(egress.PathTools, request, echoes(arguments))
	})
}

func comparePaths(b *testing.B, title string, subjects []subject, calls func(subject) int) {
	results := compare(b, subjects, 1, calls)
	t := newTable(b, title+", at one connection.",
		"", "calls a round", "p50 µs", "p99 µs", "egress CPU µs", "gateway CPU µs", "ingress CPU µs", "peak MB of each")
	for i, s := range subjects {
		r, peaks := results[i], ""
		for _, p := range s.processes {
			peaks += fmt.Sprintf("%-5.0f", p.megabytes(b, peakResident))
		}
		t.row(s.name, calls(s), r.p50, r.p99, r.cpu["egress"], r.cpu["gateway"], r.cpu["ingress"], peaks)
	}
	t.print()
}
