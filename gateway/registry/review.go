package registry

import (
	"maps"
	"slices"
	"time"

	"irca/gateway/state"
	"irca/gateway/store"
	"irca/internal/policy"
	"irca/internal/wire"
)

// RolloutTime is how long after an approval the definitions that it replaces can stay accepted.
const RolloutTime = 24 * time.Hour

// A Held definition is one that is not accepted, although a live instance serves it.
type Held struct {
	Node       string
	Definition *Definition
	Instances  []string
	Rejected   bool
}

// Held returns the held definitions, sorted by node and name.
func (r *Registry) Held(s *state.Snapshot) (held []Held) {
	now := r.now()
	for _, n := range *r.nodes.Load() {
		for _, offer := range n.offers(s.Policy) {
			d := offer.Definition
			if offer.accepted || len(held) > 0 && held[len(held)-1].Definition == d { // resources have an offer for each rule
				continue
			}
			if instances := servers(s, n, offer, now); len(instances) > 0 {
				held = append(held, Held{n.name, d, instances, s.IsRejected(n.name, d.Name, d.Digest)})
			}
		}
	}
	return held
}

// servers returns the ids of the live instances that have an offer.
func servers(s *state.Snapshot, n *node, offer *Offer, now time.Time) (ids []string) {
	for _, i := range offer.instances {
		if i.healthy(now) && !s.Denials.HasInstance(n.name, i.id) {
			ids = append(ids, i.id)
		}
	}
	return ids
}

// Accepted returns the definition with which a held one is to be compared: the
// accepted one that an instance has, or else the last that any had.
func (r *Registry) Accepted(p *policy.Policy, capability wire.Capability) (store.Definition, error) {
	n := r.node(capability.Node)
	if d, ok := n.latestAccepted(named(n.offers(p), capability.Name))[capability.Name]; ok {
		return d, nil
	}
	return r.store.Accepted(capability.Node, capability.Name)
}

// latestAccepted picks one accepted definition for each name. One that is in
// service goes first, and then one that was accepted on top of the pin.
func (n *node) latestAccepted(offers []*Offer) map[string]store.Definition {
	chosen, best := map[string]store.Definition{}, map[string]int{}
	for _, offer := range offers {
		d, rank := offer.Definition, 1
		if !offer.accepted || offer.Rule.AutoUpdate { // which never needs comparing, and may change without end
			continue
		}
		if slices.ContainsFunc(offer.instances, func(i *instance) bool { return i.serving }) {
			rank += 2
		}
		if d.Digest != n.pins[d.Name] {
			rank++
		}
		if rank > best[d.Name] {
			chosen[d.Name], best[d.Name] = store.Definition{Digest: d.Digest, JSON: d.JSON}, rank
		}
	}
	return chosen
}

// A keptNode is a node whose accepted definitions under a policy are in the store.
type keptNode struct {
	node   *node
	policy *policy.Policy
}

// KeepAccepted stores the text of accepted definitions, so that it outlives the instances that have it.
func (r *Registry) KeepAccepted(p *policy.Policy) error {
	for _, n := range *r.nodes.Load() {
		r.mu.Lock()
		err := r.keepAccepted(r.node(n.name), p)
		r.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Registry) keepAccepted(n *node, p *policy.Policy) error {
	if r.kept[n.name] == (keptNode{n, p}) {
		return nil
	}
	if accepted := n.latestAccepted(n.offers(p)); len(accepted) > 0 {
		if err := r.store.KeepAccepted(n.name, accepted); err != nil {
			return err
		}
	}
	r.kept[n.name] = keptNode{n, p}
	return nil
}

// Settle says which approvals have run their course. A capability's latest one
// is to become its pin, and end the earlier ones, once live instances serve it and
// nothing that it replaces. After RolloutTime it does so regardless, unless they
// serve only what it replaces: then it was never rolled out, and it alone ends.
func (r *Registry) Settle(s *state.Snapshot) (toPin, toEnd []store.Review) {
	byCapability := map[wire.Capability][]store.Review{}
	for _, a := range s.Approvals {
		capability := wire.Capability{Node: a.Node, Name: a.Name}
		byCapability[capability] = append(byCapability[capability], a)
	}
	now := r.now()
	for capability, approvals := range byCapability {
		n, latest := r.node(capability.Node), approvals[len(approvals)-1]
		var servesLatest, servesEarlier bool
		for _, offer := range named(n.offers(s.Policy), capability.Name) {
			switch digest := offer.Definition.Digest; {
			case len(servers(s, n, offer, now)) == 0:
			case digest == latest.Digest:
				servesLatest = true
			case digest == n.pins[capability.Name], slices.ContainsFunc(approvals, func(a store.Review) bool { return a.Digest == digest }):
				servesEarlier = true
			}
		}
		switch overdue := now.Sub(latest.Decided) >= RolloutTime; {
		case overdue && servesEarlier && !servesLatest:
			toEnd = append(toEnd, latest)
		case overdue, servesLatest && !servesEarlier:
			toPin, toEnd = append(toPin, latest), append(toEnd, approvals...)
		}
	}
	return toPin, toEnd
}

// Pin moves some of a node's pins, given as digests by name.
func (r *Registry) Pin(node string, pins map[string]string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.store.Pin(node, pins); err != nil {
		return err
	}
	after, all := r.node(node).without(""), map[string]string{}
	maps.Copy(all, after.pins)
	maps.Copy(all, pins)
	after.pins = all
	r.publish(after)
	return nil
}
