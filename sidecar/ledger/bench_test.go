package ledger

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"irca/internal/sqlite"
	"irca/internal/wire"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// filled returns the configuration of a ledger with that many finished calls, made 100 a second.
func filled(b *testing.B, rows int) Config {
	cfg := Config{Path: filepath.Join(b.TempDir(), "ledger"), Boot: "boot"}
	l, err := Open(cfg)
	must(b, err)
	must(b, l.db.Write(func(tx *sqlite.Tx) error {
		_, err := tx.Exec(`PRAGMA cache_size = -400000;
			WITH RECURSIVE n(id) AS (SELECT 1 WHERE ?1 > 0 UNION ALL SELECT id + 1 FROM n WHERE id < ?1)
			INSERT INTO claims SELECT id, 0, randomblob(16), x'', randomblob(16), hex(randomblob(16)), ?2 - 10 * (?1 - id), ?3 FROM n;
			INSERT INTO outcomes SELECT id, 0, zeroblob(200) FROM claims`,
			rows, time.Now().UnixMilli(), l.expiry(keyRetention))
		return err
	}))
	must(b, l.Close())
	return cfg
}

// BenchmarkClaimAndFinish runs distinct calls with 200-byte answers from 32 goroutines.
func BenchmarkClaimAndFinish(b *testing.B) {
	for _, rows := range []int{0, 1_000_000} {
		b.Run(fmt.Sprintf("rows=%d", rows), func(b *testing.B) {
			cfg := filled(b, rows)
			for _, exclusive := range []time.Duration{0, time.Minute} {
				b.Run(fmt.Sprintf("exclusive=%v", exclusive), func(b *testing.B) { claimAndFinish(b, cfg, exclusive) })
			}
		})
	}
}

func claimAndFinish(b *testing.B, cfg Config, exclusive time.Duration) {
	opening := time.Now()
	l, err := Open(cfg)
	must(b, err)
	opened := time.Since(opening)
	var (
		answer = make([]byte, 200)
		calls  atomic.Int64
		wg     sync.WaitGroup
	)
	b.ResetTimer()
	start := cpuTime(b)
	for range 32 {
		wg.Go(func() {
			for calls.Add(1) <= int64(b.N) {
				id := wire.NewID()
				ticket, _, err := l.Claim(b.Context(), Claim{
					Key:         Key{Caller: "agent", Capability: "bank/transfer", IdempotencyKey: id},
					Fingerprint: sha256.Sum256([]byte(id)), DecisionID: id, FirstBoot: cfg.Boot, Exclusive: exclusive,
				})
				if ticket == nil {
					b.Error("no ticket:", err)
					return
				}
				ticket.Finish(Outcome{Message: answer})
			}
		})
	}
	wg.Wait()
	must(b, l.Close())
	b.ReportMetric(float64((cpuTime(b)-start).Microseconds())/float64(b.N), "cpu-µs/op")
	b.ReportMetric(float64(opened.Microseconds()), "open-µs")
}

// BenchmarkSpend fills a set as 70 seconds of 20,000 tokens each would.
func BenchmarkSpend(b *testing.B) {
	const perSecond, seconds = 20_000, 70
	ids := make([]string, perSecond*seconds)
	for i := range ids {
		ids[i] = wire.NewID()
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before, start := heap(), time.Now()
	for b.Loop() {
		s := NewSpent(time.Now)
		for i, id := range ids {
			if !s.Spend(id, start.Add(time.Duration(seconds+i/perSecond)*time.Second)) {
				b.Fatal("a fresh token was refused")
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(ids)), "ns/token")
	b.ReportMetric((heap()-before)/float64(b.N)/1e6, "MB/set") // each set's timer keeps it alive
	runtime.KeepAlive(ids)
}
