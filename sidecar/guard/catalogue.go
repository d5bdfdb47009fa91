package guard

import (
	"crypto/sha256"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"irca/identity/det"
	"irca/internal/metrics"
	"irca/internal/policy"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/mcp"
	"irca/sidecar/schema"
	"irca/xds"
)

// A Tool is one capability of the upstream, as it was last listed.
type Tool struct {
	wire.Tool
	Name   string // with the prefix of its namespace
	Digest string

	// Schema compiles the input schema on first use. If that fails it returns
	// nil, which accepts any object: the server is then the only judge.
	Schema func() *schema.Schema

	series atomic.Pointer[metrics.Capability] // from its first call on
}

// NewTool reads one entry of tools/list.
func NewTool(definition strictjson.Value, logger *slog.Logger) *Tool {
	name, inputSchema := definition.Get("name").Text(), definition.Get("inputSchema")
	return &Tool{
		Tool:   wire.Tool{Definition: definition.Raw(), Mirrors: mcp.Mirrors(inputSchema)},
		Name:   name,
		Digest: det.DefinitionDigest(definition),
		Schema: sync.OnceValue(func() *schema.Schema {
			compiled, err := schema.Compile(inputSchema)
			if err != nil {
				logger.Warn("a tool's input schema is not usable, so only the server validates its arguments", "tool", name, "error", err)
			}
			return compiled
		}),
	}
}

// NewCapability reads a definition that has no input schema, and puts prefix in front of its name.
func NewCapability(prefix string, definition strictjson.Value) *Tool {
	return &Tool{Tool: wire.Tool{Definition: definition.Raw()}, Name: prefix + definition.Get("name").Text(), Digest: det.DefinitionDigest(definition)}
}

// NewBareCapability returns wire.Resources, or a method.
func NewBareCapability(name string) *Tool {
	definition, _ := strictjson.Parse(wire.BareDefinition(name))
	return NewCapability("", definition)
}

// A Catalogue is what the upstream offers. It never changes.
type Catalogue struct {
	Versions []string
	Tools    []*Tool   // of every namespace but methods, in the server's order
	Card     *a2a.Card // nil unless it is an agent

	names map[[sha256.Size]byte]string // by the hash of each entry that the server listed, even if it was left out
}

// NewCatalogue returns a catalogue of the tools that were made of a server's entries.
func NewCatalogue(versions []string, tools []*Tool, entries []jsontext.Value) *Catalogue {
	c := &Catalogue{Versions: versions, Tools: tools, names: make(map[[sha256.Size]byte]string, len(entries))}
	for _, entry := range entries {
		c.names[sha256.Sum256(entry)] = nameOf(entry)
	}
	return c
}

// namesOf returns the name of each entry, and whether the server had listed them all like this.
func (c *Catalogue) namesOf(entries []jsontext.Value) (names []string, known bool) {
	names, known = make([]string, len(entries)), true
	for i, entry := range entries {
		var listed bool
		if names[i], listed = c.names[sha256.Sum256(entry)]; !listed {
			names[i], known = nameOf(entry), false
		}
	}
	return names, known
}

func nameOf(entry jsontext.Value) string {
	parsed, _ := strictjson.Parse(entry) // what is ambiguous names nothing
	return parsed.Get("name").Text()
}

// An offer is a tool under the current policy.
type offer struct {
	*Tool
	capability string
	rule       policy.Rule
	accepted   bool
}

// offers is a catalogue under one edition of the state, so that no call has to match globs.
type offers struct {
	catalogue *Catalogue
	edition   uint64
	all       []*offer
	byName    map[string]*offer
	resources policy.Resources
}

// SetCatalogue replaces what the upstream is known to offer.
func (g *Guard) SetCatalogue(c *Catalogue) { g.catalogue.Store(c) }

// Catalogue returns what the upstream is known to offer.
func (g *Guard) Catalogue() *Catalogue { return g.catalogue.Load() }

func (g *Guard) offersUnder(s *xds.State) *offers {
	catalogue := g.catalogue.Load()
	if o := g.offers.Load(); o != nil && o.catalogue == catalogue && o.edition == s.Edition {
		return o
	}
	o := &offers{catalogue: catalogue, edition: s.Edition, byName: make(map[string]*offer, len(catalogue.Tools))}
	if s.Node.Policy != nil {
		o.resources = s.Node.Policy.Resources()
		for _, tool := range catalogue.Tools {
			o.add(g.newOffer(s, tool))
		}
		for _, name := range s.Node.Policy.Methods() {
			o.add(g.newOffer(s, NewBareCapability(name)))
		}
	}
	g.offers.Store(o)
	return o
}

// add gives resources an offer for each of their rules, as the gateway does.
func (o *offers) add(added *offer) {
	if o.byName[added.Name] = added; added.Name != wire.Resources {
		o.all = append(o.all, added)
		return
	}
	for _, rule := range o.resources.Rules() {
		under := *added
		under.rule = rule
		o.all = append(o.all, &under)
	}
}

func (g *Guard) newOffer(s *xds.State, tool *Tool) *offer {
	rule := s.Node.Policy.Rule(tool.Name)
	return &offer{
		Tool: tool, capability: g.capability(tool.Name),
		rule: rule, accepted: s.Node.Policy.Accepts(rule, s.Node.Pins[tool.Name], tool.Digest),
	}
}
