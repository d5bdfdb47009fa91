//go:build interop

package store

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"irca/internal/postgres/pgtest"
	"irca/internal/wire"
)

// BenchmarkSigns times what one heartbeat from each of 100,000 nodes costs gateways that share a database.
func BenchmarkSigns(b *testing.B) {
	s := must(OpenShared(Database{pgtest.Start(b).NewDatabase(b), must(ParseKeys(oldKey))}, time.Minute))
	defer s.Close()
	signs := make([]Sign, 100_000)
	for i := range signs {
		signs[i] = Sign{Node: fmt.Sprint("worker-", i), Instance: wire.NewID()[:16], Boot: wire.NewID(), Revision: 7, Age: time.Second}
	}
	var sharing, reading time.Duration
	var cursor Cursor
	for b.Loop() {
		for some := range slices.Chunk(signs, 1000) {
			start := time.Now()
			if err := s.ShareSigns("one", SignBatch{Signs: some}); err != nil {
				b.Fatal(err)
			}
			shared := time.Now()
			news := must(s.News("other", cursor))
			if sharing, reading, cursor = sharing+shared.Sub(start), reading+time.Since(shared), news.Next; len(news.Signs) != len(some) {
				b.Fatalf("read %d signs of %d", len(news.Signs), len(some))
			}
		}
	}
	b.ReportMetric(sharing.Seconds()*1000/float64(b.N), "ms-to-share")
	b.ReportMetric(reading.Seconds()*1000/float64(b.N), "ms-for-each-reader")
}
