package bench

import (
	"fmt"
	"testing"
	"time"
)

// BenchmarkSidecarMemory measures new sidecars that have served nothing, and then the peak of each under load.
func BenchmarkSidecarMemory(b *testing.B) {
	upstream := startUpstream(b, shopTools())
	type sizes struct{ idle, idleAnonymous, peak, loadedAnonymous series }
	sidecars := map[string]*sizes{"egress": {}, "ingress": {}}
	meshes := make([]subject, rounds())
	for i := range meshes {
		meshes[i] = startShop(b, upstream).through(b, "whole path", nil)
	}
	time.Sleep(idling)
	for _, s := range meshes {
		sample := func(add func(*sizes, process)) {
			for _, p := range s.processes {
				if of := sidecars[p.role]; of != nil {
					add(of, p)
				}
			}
		}
		sample(func(of *sizes, p process) {
			of.idle, of.idleAnonymous = append(of.idle, p.megabytes(b, resident)), append(of.idleAnonymous, p.megabytes(b, anonymous))
		})
		load := func() {
			for _, k := range kinds {
				s.run(b, busy, orders("/mcp/shop", k.tool, oneItem)(scaled(3000)))
			}
		}
		load()
		sample(func(of *sizes, p process) {
			of.peak, of.loadedAnonymous = append(of.peak, p.megabytes(b, peakResident)), append(of.loadedAnonymous, p.megabytes(b, anonymous))
		})
		if len(sidecars["egress"].peak) == rounds() {
			profile(b, "", s.processes, load)
		}
	}

	roles := []string{"egress", "ingress"}
	t := newTable(b, fmt.Sprintf("Sidecar memory in MB: idle, and after %d small calls of each kind at %d connections.", scaled(3000), busy),
		"", "idle", "of it anonymous", "peak", "anonymous after")
	for _, role := range roles {
		of := sidecars[role]
		t.row(role, of.idle, of.idleAnonymous, of.peak, of.loadedAnonymous)
	}
	t.print()
	goals := newTargets(b)
	for _, role := range roles {
		goals.atMost(role+": resident MB, idle", sidecars[role].idle, 25)
		goals.atMost(role+": resident MB, under load", sidecars[role].peak, 40)
	}
	goals.print()
}
