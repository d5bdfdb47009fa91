package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"irca/gateway/state"
	"irca/gateway/store"
	"irca/identity"
	"irca/internal/policy"
	"irca/internal/wire"
	"irca/xds"
	xdsserver "irca/xds/server"
)

// views decides what each sidecar learns over xDS.
type views struct {
	g *gateway

	mu       sync.Mutex // guards the cache, so that a revision is indexed once
	revision uint64
	denials  []indexedDenial
}

// An indexedDenial is a denial with what every view would otherwise look up anew.
type indexedDenial struct {
	store.Denial
	grant    *policy.Grant // of the node that it names, if that is in the policy
	channels []string      // that a withdrawal's node had before the edit
}

func (v *views) indexed(s *state.Snapshot) []indexedDenial {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.revision == s.Revision {
		return v.denials
	}
	lost := map[string][]string{}
	for _, d := range s.Records {
		if d.IsWithdrawal() && d.Kind == wire.KindChannel {
			lost[d.Node] = append(lost[d.Node], d.Name)
		}
	}
	v.revision, v.denials = s.Revision, make([]indexedDenial, len(s.Records))
	for i, d := range s.Records {
		v.denials[i] = indexedDenial{Denial: d, channels: lost[d.Node]}
		if node, ok := s.Policy.Node(nodeOf(d.Denial)); ok {
			v.denials[i].grant, v.denials[i].channels = &node.Grant, slices.Concat(lost[d.Node], node.Grant.Channels)
		}
	}
	return v.denials
}

func nodeOf(d wire.Denial) string {
	if d.Kind == wire.KindNode {
		return d.Name
	}
	return d.Node
}

func (v *views) Check(peer identity.Peer) error { return v.g.identity.source.Check(peer, v.g.Now()) }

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

func (v *views) View(peer identity.Peer) xdsserver.View {
	s := v.g.state.Current()
	view := xdsserver.View{Revision: s.Revision, Keys: xds.Keys{DET: s.Keys.VerificationKeys(), OldestIssuer: s.Keys.OldestIssuer}}
	if s.Denials.HasInstance(peer.Name, peer.Instance) {
		// A revoked instance has to hear of it, to stop serving, and of nothing else.
		view.Denials = []wire.Denial{{Kind: wire.KindInstance, Name: peer.Instance, Node: peer.Name}}
		return view
	}
	node, ok := s.Policy.Node(peer.Name)
	if !ok {
		return view
	}
	view.Node = xds.Node{Policy: node, Pins: v.g.registry.Pins(peer.Name)}
	viewer := viewer{views: v, state: s, node: node, reach: node.Reach(), serves: len(view.Node.Pins) > 0}
	for _, d := range v.indexed(s) {
		if viewer.needs(d) {
			view.Denials = append(view.Denials, d.Denial.Denial)
		}
	}
	return view
}

// A viewer is a node whose view is being built.
type viewer struct {
	*views
	state  *state.Snapshot
	node   *policy.Node
	reach  []string
	serves bool // it has had tools
}

// needs reports whether the node has to enforce d. It gets no other denial,
// since each one names something that exists.
func (v viewer) needs(d indexedDenial) bool {
	if d.IsWithdrawal() && !v.couldBeCalledBy(d) {
		return false
	}
	switch d.Kind {
	case wire.KindDET:
		return v.serves
	case wire.KindCapability:
		return strings.HasPrefix(d.Name, v.node.Name+"/")
	case wire.KindTenant:
		return d.Name == v.node.Grant.Tenant
	case wire.KindChannel:
		return slices.Contains(v.reach, d.Name)
	case wire.KindRole:
		return v.node.ReadsRole(d.Name)
	case policy.KindTrust:
		return policy.Trust(d.Name) == cmp.Or(v.node.Trust, policy.Unverified)
	case wire.KindNode, wire.KindInstance:
		// Either may call the other.
		registry, p := v.g.registry, v.state.Policy
		return d.grant != nil && (registry.Shows(p, nodeOf(d.Denial.Denial), v.node.Grant) || registry.Shows(p, v.node.Name, *d.grant))
	}
	return false
}

// couldBeCalledBy reports whether the node of a withdrawal shared a tenant and a channel with this one before the edit.
func (v viewer) couldBeCalledBy(d indexedDenial) bool {
	return v.serves && d.Tenant == v.node.Grant.Tenant &&
		slices.ContainsFunc(d.channels, func(channel string) bool { return slices.Contains(v.reach, channel) })
}
