package gateway

import (
	"fmt"
	"slices"
	"strings"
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
type views struct{ g *gateway }

func (v views) Check(peer identity.Peer) error { return v.g.identity.source.Check(peer, v.g.Now()) }

func (v views) Age() time.Duration { return v.g.state.Age() }

func (v views) Acknowledged(peer identity.Peer, boot string, revision uint64) {
	v.g.registry.Acknowledged(peer, boot, revision)
}

// Resumed catches a whole data directory that was rolled back, which nothing in it can show.
func (v views) Resumed(peer identity.Peer, revision uint64) {
	if current := v.g.state.Current().Revision; revision > current {
		warning := fmt.Sprintf("instance %s of %s had revision %d when the store was at %d. If the data directory was rolled back, "+
			"later revocations are undone: make them again, and run `irca rotate --leaked`", peer.Instance, peer.Name, revision, current)
		if v.g.witness.rollback.CompareAndSwap(nil, &warning) {
			v.g.Logger.Error("the store seems to be an old copy", "evidence", warning)
		}
	}
}

func (v views) View(peer identity.Peer) xdsserver.View {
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
	for _, d := range s.Records {
		if viewer.needs(d) {
			view.Denials = append(view.Denials, d.Denial)
		}
	}
	return view
}

// A viewer is a node whose view is being built.
type viewer struct {
	views
	state  *state.Snapshot
	node   *policy.Node
	reach  []string
	serves bool // it has had tools
}

// needs reports whether the node has to enforce d. It gets no other denial,
// since each one names something that exists.
func (v viewer) needs(d store.Denial) bool {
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
		return slices.ContainsFunc(v.node.Tools, func(t policy.ToolEntry) bool { return slices.Contains(t.Roles, d.Name) })
	case wire.KindNode:
		return v.talksTo(d.Name)
	case wire.KindInstance:
		return v.talksTo(d.Node)
	}
	return false
}

// couldBeCalledBy reports whether the node of a withdrawal shared a tenant and a channel with this one before the edit.
func (v viewer) couldBeCalledBy(d store.Denial) bool {
	if !v.serves || d.Tenant != v.node.Grant.Tenant {
		return false
	}
	var kept []string
	if caller, ok := v.state.Policy.Node(d.Node); ok {
		kept = caller.Grant.Channels
	}
	return slices.ContainsFunc(v.reach, func(channel string) bool {
		_, lost := v.state.Denials[wire.Denial{Kind: wire.KindChannel, Name: channel, Node: d.Node}]
		return lost || slices.Contains(kept, channel)
	})
}

// talksTo reports whether either node may call the other.
func (v viewer) talksTo(name string) bool {
	other, ok := v.state.Policy.Node(name)
	registry, p := v.g.registry, v.state.Policy
	return ok && (registry.Shows(p, name, v.node.Grant) || registry.Shows(p, v.node.Name, other.Grant))
}
