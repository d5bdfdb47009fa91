package bench

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"irca/internal/hop"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

// BenchmarkDashboard times what the dashboard's pages ask of a gateway, in a small mesh and a large one.
func BenchmarkDashboard(b *testing.B) {
	t := newTable(b, "The dashboard's requests, one at a time. Each node has registered two tools.", "nodes", "request", "ms", "gateway CPU ms", "kB")
	for _, size := range []int{50, scaled(5000)} {
		m := meshtest.Start(b, shopPolicy, profilingFlags()...)
		tools := generatedTools(2 * size)
		inParallel(b, busy, size, func(_ context.Context, _, i int) error {
			node := m.Enrol(workerName(i))
			defer node.HTTP.CloseIdleConnections()
			offered := []wire.Tool{{Definition: []byte(tools[2*i])}, {Definition: []byte(tools[2*i+1])}}
			if a := node.Ask(wire.PathRegister, wire.Registration{Address: "127.0.0.1:1", Boot: "1", Tools: offered}); a.Status != http.StatusOK {
				return fmt.Errorf("register: %v", a)
			}
			return nil
		})
		var link wire.Link
		m.Post(wire.PathLink, wire.LinkRequest{TTLSeconds: 3600}, &link)
		conn, gateway := connect(b, 1, strings.TrimPrefix(link.URL, "http://"), nil)[0], measured("gateway", m.Gateway)
		name, _ := generatedTool(0)
		capability, total := workerName(0)+"/"+name, func(n int) string { return fmt.Sprintf(`"total":%d`, n) }
		for _, page := range []struct{ name, path, want string }{
			{"/topology", "/topology", fmt.Sprintf(`"name":%q`, workerName(size-1))},
			{"summary, on each page", "/api/summary", `"shop.example"`},
			{"catalogue", "/api/catalogue", total(2 * size)},
			{"catalogue, searched", "/api/catalogue?q=" + capability, total(1)},
			{"one capability", "/api/capability?name=" + capability, `"inputSchema"`},
			{"what a node reaches", "/api/reach?from=" + workerName(1), `{"caller":"worker-1","capability":"worker-`},
			{"who reaches a tool", "/api/reach?to=" + capability, total(size)},
			{"pending", "/api/pending", total(0)},
			{"decisions", "/api/decisions", `"records"`},
			{"rates", "/api/rates", `"series"`},
		} {
			var kilobytes float64
			ask := call{&hop.Request{Method: http.MethodGet, Path: page.path, Header: hop.Header{{Name: "Authorization", Value: "Bearer " + link.Token}}}, func(answer []byte) bool {
				kilobytes = float64(len(answer)) / 1e3
				return bytes.Contains(answer, []byte(page.want))
			}}
			var elapsed, cpu series
			for range 3 * rounds() {
				var took time.Duration
				cpu = append(cpu, millis(cpuOver(b, gateway, func() {
					var err error
					took, err = ask.time(b.Context(), conn)
					must(b, err)
				})))
				elapsed = append(elapsed, millis(took))
			}
			t.row(size, page.name, elapsed, cpu, kilobytes)
		}
		t.row(size, fmt.Sprintf("(the gateway peaked at %.0f MB)", gateway.megabytes(b, peakResident)), "", "", "")
	}
	t.print()
}
