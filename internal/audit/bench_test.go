package audit

import (
	"runtime"
	"testing"

	"irca/internal/wire"
)

// dispatch returns a record as large as that of a call.
func dispatch() *Record {
	id := wire.NewID
	return &Record{
		Event: Dispatched, ID: id(), Caller: "credit-agent", Instance: id()[:16], Capability: "bank/fetch_score",
		Effect: wire.Read, Channel: "finance", DET: id(), ParamsDigest: id() + id(), SchemaDigest: id() + id(),
		Revision: 42, TraceID: id(),
	}
}

func benchLog(b *testing.B, records int) *Log {
	l, err := Open(Config{Dir: b.TempDir(), Name: testName, Key: testKey})
	check(b, err)
	b.Cleanup(func() { check(b, l.Close()) })
	for range records {
		check(b, l.Append(dispatch()))
	}
	b.ReportAllocs()
	return l
}

func BenchmarkAppend(b *testing.B) {
	l, r := benchLog(b, 0), dispatch()
	for b.Loop() {
		if err := l.Append(r); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkEncode is Append's work besides the write.
func BenchmarkEncode(b *testing.B) {
	r, k, buffer := dispatch(), origin(), make([]byte, 0, maxLine)
	b.ReportAllocs()
	for b.Loop() {
		body := r.appendBody(buffer)
		k = k.next(body)
		appendEnd(body, k)
	}
}

func BenchmarkCommit32(b *testing.B) {
	l := benchLog(b, 0)
	b.SetParallelism(max(32/runtime.GOMAXPROCS(0), 1))
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for r := dispatch(); pb.Next(); {
			if err := l.Commit(r); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const n = 100_000
	l, last := benchLog(b, n-1), dispatch()
	check(b, l.Commit(last))
	check(b, l.Close())
	run := func(name string, lines int, read func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				read(b)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*lines), "ns/record")
		})
	}
	run("Verify", n, func(b *testing.B) { wantSound(b, l.dir) })
	run("FindID", n, func(b *testing.B) {
		if found := records(b, l.dir, Filter{ID: last.DET}); len(found) != 1 {
			b.Fatal(found)
		}
	})
	run("BatchAtTail", 100, func(b *testing.B) {
		if batch, err := l.Batch(last.Seq-100, MaxBatchBytes); len(batch) == 0 {
			b.Fatal(err)
		}
	})
}

// BenchmarkAccept is the gateway's work on a shipped record, in full batches.
func BenchmarkAccept(b *testing.B) {
	l := benchLog(b, 2000)
	check(b, l.Close())
	batch, err := l.Batch(0, MaxBatchBytes)
	check(b, err)
	for b.Loop() {
		m, err := OpenMirror(b.TempDir(), testName, testPublic, Limits{})
		check(b, err)
		check(b, m.Accept(batch))
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*2000), "ns/record")
}
