package gateway

import (
	"cmp"
	"math"
	"strings"

	"irca/gateway/search"
	"irca/internal/audit"
	"irca/internal/wire"
)

func (g *gateway) discover(r *request, in wire.DiscoverRequest) (*wire.Discovery, error) {
	switch {
	case strings.TrimSpace(in.Intent) == "":
		return nil, wire.Refuse(wire.InvalidArguments, "the intent is empty: say in a sentence what you need")
	case len(in.Intent) > wire.MaxIntent:
		return nil, wire.Refuse(wire.TooLarge, "the intent is longer than %d bytes: say in a sentence what you need", wire.MaxIntent)
	case in.Limit < 0:
		return nil, wire.Refuse(wire.InvalidArguments, "the limit must be between 1 and %d", wire.MaxMatches)
	}
	// The ranking sees only what the caller may, so nothing hidden can move a score.
	visible := g.registry.Visible(r.caller(in.Channels))
	documents := make([]*search.Document, len(visible))
	for i, offer := range visible {
		documents[i] = offer.Document()
	}
	ranked := search.Rank(in.Intent, documents, min(cmp.Or(in.Limit, wire.DefaultMatches), wire.MaxMatches))

	found := &wire.Discovery{Verdict: ranked.Verdict}
	for _, hit := range ranked.Hits {
		offer := visible[hit.Index]
		found.Matches = append(found.Matches, wire.Match{
			Capability: offer.Capability, Description: offer.Definition.Description, InputSchema: offer.Definition.InputSchema,
			Confidence: threeDecimals(hit.Confidence), Score: threeDecimals(hit.Score),
		})
	}
	record := &audit.Record{Event: audit.Discovered, Caller: r.peer.Name, Instance: r.peer.Instance, Outcome: found.Verdict}
	if len(found.Matches) > 0 {
		record.Capability = found.Matches[0].Capability
	}
	return found, g.audit.Append(record)
}

func threeDecimals(x float64) float64 { return math.Round(x*1000) / 1000 }

func (g *gateway) catalogue(r *request, in wire.CatalogueRequest) (*wire.Catalogue, error) {
	catalogue := new(wire.Catalogue)
	for _, offer := range g.registry.Visible(r.caller(in.Channels)) {
		catalogue.Capabilities = append(catalogue.Capabilities, wire.Listing{Capability: offer.Capability, Definition: offer.Definition.JSON})
	}
	return catalogue, nil
}
