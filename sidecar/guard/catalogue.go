package guard

import (
	"log/slog"
	"sync"

	"irca/identity/det"
	"irca/internal/policy"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
	"irca/sidecar/schema"
	"irca/xds"
)

// A Tool is one tool of the upstream, as it was last listed.
type Tool struct {
	wire.Tool
	Name   string
	Digest string

	// Schema compiles the input schema on first use. If that fails it returns
	// nil, which accepts any object: the server is then the only judge.
	Schema func() *schema.Schema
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

// A Catalogue is what the upstream offers. It never changes.
type Catalogue struct {
	Versions []string
	Tools    []*Tool // in the server's order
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
		for _, tool := range catalogue.Tools {
			added := g.newOffer(s, tool)
			o.all, o.byName[tool.Name] = append(o.all, added), added
		}
	}
	g.offers.Store(o)
	return o
}

func (g *Guard) newOffer(s *xds.State, tool *Tool) *offer {
	rule := s.Node.Policy.Rule(tool.Name)
	return &offer{
		Tool: tool, capability: wire.Capability{Node: g.Node, Name: tool.Name}.String(),
		rule: rule, accepted: s.Node.Policy.Accepts(rule, s.Node.Pins[tool.Name], tool.Digest),
	}
}
