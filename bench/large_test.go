package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

const resultFormat = `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","content":[{"type":"text","text":"%s"}]}}`

// BenchmarkLargeResult times writes with a large result, and shows what one adds to each sidecar's peak memory.
func BenchmarkLargeResult(b *testing.B) {
	for _, load := range []struct{ size, calls int }{{1 << 20, 10}, {scaled(50 << 20), 1}} {
		text := bytes.Repeat([]byte("0123456789abcdef"), load.size/16)
		upstream := startShopWith(b, func(w http.ResponseWriter, _ *http.Request, request strictjson.Value) {
			w.Header().Set("Content-Type", mcp.JSON)
			fmt.Fprintf(w, resultFormat, request.Get("id").Raw(), text) // in chunks, so that no sidecar knows the length
		})
		intact := func(answer []byte) bool { return bytes.Contains(answer, text) }
		subjects := waysIn(b, upstream, intact)
		subjects = append(subjects, startShop(b, upstream).throughStdio(b, "call_tool on stdio", subjects[len(subjects)-1].prepare))

		t := newTable(b, fmt.Sprintf("Peak resident MB, before and after one write with a result of %d MiB", len(text)>>20),
			"way in", "egress before", "after", "ingress before", "after")
		for _, s := range subjects[1:] {
			egress, ingress := s.processes[0], s.processes[2]
			egressIdle, ingressIdle := egress.megabytes(b, peakResident), ingress.megabytes(b, peakResident)
			s.run(b, 1, s.prepare(1))
			t.row(s.name, egressIdle, egress.megabytes(b, peakResident), ingressIdle, ingress.megabytes(b, peakResident))
		}
		t.print()
		comparePaths(b, fmt.Sprintf("A write with a result of %d MiB", len(text)>>20), subjects, always(load.calls))
	}
}

// BenchmarkStreamedResult times writes that report their progress in many events before they answer.
func BenchmarkStreamedResult(b *testing.B) {
	for _, load := range []struct{ events, calls int }{{100, 40}, {scaled(10_000), 1}} {
		upstream := startShopWith(b, func(w http.ResponseWriter, _ *http.Request, request strictjson.Value) {
			w.Header().Set("Content-Type", mcp.EventStream)
			token := request.Get("params").Get("_meta").Get("progressToken").Raw()
			for i := range load.events {
				fmt.Fprintf(w, `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%d}}`+"\n\n", token, i+1)
				w.(http.Flusher).Flush()
			}
			fmt.Fprintf(w, "data: "+resultFormat+"\n\n", request.Get("id").Raw(), "all done")
		})
		complete := func(answer []byte) bool {
			return bytes.Count(answer, []byte(`"progressToken":"mine"`)) == load.events && bytes.Contains(answer, []byte("all done"))
		}
		comparePaths(b, fmt.Sprintf("A write with %d progress events", load.events), waysIn(b, upstream, complete), always(load.calls))
	}
}

// waysIn returns the subjects of one write that asks for progress: direct, by /mcp/NODE and by call_tool.
func waysIn(b *testing.B, upstream string, isRight func([]byte) bool) []subject {
	repeat := func(c call) func(int) []call {
		c.request.Body = []byte(strings.Replace(string(c.request.Body), `"_meta":{`, `"_meta":{"progressToken":"mine",`, 1))
		return each(func(int) call { return c })
	}
	arguments := order(0, oneItem)
	plain := meshtest.NewCall(durableWrite.tool, arguments)
	return []subject{
		{name: "direct", conns: connect(b, 1, upstream, nil), prepare: repeat(newCall("/mcp", plain, isRight))},
		startShop(b, upstream).through(b, "/mcp/NODE", repeat(newCall("/mcp/shop", plain, isRight))),
		startShop(b, upstream).through(b, "call_tool", repeat(viaCallTool(durableWrite.tool, arguments, isRight))),
	}
}
