package registry

import (
	"sync/atomic"
	"time"

	"irca/identity"
	"irca/xds"
)

const (
	// lease is how long an instance counts as alive after it acknowledged a
	// heartbeat. It lets two go missing, and bridges a reconnection.
	lease = 3*xds.HeartbeatInterval + time.Second

	// forgetAfter is how long a silent instance's tools are "unavailable" rather than unknown.
	forgetAfter = 24 * time.Hour
)

// A presence is the latest sign of life from an instance.
type presence struct{ atomic.Pointer[sign] }

type sign struct {
	at       time.Time
	boot     string
	revision uint64 // that it enforces
	left     bool   // it said that it was exiting
	assumed  bool   // from what the store has of it, until it is heard from
}

func newPresence(s sign) *presence {
	p := new(presence)
	p.Store(&s)
	return p
}

func (i *instance) connected(now time.Time) bool {
	s := i.presence.Load()
	return !s.left && now.Sub(s.at) < lease
}

// healthy is false between an instance's restart and its next registration,
// when a DET for the registered boot would be refused.
func (i *instance) healthy(now time.Time) bool {
	return i.serving && i.connected(now) && i.presence.Load().boot == i.target.Boot
}

// Acknowledged notes that an instance is alive and enforcing a revision.
func (r *Registry) Acknowledged(peer identity.Peer, boot string, revision uint64) {
	if i := r.revive(peer); i != nil {
		r.note(peer.Name, i, sign{at: r.now(), boot: boot, revision: revision})
	}
}
