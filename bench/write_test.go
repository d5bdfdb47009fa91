package bench

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"irca/internal/hop"
	"irca/internal/meshtest"
)

// syncsPerWrite is how many fsyncs a write waits for, one after another: the
// gateway's record and the ingress's.
const syncsPerWrite = 2

// BenchmarkWriteLatency holds what the whole path adds to a write against one bare hop and the disk.
func BenchmarkWriteLatency(b *testing.B) {
	upstream := startUpstream(b, shopTools())
	subjects := []subject{
		directly(b, upstream), newRivals(b, upstream).bare(b).subject, syncing(b),
		startShop(b, upstream).through(b, "egress, gateway and ingress", orders("/mcp/shop", durableWrite.tool, oneItem)),
	}
	results := compare(b, subjects, 1, always(1000))
	direct, bare, disk, mesh := results[0], results[1], results[2], results[3]

	t := newTable(b, "A durable write, at one connection.", "", "p50 µs", "p99 µs", "egress CPU µs", "gateway CPU µs", "ingress CPU µs")
	for i, r := range results {
		t.row(subjects[i].name, r.p50, r.p99, r.cpu["egress"], r.cpu["gateway"], r.cpu["ingress"])
	}
	t.print()

	added, oneHop := mesh.p50.minus(direct.p50), bare.p50.minus(direct.p50)
	allowed := oneHop.zip(disk.p50, func(oneHop, sync float64) float64 { return 5*oneHop + syncsPerWrite*sync })
	goals := newTargets(b)
	goals.row("added p50, µs", added, allowed, "")
	goals.atMost(fmt.Sprintf("added p50 ÷ (5 bare hops + %d fsyncs)", syncsPerWrite), added.over(allowed), 1)
	goals.print()
}

// syncing returns a subject that appends each request to a file, on the disk that the mesh uses, and syncs it.
func syncing(b *testing.B) subject {
	file, err := os.Create(filepath.Join(b.TempDir(), "log"))
	must(b, err)
	b.Cleanup(func() { must(b, file.Close()) })
	disk := hop.HandlerFunc(func(_ context.Context, req *hop.Request) (*hop.Response, error) {
		if _, err := file.Write(req.Body); err != nil {
			return nil, err
		}
		return hop.Reply(http.StatusOK, "", nil), file.Sync()
	})
	return subject{name: "one append and fsync", conns: []hop.Handler{disk}, prepare: each(func(i int) call {
		return newCall("", meshtest.NewCall(durableWrite.tool, order(i, oneItem)), func(answer []byte) bool { return len(answer) == 0 })
	})}
}
