package resident

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

func TestThePaceFollowsTheHeap(t *testing.T) {
	debug.SetGCPercent(defaultPercent) // whatever GOGC the tests run with
	await := func(what string, ok func(percent uint64) bool) {
		for giveUp := time.Now().Add(30 * time.Second); !ok(read("/gc/gogc:percent")); runtime.GC() {
			if time.Now().After(giveUp) {
				t.Fatalf("%s has GOGC=%d", what, read("/gc/gogc:percent"))
			}
		}
	}
	Settle()
	await("a small heap", func(percent uint64) bool { return percent > defaultPercent })
	large := make([]byte, minGarbage)
	await("a large heap", func(percent uint64) bool { return percent == defaultPercent })
	runtime.KeepAlive(large)
	await("a heap that has shrunk", func(percent uint64) bool { return percent > defaultPercent })
}

func TestOnlyALargeHubIsCollectedMoreOften(t *testing.T) {
	for live, want := range map[uint64]int{0: percentFor(0), hubGarbage / 2: defaultPercent, 2 * hubGarbage: 50, 100 * hubGarbage: hubPercent} {
		if got := hubPercentFor(live); got != want {
			t.Errorf("with %d bytes live, GOGC is %d, want %d", live, got, want)
		}
	}
}
