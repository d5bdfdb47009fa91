// Package resident tunes the memory of a process that serves for a long time.
// It is for commands: a program that embeds irca keeps its own settings.
package resident

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// minGarbage is how much garbage may gather between two collections at least.
// A sidecar's live heap is a few MB, so by itself Go would collect every few hundred calls.
const minGarbage = 14 << 20

// By default Go lets a heap double between collections. Most of a large gateway's is connections and
// catalogues, which stay, so there it may grow by hubGarbage or by hubPercent, whichever is more.
const hubGarbage, hubPercent = 32 << 20, 15

// defaultPercent is Go's own GOGC.
const defaultPercent = 100

// Settle is for a process that has finished starting. It gives back what that
// took: the garbage, and the pages of the binary that it ran through. From then
// on a small heap is collected less often, unless GOGC says otherwise.
func Settle() { settle(percentFor) }

// SettleHub is Settle for a gateway, whose large heap is also collected more often.
func SettleHub() { settle(hubPercentFor) }

func settle(percentFor func(live uint64) int) {
	debug.FreeOSMemory()
	if read("/gc/gogc:percent") == defaultPercent {
		pace(defaultPercent, percentFor)
	}
	unmapBinary()
}

// pace runs again after each collection.
func pace(current int, percentFor func(live uint64) int) {
	percent := percentFor(read("/gc/heap/live:bytes"))
	if percent != current { // setting it stops the world
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), func(current int) { pace(current, percentFor) }, percent)
}

func percentFor(live uint64) int {
	const step, most = 50, 400
	return min(max(int(minGarbage*100/max(live, 1))/step*step, defaultPercent), most)
}

func hubPercentFor(live uint64) int {
	return min(percentFor(live), max(int(hubGarbage*100/max(live, 1)), hubPercent))
}

func read(metric string) uint64 {
	sample := []metrics.Sample{{Name: metric}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
