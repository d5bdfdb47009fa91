package ledger

import (
	"crypto/sha256"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"irca/internal/wire"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkClaimAndFinish runs distinct calls with 200-byte answers from 32 goroutines.
// bench/ has the same through the real binary, and with a full ledger.
func BenchmarkClaimAndFinish(b *testing.B) {
	for _, kind := range []struct {
		name string
		Claim
	}{
		{"no key", Claim{Effect: wire.Write, Transient: true}},
		{"key", Claim{Effect: wire.Write}},
		{"critical", Claim{Effect: wire.Critical, Transient: true, Exclusive: time.Minute}},
	} {
		b.Run(kind.name, func(b *testing.B) { claimAndFinish(b, kind.Claim) })
	}
}

func claimAndFinish(b *testing.B, like Claim) {
	l, err := Open(Config{Path: filepath.Join(b.TempDir(), "ledger"), Boot: "boot"})
	must(b, err)
	var (
		answer = make([]byte, 200)
		calls  atomic.Int64
		wg     sync.WaitGroup
	)
	b.ResetTimer()
	start := cpuTime(b)
	for range 32 {
		wg.Go(func() {
			for c := like; calls.Add(1) <= int64(b.N); {
				id := wire.NewID()
				c.Key = Key{Caller: "agent", Capability: "bank/transfer", IdempotencyKey: id}
				c.Fingerprint, c.DecisionID, c.FirstBoot = sha256.Sum256([]byte(id)), id, l.cfg.Boot
				ticket, _, err := l.Claim(b.Context(), c)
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
