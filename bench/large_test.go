package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

// BenchmarkLargeResult shows what one large result adds to each sidecar's peak memory.
func BenchmarkLargeResult(b *testing.B) {
	text := bytes.Repeat([]byte("0123456789abcdef"), scaled(50<<20)/16)
	upstream := startShopWith(b, func(w http.ResponseWriter, _ *http.Request, request strictjson.Value) {
		w.Header().Set("Content-Type", mcp.JSON)
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","content":[{"type":"text","text":"%s"}]}}`, request.Get("id").Raw(), text)
	})

	t := newTable(b, fmt.Sprintf("Peak resident MB, before and after one write with a result of %d MiB", len(text)>>20),
		"way in", "egress before", "after", "ingress before", "after")
	intact := func(answer []byte) bool { return bytes.Contains(answer, text) }
	direct := newCall("/mcp/shop", meshtest.NewCall("order", order(0, oneItem)), intact)
	wrapped := newCall("/mcp", meshtest.NewCall("call_tool", `{"capability":"shop/order","arguments":`+order(0, oneItem)+"}"), intact)
	for _, way := range []struct {
		name    string
		through func(shop, *testing.B, string, func(int) []call) subject
		call    call
	}{{"/mcp/NODE", shop.through, direct}, {"call_tool", shop.through, wrapped}, {"call_tool on stdio", shop.throughStdio, wrapped}} {
		s := way.through(startShop(b, upstream), b, way.name, nil)
		peak := func(role string) float64 {
			return s.processes[slices.IndexFunc(s.processes, func(p process) bool { return p.role == role })].megabytes(b, peakResident)
		}
		egress, ingress := peak("egress"), peak("ingress")
		_, err := way.call.time(b.Context(), s.conns[0])
		must(b, err)
		t.row(way.name, egress, peak("egress"), ingress, peak("ingress"))
	}
	t.print()
}
