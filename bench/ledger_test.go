package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"irca/internal/meshtest"
	"irca/internal/sqlite"
	"irca/internal/wire"
)

// BenchmarkLedger holds an ingress with a day of keys, at 115 writes a second, against one with none.
func BenchmarkLedger(b *testing.B) {
	upstream, size := startUpstream(b, shopTools()), scaled(10_000_000)
	shops := []shop{startShop(b, upstream), startShop(b, upstream)}
	names := []string{"empty", fmt.Sprintf("%d keys", size)}
	full := shops[1].ingress
	editLedger(b, full, `PRAGMA cache_size = -800000;
		WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < ?1)
		INSERT INTO claims SELECT id, id % 100, randomblob(16), x'', randomblob(16), hex(randomblob(16)), ?2 - 8 * (?1 - id), ?2 - 8 * (?1 - id) + 25 * 3600000, 0 FROM n;
		INSERT INTO outcomes SELECT id, 0, zeroblob(200) FROM claims;
		INSERT INTO callers SELECT value, ?1 / 100, 2 * ?1 FROM (WITH RECURSIVE n(value) AS (SELECT 0 UNION ALL SELECT value + 1 FROM n WHERE value < 99) SELECT value FROM n)`,
		size, time.Now().UnixMilli())

	writes := newTable(b, fmt.Sprintf("Writes through an egress. The ingress's CPU at %d connections; the whole path's latency at one.", busy), "ledger", "key", "CPU µs", "calls/s", "p50 µs", "p99 µs")
	var paths []subject
	for i, s := range shops {
		paths = append(paths, s.through(b, names[i], nil))
	}
	measure := func(paths []subject, key string, prepare func(int) []call) {
		for i := range paths {
			paths[i].prepare = prepare
		}
		loaded, alone := compare(b, paths, busy, always(3000)), compare(b, paths, 1, always(1000))
		for i, path := range paths {
			writes.row(path.name, key, loaded[i].cpu["ingress"], loaded[i].perSecond, alone[i].p50, alone[i].p99)
		}
	}
	measure(paths, "none", orders("/mcp/shop", durableWrite.tool, oneItem))
	measure(paths, "given", keyedOrders)

	var restarts [][]any
	for i, s := range shops {
		peak := measured("ingress", s.ingress.Process).megabytes(b, peakResident)
		var stopped, killed series
		for range rounds() {
			s.ingress.Stop()
			stopped = append(stopped, timeResume(b, s.ingress.Process, meshtest.SidecarReady))
			paths[i].run(b, busy, keyedOrders(300))
			s.ingress.Kill()
			killed = append(killed, timeResume(b, s.ingress.Process, meshtest.SidecarReady))
		}
		info, err := os.Stat(filepath.Join(s.ingress.Data, "ledger.db"))
		must(b, err)
		restarts = append(restarts, []any{names[i], peak, float64(info.Size()) / 1e6, stopped, killed})
	}

	// As after a long stop, more has expired than is pruned during the rounds.
	editLedger(b, full, `UPDATE claims SET expires = 0 WHERE id <= ?`, size/10)
	time.Sleep(11 * time.Second) // until pruning begins
	paths[1].name, paths[1].processes = names[1]+", pruning", []process{measured("ingress", full.Process)}
	measure(paths[1:], "given", keyedOrders)
	writes.print()
	fmt.Println("The last row's CPU includes the pruning, which goes on between the calls too.")
	t := newTable(b, "The ingress before it has to prune.", "ledger", "peak MB", "ledger.db MB", "to ready after SIGTERM, ms", "after kill -9, ms")
	for _, row := range restarts {
		t.row(row...)
	}
	t.print()
}

func keyedOrders(n int) []call {
	calls := orders("/mcp/shop", durableWrite.tool, oneItem)(n)
	for _, c := range calls {
		c.request.Header.Set("Idempotency-Key", wire.NewID())
	}
	return calls
}

// editLedger runs statements on the ledger of an ingress, which it stops meanwhile.
func editLedger(b *testing.B, ingress *meshtest.Sidecar, statements string, args ...any) {
	ingress.Stop()
	db, _, err := sqlite.OpenAsIs(filepath.Join(ingress.Data, "ledger.db"))
	must(b, err)
	must(b, db.Write(func(tx *sqlite.Tx) error {
		_, err := tx.Exec(statements, args...)
		return err
	}))
	must(b, db.Close())
	ingress.Resume()
}

// timeResume returns the milliseconds from exec to ready of a process that has ended.
func timeResume(b *testing.B, p *meshtest.Process, ready string) float64 {
	before, start := len(p.Log()), time.Now()
	for p.Start(); !strings.Contains(p.Log()[before:], ready); time.Sleep(time.Millisecond) {
		if p.Ended() || time.Since(start) > meshtest.Patience {
			b.Fatalf("irca %s did not become ready", p.Args[1])
		}
	}
	return millis(time.Since(start))
}
