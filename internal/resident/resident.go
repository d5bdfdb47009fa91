// Package resident tunes the memory of a process that serves for a long time.
// It is for commands: a program that embeds irca keeps its own settings.
package resident

import (
	"runtime"
	"runtime/debug"
)

// headroom is how much more garbage may gather between two collections. A
// sidecar's live heap is a few MB, so by itself Go would collect every few hundred calls.
const headroom = 6 << 20

// Serve runs serve, which calls started once it is ready. That gives back what
// starting took: its garbage, and the pages of the binary that it ran through,
// many of which are never needed again.
func Serve(serve func(started func()) error) error {
	// The collector counts this as live. Nothing touches it, so it is never resident.
	defer runtime.KeepAlive(make([]byte, headroom))
	return serve(func() {
		debug.FreeOSMemory()
		unmapBinary()
	})
}
