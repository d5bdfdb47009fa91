package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"irca/internal/wire"
)

// A Node is all that the policy says of one node, and nothing of any other. It
// travels to that node's sidecars as JSON.
type Node struct {
	Name       string           `json:"name"`
	Grant      Grant            `json:"grant"`
	AutoUpdate bool             `json:"auto_update,omitzero"`
	Digests    []string         `json:"digests,omitzero"` // accepted definitions, sorted
	Tools      []ToolEntry      `json:"tools,omitzero"`
	Publisher  string           `json:"publisher,omitzero"`
	Trust      Trust            `json:"trust,omitzero"`
	Barred     []string         `json:"barred,omitzero"` // its channels that demand more trust, where it offers nothing
	Inspect    []NodeInspection `json:"inspect,omitzero"`
}

// A NodeInspection is an inspect key directly under a node.
type NodeInspection struct {
	Service    Inspection `json:"service"`
	RecordOnly bool       `json:"record_only,omitzero"`
}

// UnmarshalJSONFrom makes equal expressions one, so that each compiles once.
func (n *Node) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	type plain Node
	if err := json.UnmarshalDecode(decoder, (*plain)(n)); err != nil {
		return err
	}
	seen := map[string]*Expression{}
	for i := range n.Tools {
		for _, e := range []**Expression{&n.Tools[i].When, &n.Tools[i].Approval} {
			if *e != nil {
				*e = cmp.Or(seen[(*e).text], *e)
				seen[(*e).text] = *e
			}
		}
	}
	return nil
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

	When       *Expression `json:"when,omitzero"`
	Message    string      `json:"message,omitzero"`
	Approval   *Expression `json:"approval,omitzero"`
	Disclose   []string    `json:"disclose,omitzero"`
	Rate       *Rate       `json:"rate,omitzero"`
	Inspect    *Inspection `json:"inspect,omitzero"`
	RecordOnly []string    `json:"record_only,omitzero"`

	Agent *AgentTerms `json:"agent,omitzero"` // set if the entry is a node's agent key

	at place
}

func (t *ToolEntry) covers(name string) bool {
	return wire.Namespace(t.Glob) == wire.Namespace(name) && match(t.Glob, name)
}

// path says where the entry is under its node.
func (t *ToolEntry) path() string {
	if t.Agent != nil {
		return keyAgent
	}
	prefix := wire.Namespace(t.Glob)
	return cmp.Or(strings.TrimSuffix(prefix, ":"), "tool") + "s." + t.Glob[len(prefix):]
}

func (t *ToolEntry) source(key string) Source {
	return Source{t.path() + "." + key, t.at.lineOf(key), slices.Contains(t.RecordOnly, key)}
}

// restrict adds what an entry demands of each call.
func (r *Rule) restrict(t *ToolEntry) {
	r.Disclose = append(r.Disclose, t.Disclose...)
	if t.When != nil {
		r.conditions = append(r.conditions, condition{Source: t.source(keyWhen), Expression: t.When, key: keyWhen, message: t.Message})
	}
	if t.Approval != nil {
		r.conditions = append(r.conditions, condition{Source: t.source(keyApproval), Expression: t.Approval, key: keyApproval})
	}
	if t.Approval != nil || t.Disclose != nil {
		r.Binding = wire.Exact
	}
	if t.Agent != nil {
		r.agent = append(r.agent, t.Agent)
	}
	if t.Rate != nil {
		r.Rates = append(r.Rates, Rate{t.source(keyRate), t.Rate.Calls, t.Rate.Per})
	}
	if t.Inspect != nil {
		in := *t.Inspect
		in.Source = t.source(keyInspect)
		r.Inspections = append(r.Inspections, in)
	}
}

// ReadsRole reports whether any rule of the node could depend on whether a caller has a role.
func (n *Node) ReadsRole(role string) bool {
	reads := func(e *Expression) bool { return e != nil && strings.Contains(e.text, "roles") }
	return slices.ContainsFunc(n.Tools, func(t ToolEntry) bool {
		return slices.Contains(t.Roles, role) || reads(t.When) || reads(t.Approval)
	})
}

// Rule merges the entries that match a capability's name. The restrictions of each apply.
func (n *Node) Rule(name string) Rule {
	r := Rule{Tenant: n.Grant.Tenant, Channels: n.Grant.Channels, Publisher: n.Publisher, Trust: cmp.Or(n.Trust, Unverified)}
	for _, in := range n.Inspect {
		in.Service.Rule, in.Service.RecordOnly = keyInspect, in.RecordOnly
		r.Inspections = append(r.Inspections, in.Service)
	}
	namespace, ownChannels, named := wire.Namespace(name), false, false
	for i := range n.Tools {
		t := &n.Tools[i]
		if !t.covers(name) {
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
		r.restrict(t)
	}
	if namespace == wire.MethodPrefix && !named {
		r.Channels = nil
	}
	if r.barred = intersect(r.Channels, n.Barred); r.barred != nil {
		r.Channels = slices.DeleteFunc(slices.Clone(r.Channels), func(c string) bool { return slices.Contains(r.barred, c) })
	}
	r.Effect = cmp.Or(r.Effect, defaultEffect(namespace))
	if r.Binding != wire.Scoped || r.Effect != wire.Read {
		r.Binding = wire.Exact
	}
	r.AutoUpdate = n.AutoUpdate && r.Effect != wire.Critical || namespace == wire.MethodPrefix // which the policy itself defines
	r.Examples, r.Disclose = toSet(r.Examples), toSet(r.Disclose)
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
