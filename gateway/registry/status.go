package registry

import (
	"slices"
	"strings"
	"time"

	"irca/gateway/state"
	"irca/internal/policy"
	"irca/internal/wire"
)

// Status describes every node that has enrolled, for operators.
func (r *Registry) Status(s *state.Snapshot) []wire.NodeStatus {
	var nodes []wire.NodeStatus
	now := r.now()
	for _, n := range *r.nodes.Load() {
		status := wire.NodeStatus{Name: n.name}
		if rules, ok := s.Policy.Node(n.name); ok {
			status.InPolicy, status.Tenant, status.Channels, status.Roles = true, rules.Grant.Tenant, rules.Grant.Channels, rules.Grant.Roles
		}
		for _, i := range n.instances {
			status.Instances = append(status.Instances, wire.InstanceStatus{ID: i.id, Address: i.target.Address, State: instanceState(s, n, i, now), Source: i.source})
		}
		var previous *Definition
		for _, offer := range n.offers(s.Policy) {
			if offer.Definition == previous { // another rule of its resources
				last := &status.Capabilities[len(status.Capabilities)-1]
				last.Channels = slices.Compact(slices.Sorted(slices.Values(slices.Concat(last.Channels, offer.Rule.Channels))))
				continue
			}
			previous = offer.Definition
			status.Capabilities = append(status.Capabilities, wire.CapabilityStatus{
				Name: offer.Definition.Name, Digest: offer.Definition.Digest,
				Effect: offer.Rule.Effect, Channels: offer.Rule.Channels, State: offerState(s, n, offer, now), Accepted: offer.accepted,
			})
		}
		nodes = append(nodes, status)
	}
	return nodes
}

// InUse reports whether a denial names a node that has enrolled, or a capability, tenant, channel or role of one.
func (r *Registry) InUse(p *policy.Policy, d wire.Denial) bool {
	switch d.Kind {
	case wire.KindNode:
		return r.find(d.Name) != nil
	case wire.KindCapability:
		node, name, _ := strings.Cut(d.Name, "/")
		return len(named(r.node(node).offers(p), name)) > 0
	}
	return slices.ContainsFunc(*r.nodes.Load(), func(n *node) bool {
		rules, ok := p.Node(n.name)
		return ok && rules.Grant.Holds(d)
	})
}

func instanceState(s *state.Snapshot, n *node, i *instance, now time.Time) string {
	switch {
	case s.Denials.HasInstance(n.name, i.id):
		return "revoked"
	case i.healthy(now):
		return "serving"
	case i.connected(now):
		return "connected"
	}
	return "offline"
}

func offerState(s *state.Snapshot, n *node, offer *Offer, now time.Time) string {
	switch {
	case s.Denials.Has(wire.KindCapability, offer.Capability):
		return "revoked"
	case len(servers(s, n, offer, now)) == 0:
		return "unavailable"
	case !offer.accepted && s.IsRejected(n.name, offer.Definition.Name, offer.Definition.Digest):
		return "rejected"
	case !offer.accepted:
		return "held"
	}
	return "available"
}
