package bench

import (
	"bytes"
	"flag"
	"fmt"
	"net"
	"slices"
	"testing"

	"irca/internal/hop"
	"irca/internal/meshtest"
)

var fastMCPPython = flag.String("fastmcp", "../.venv/bin/python", "`interpreter` that has FastMCP")

// BenchmarkFastMCP compares a real server's throughput behind the whole mesh with its own.
func BenchmarkFastMCP(b *testing.B) {
	address := meshtest.FreeAddress(b)
	_, port, err := net.SplitHostPort(address)
	must(b, err)
	server := meshtest.Spawn(b, *fastMCPPython, "fastmcp/shop.py", port)
	awaitListener(b, server, address)

	calls := func(path, tool string) func(int) []call {
		return each(func(i int) call {
			want := fmt.Appendf(nil, `"text":"AB-1000 for customer %d in EUR"`, i+1)
			return newCall(path, meshtest.NewCall(tool, order(i, oneItem)), func(answer []byte) bool { return bytes.Contains(answer, want) })
		})
	}
	// The server closes a connection that has waited 5 s, as one does between its rounds.
	direct := hop.NewClient(hop.ClientConfig{Network: "tcp", Address: address})
	b.Cleanup(direct.Close)
	subjects := []subject{{name: "direct", conns: slices.Repeat([]hop.Handler{direct}, busy), prepare: calls("/mcp", scopedRead.tool)}}
	for _, k := range kinds {
		subjects = append(subjects, startShop(b, address).through(b, k.name, calls("/mcp/shop", k.tool)))
	}
	// Python's speed drifts within seconds, so the rounds are shorter and more.
	results := compareOver(b, 3*rounds(), subjects, busy, always(300))

	t := newTable(b, fmt.Sprintf("A FastMCP server behind egress, gateway and ingress, at %d connections, over %d rounds.", busy, 3*rounds()),
		"", "calls/s", "p50 µs", "egress CPU µs", "gateway CPU µs", "ingress CPU µs")
	for i, r := range results {
		t.row(subjects[i].name, r.perSecond, r.p50, r.cpu["egress"], r.cpu["gateway"], r.cpu["ingress"])
	}
	t.print()
	goals := newTargets(b)
	for i, r := range results[1:] {
		goals.atLeast(kinds[i].name+": throughput ÷ direct", r.perSecond.over(results[0].perSecond), 0.8)
	}
	goals.print()
}
