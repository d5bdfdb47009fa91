package registry

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"irca/gateway/search"
	"irca/internal/policy"
	"irca/internal/wire"
)

// A node never changes once it is in the registry: a change replaces it.
type node struct {
	name      string
	pins      map[string]string // tool name to digest
	instances []*instance       // sorted by id

	cached    atomic.Pointer[offers]
	lastShelf atomic.Pointer[search.Shelf] // which most changes of policy and instances leave good
}

// An instance never changes either, except through its presence.
type instance struct {
	id       string
	presence *presence

	serving  bool
	target   wire.Target
	channels []string // that it narrows itself to
	tools    map[string]*Definition
	source   *wire.Source
	unsigned bool     // its catalogue came with no signature
	stored   [32]byte // hash of the registration in the store
}

// offers is what a node offers under one policy.
type offers struct {
	policy *policy.Policy
	all    []*Offer // sorted by name, then digest
	stock  *stock
}

// An Offer is one definition of a capability, with the instances that have it.
// There are two while an upgrade rolls out, and resources have one for each of their rules.
type Offer struct {
	Capability string
	Definition *Definition
	Rule       policy.Rule

	isTool    bool
	accepted  bool
	instances []*instance
}

func (n *node) instance(id string) *instance {
	for _, i := range n.instances {
		if i.id == id {
			return i
		}
	}
	return nil
}

// definition returns the node's own copy of d, if it has one.
func (n *node) definition(d *Definition) *Definition {
	for _, i := range n.instances {
		if known := i.tools[d.Name]; known != nil && known.Digest == d.Digest {
			return known
		}
	}
	return nil
}

// with returns n with changed in place of the instance with its id.
func (n *node) with(changed *instance) *node {
	after := n.without(changed.id)
	after.instances = append(after.instances, changed)
	slices.SortFunc(after.instances, func(a, b *instance) int { return cmp.Compare(a.id, b.id) })
	return after
}

func (n *node) without(id string) *node {
	instances := slices.DeleteFunc(slices.Clone(n.instances), func(i *instance) bool { return i.id == id })
	after := &node{name: n.name, pins: n.pins, instances: instances}
	after.lastShelf.Store(n.lastShelf.Load())
	return after
}

// offers returns what n offers under p. Only the first call for a policy does any work.
func (n *node) offers(p *policy.Policy) []*Offer { return n.under(p).all }

func (n *node) under(p *policy.Policy) *offers {
	cached := n.cached.Load()
	if cached != nil && cached.policy == p {
		return cached
	}
	var all []*Offer
	if rules, ok := p.Node(n.name); ok {
		all = n.offersUnder(rules)
	}
	made := &offers{p, all, n.newStock(all)}
	if !n.cached.CompareAndSwap(cached, made) {
		return n.under(p) // take the winner's, so that its shelf is built once
	}
	return made
}

func (n *node) offersUnder(rules *policy.Node) []*Offer {
	var methods []*Definition
	for _, name := range rules.Methods() {
		methods = append(methods, bareDefinition(name))
	}
	type version struct{ name, digest string }
	byVersion := map[version]*Offer{}
	for _, i := range n.instances {
		// The policy vouches only for what is signed.
		if len(i.tools) == 0 || i.unsigned && (rules.Trust != "" || rules.Publisher != "") {
			continue
		}
		for _, d := range append(slices.Collect(maps.Values(i.tools)), methods...) {
			v := version{d.Name, d.Digest}
			if byVersion[v] == nil {
				byVersion[v] = n.newOffer(rules, d)
			}
			byVersion[v].instances = append(byVersion[v].instances, i)
		}
	}
	var all []*Offer
	for _, offer := range byVersion {
		if offer.Definition.Name != wire.Resources {
			all = append(all, offer)
			continue
		}
		for _, rule := range rules.Resources().Rules() {
			under := *offer
			under.Rule = rule
			all = append(all, &under)
		}
	}
	slices.SortStableFunc(all, func(a, b *Offer) int {
		return cmp.Or(cmp.Compare(a.Definition.Name, b.Definition.Name), cmp.Compare(a.Definition.Digest, b.Definition.Digest))
	})
	return all
}

func (n *node) newOffer(rules *policy.Node, d *Definition) *Offer {
	rule := rules.Rule(d.Name)
	return &Offer{
		Capability: wire.Capability{Node: n.name, Name: d.Name}.String(),
		Definition: d,
		Rule:       rule,
		isTool:     wire.Namespace(d.Name) == "",
		accepted:   rules.Accepts(rule, n.pins[d.Name], d.Digest),
	}
}

// named returns the offers of one tool.
func named(all []*Offer, name string) []*Offer {
	start, _ := slices.BinarySearchFunc(all, name, func(o *Offer, name string) int { return cmp.Compare(o.Definition.Name, name) })
	end := start
	for end < len(all) && all[end].Definition.Name == name {
		end++
	}
	return all[start:end]
}

// repinned returns the pins after a registration of tools, or nil if they stay.
// A node's first catalogue is pinned as it comes. Tools that update by themselves
// move their pins, so that turning review on later holds back only what is newer.
func (n *node) repinned(rules *policy.Node, tools map[string]*Definition) map[string]string {
	pins := map[string]string{}
	maps.Copy(pins, n.pins)
	for name, d := range tools {
		if len(n.pins) == 0 || rules.Rule(name).AutoUpdate {
			pins[name] = d.Digest
		}
	}
	if len(pins) > wire.MaxTools+1 { // a server that keeps renaming must not grow them for ever
		maps.DeleteFunc(pins, func(name, _ string) bool { return tools[name] == nil })
	}
	if maps.Equal(pins, n.pins) {
		return nil
	}
	return pins
}
