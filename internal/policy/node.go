package policy

import (
	"cmp"
	"slices"

	"irca/internal/wire"
)

// A Node is all that the policy says of one node, and nothing of any other. It
// travels to that node's sidecars as JSON.
type Node struct {
	Name       string      `json:"name"`
	Grant      Grant       `json:"grant"`
	AutoUpdate bool        `json:"auto_update,omitzero"`
	Digests    []string    `json:"digests,omitzero"` // accepted definitions, sorted
	Tools      []ToolEntry `json:"tools,omitzero"`
}

// A ToolEntry is one key under tools. A field is zero where the file is silent.
// A list that is empty but not nil admits nobody.
type ToolEntry struct {
	Glob     string       `json:"glob"`
	Effect   wire.Effect  `json:"effect,omitzero"`
	Binding  wire.Binding `json:"binding,omitzero"`
	Channels []string     `json:"channels,omitzero"`
	Roles    []string     `json:"roles,omitzero"`
	Examples []string     `json:"examples,omitzero"`
}

// Rule merges the entries that match tool. The restrictions of each apply.
func (n *Node) Rule(tool string) Rule {
	r := Rule{Tenant: n.Grant.Tenant, Channels: n.Grant.Channels}
	ownChannels := false
	for _, t := range n.Tools {
		if !match(t.Glob, tool) {
			continue
		}
		if t.Channels != nil {
			if ownChannels {
				r.Channels = intersect(r.Channels, t.Channels)
			} else {
				r.Channels, ownChannels = t.Channels, true
			}
		}
		if t.Roles != nil {
			r.Roles = append(r.Roles, t.Roles)
		}
		r.Effect = mostGuarded(r.Effect, t.Effect, wire.Read, wire.Write, wire.Critical)
		r.Binding = mostGuarded(r.Binding, t.Binding, wire.Scoped, wire.Exact)
		r.Examples = append(r.Examples, t.Examples...)
	}
	r.Effect = cmp.Or(r.Effect, wire.Write)
	if r.Binding != wire.Scoped || r.Effect != wire.Read {
		r.Binding = wire.Exact
	}
	r.AutoUpdate = n.AutoUpdate && r.Effect != wire.Critical
	r.Examples = toSet(r.Examples)
	return r
}

// mostGuarded returns whichever of a and b comes later in order.
func mostGuarded[T comparable](a, b T, order ...T) T {
	if slices.Index(order, b) > slices.Index(order, a) {
		return b
	}
	return a
}

// Reach returns every channel on which the node calls or could offer a tool, sorted.
func (n *Node) Reach() []string {
	channels := slices.Clone(n.Grant.Channels)
	for _, t := range n.Tools {
		channels = append(channels, t.Channels...)
	}
	return toSet(channels)
}
