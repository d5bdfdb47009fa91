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

// A ToolEntry is one key under tools or, with the prefix of its namespace, under
// prompts, resources or methods. A field is zero where the file is silent.
// A list that is empty but not nil admits nobody.
type ToolEntry struct {
	Glob     string       `json:"glob"`
	Effect   wire.Effect  `json:"effect,omitzero"`
	Binding  wire.Binding `json:"binding,omitzero"`
	Channels []string     `json:"channels,omitzero"`
	Roles    []string     `json:"roles,omitzero"`
	Examples []string     `json:"examples,omitzero"`
}

// Rule merges the entries that match a capability's name. The restrictions of each apply.
func (n *Node) Rule(name string) Rule {
	r := Rule{Tenant: n.Grant.Tenant, Channels: n.Grant.Channels}
	namespace, ownChannels, named := wire.Namespace(name), false, false
	for _, t := range n.Tools {
		if wire.Namespace(t.Glob) != namespace || !match(t.Glob, name) {
			continue
		}
		named = true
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
	if namespace == wire.MethodPrefix && !named {
		r.Channels = nil
	}
	r.Effect = cmp.Or(r.Effect, defaultEffect(namespace))
	if r.Binding != wire.Scoped || r.Effect != wire.Read {
		r.Binding = wire.Exact
	}
	r.AutoUpdate = n.AutoUpdate && r.Effect != wire.Critical || namespace == wire.MethodPrefix // which the policy itself defines
	r.Examples = toSet(r.Examples)
	return r
}

func defaultEffect(namespace string) wire.Effect {
	if namespace == wire.PromptPrefix || namespace == wire.ResourcePrefix {
		return wire.Read
	}
	return wire.Write
}

// Methods returns the capability of each method that the policy names, sorted.
func (n *Node) Methods() []string {
	var names []string
	for _, t := range n.Tools {
		if wire.Namespace(t.Glob) == wire.MethodPrefix {
			names = append(names, t.Glob)
		}
	}
	return toSet(names)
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
