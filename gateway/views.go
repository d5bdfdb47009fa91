package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"irca/gateway/registry"
	"irca/gateway/state"
	"irca/identity"
	"irca/internal/policy"
	"irca/internal/wire"
	"irca/xds"
	xdsserver "irca/xds/server"
)

// views decides what each sidecar learns over xDS.
type views struct {
	g     *gateway
	index denialIndex
}

func (v *views) Check(peer identity.Peer) error { return v.g.identity.source.Check(peer, v.g.Now()) }

func (v *views) Admits(peer identity.Peer) bool {
	return v.viewerAt(peer, v.g.state.Current()).node.Policy != nil
}

func (v *views) Age() time.Duration { return v.g.state.Age() }

func (v *views) Acknowledged(peer identity.Peer, boot string, revision uint64) {
	v.g.registry.Acknowledged(peer, boot, revision)
}

// Resumed catches a whole data directory that was rolled back, which nothing in it can show.
func (v *views) Resumed(peer identity.Peer, revision uint64) {
	if current := v.g.state.Current().Revision; revision > current {
		warning := fmt.Sprintf("instance %s of %s had revision %d when the store was at %d. If the data directory was rolled back, "+
			"later revocations are undone: make them again, and run `irca rotate --leaked`", peer.Instance, peer.Name, revision, current)
		if v.g.witness.rollback.CompareAndSwap(nil, &warning) {
			v.g.Logger.Error("the store seems to be an old copy", "evidence", warning)
		}
	}
}

func (v *views) Follow(peer identity.Peer) func() xdsserver.View {
	return (&follower{views: v, peer: peer, sent: serials{}}).next
}

// A follower knows what one stream has been sent, so that a revision costs it only what that changes.
type follower struct {
	*views
	peer identity.Peer
	last viewer
	sent serials // of the denials
}

func (f *follower) next() xdsserver.View {
	s := f.g.state.Current()
	if f.last.state == s && f.last.edition == f.g.registry.Edition(f.peer.Name) {
		return xdsserver.View{Revision: s.Revision}
	}
	was, now := f.last, f.viewerAt(f.peer, s)
	f.last = now
	view := xdsserver.View{Revision: s.Revision}
	note := func(d wire.Denial, had, needs bool) {
		if needs && !had {
			view.Denied = append(view.Denied, d)
		} else if had && !needs {
			view.Lifted = append(view.Lifted, d)
		}
	}
	// A revoked instance has to hear of it, to stop serving, and of nothing else.
	note(wire.Denial{Kind: wire.KindInstance, Name: f.peer.Instance, Node: f.peer.Name}, was.revoked, now.revoked)
	if was.state == nil || was.state.Keys != s.Keys {
		view.Keys = &xds.Keys{DET: s.Keys.VerificationKeys(), OldestIssuer: s.Keys.OldestIssuer}
	}
	if was.state != nil {
		for _, c := range f.index.changes(f.g.registry, was.state, s) {
			had, needs := c.before != nil && f.sent.swap(c.before.Serial, false), c.after.Record != nil && now.needs(c.after)
			if note(c.denial, had, needs); needs {
				f.sent.swap(c.after.Serial, true)
			}
		}
	}
	sameRights := was.state != nil && was.state.Policy == s.Policy && was.revoked == now.revoked
	if sameRights && was.edition == now.edition {
		return view
	}
	view.Node = &now.node
	dets, others := f.index.all(f.g.registry, s)
	if was.serves() == now.serves() {
		dets = nil // nothing else decides who needs them
	}
	for _, denials := range [][]indexedDenial{dets, others} {
		for _, d := range denials {
			// What a server offers comes and goes, so a change in that lifts nothing.
			if needs := now.needs(d); needs || !sameRights {
				note(d.Denial.Denial, f.sent.swap(d.Serial, needs), needs)
			}
		}
	}
	return view
}

// serials is a set of numbers that come in runs.
type serials map[uint64]uint64

// swap adds or removes n, and reports whether it was there.
func (s serials) swap(n uint64, there bool) (was bool) {
	word, bit := s[n/64], uint64(1)<<(n%64)
	switch was = word&bit != 0; {
	case was == there:
	case word == bit:
		delete(s, n/64)
	default:
		s[n/64] = word ^ bit
	}
	return was
}

// A viewer is an instance under one revision.
type viewer struct {
	registry *registry.Registry
	state    *state.Snapshot
	edition  registry.Edition
	revoked  bool
	node     xds.Node // empty if it is revoked, or not in the policy
	reach    []string
}

func (v *views) viewerAt(peer identity.Peer, s *state.Snapshot) viewer {
	r := v.g.registry
	// The edition is read before the pins, so that it never stands for newer ones than the viewer has.
	at := viewer{registry: r, state: s, edition: r.Edition(peer.Name), revoked: s.Denials.HasInstance(peer.Name, peer.Instance)}
	if node, ok := s.Policy.Node(peer.Name); ok && !at.revoked {
		at.node, at.reach = xds.Node{Policy: node, Pins: r.Pins(peer.Name)}, node.Reach()
	}
	return at
}

// serves reports whether the node has had tools.
func (v *viewer) serves() bool { return len(v.node.Pins) > 0 }

// needs reports whether the node has to enforce d. It gets no other denial,
// since each one names something that exists.
func (v *viewer) needs(d indexedDenial) bool {
	node := v.node.Policy
	if node == nil || d.IsWithdrawal() && !v.couldBeCalledBy(d) {
		return false
	}
	switch d.Kind {
	case wire.KindDET:
		return v.serves()
	case wire.KindCapability:
		return strings.HasPrefix(d.Name, node.Name+"/")
	case wire.KindTenant:
		return d.Name == node.Grant.Tenant
	case wire.KindChannel:
		return slices.Contains(v.reach, d.Name)
	case wire.KindRole:
		return node.ReadsRole(d.Name)
	case policy.KindTrust:
		return policy.Trust(d.Name) == cmp.Or(node.Trust, policy.Unverified)
	case wire.KindNode, wire.KindInstance:
		// Either may call the other.
		return d.grant != nil && (v.serves() && v.hasShown(*d.grant) || d.serves && v.registry.Shows(v.state.Policy, nodeOf(d.Denial.Denial), node.Grant))
	}
	return false
}

// hasShown reports whether grant may see a capability that the node has, or has pinned.
// One that is held or missing for now can be back before the DETs for it expire.
func (v *viewer) hasShown(grant policy.Grant) bool {
	if !v.isReachedBy(grant.Tenant, grant.Channels) {
		return false
	}
	if v.registry.Shows(v.state.Policy, v.node.Policy.Name, grant) {
		return true
	}
	for name := range v.node.Pins {
		if _, err := v.node.Policy.Rule(name).Admit(grant); err == nil {
			return true
		}
	}
	return false
}

// couldBeCalledBy reports whether the node of a withdrawal shared a tenant and a channel with this one before the edit.
func (v *viewer) couldBeCalledBy(d indexedDenial) bool {
	return v.serves() && v.isReachedBy(d.Tenant, d.channels)
}

func (v *viewer) isReachedBy(tenant string, channels []string) bool {
	return tenant == v.node.Policy.Grant.Tenant && slices.ContainsFunc(channels, func(channel string) bool { return slices.Contains(v.reach, channel) })
}
