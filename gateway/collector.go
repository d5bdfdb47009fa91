package gateway

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

// By default Go lets the heap double between collections. Most of a large gateway's is connections and
// catalogues, which stay, so there it may grow by minGarbage or by minGCPercent, whichever is more.
const (
	minGarbage   = 32 << 20
	minGCPercent = 15
)

func paceCollector() error {
	if os.Getenv("GOGC") != "" {
		return nil
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	live := max(samples[0].Value.Uint64()+samples[1].Value.Uint64(), minGarbage)
	if percent := max(100*minGarbage/live, minGCPercent); percent != samples[2].Value.Uint64() { // setting it stops the world
		debug.SetGCPercent(int(percent))
	}
	return nil
}
