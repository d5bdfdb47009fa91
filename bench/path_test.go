package bench

import (
	"fmt"
	"strings"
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

// BenchmarkShapes sends large arguments that are not many small objects, as BenchmarkPath's are.
func BenchmarkShapes(b *testing.B) {
	upstream := startUpstream(b, []string{`{"name":"order","inputSchema":{"type":"object","properties":{` +
		`"text":{"type":"string","minLength":1},"numbers":{"type":"array","items":{"type":"number","exclusiveMinimum":-1,"maximum":1e6}}}}}`})
	repeat := func(s string) string { return strings.Repeat(s, scaled(4<<20)/len(s)) }
	var subjects []subject
	for _, shape := range []struct{ name, arguments string }{
		{"base64", `{"text":"` + repeat("iVBORw0KGgo/+AAA") + `"}`},
		{"source code", `{"text":"` + repeat(`\tif name == \"\" {\n\t\treturn errors.New(\"no name\")\n\t}\n`) + `"}`},
		{`\u escapes`, `{"text":"` + repeat(`\u4f60\u597d, caf\u00e9 `) + `"}`},
		{"numbers", `{"numbers":[` + repeat("-0.01234567891234567,512,1.5e-7,0.25,") + `0]}`},
	} {
		calls := func(path string) func(int) []call {
			return each(func(int) call {
				return newCall(path, meshtest.NewCall(durableWrite.tool, shape.arguments), echoes(shape.arguments))
			})
		}
		subjects = append(subjects,
			subject{name: shape.name + ", direct", conns: connect(b, 1, upstream, nil), prepare: calls("/mcp")},
			startShop(b, upstream).through(b, shape.name+", /mcp/NODE", calls("/mcp/shop")))
	}
	comparePaths(b, fmt.Sprintf("A write with %d kB of arguments", scaled(4<<20)/1000), subjects, always(2))
}

func callToolOrders(tool string, size int) func(n int) []call {
	return each(func(i int) call {
		arguments := order(i, size)
		return viaCallTool(tool, arguments, echoes(arguments))
	})
}

func viaCallTool(tool, arguments string, isRight func([]byte) bool) call {
	return newCall(egress.PathTools, meshtest.NewCall(egress.CallTool, fmt.Sprintf(`{"capability":"shop/%s","arguments":%s}`, tool, arguments)), isRight)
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
