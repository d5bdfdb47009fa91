package gateway

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"math"
	"strings"

	"irca/gateway/registry"
	"irca/gateway/search"
	"irca/internal/audit"
	"irca/internal/policy"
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
	case len(in.Without) > wire.MaxWithout:
		return nil, wire.Refuse(wire.TooLarge, "a search may leave out %d nodes", wire.MaxWithout)
	}
	query := search.Query{Intent: in.Intent, Limit: min(cmp.Or(in.Limit, wire.DefaultMatches), wire.MaxMatches), Bar: g.finder.MatchConfidence}
	if g.finder.index != nil {
		query.Meaning = g.finder.index.Meaning(r.ctx, in.Intent)
		r.state = g.state.Current() // an endpoint can take seconds
	}
	// The ranking sees only what the caller may, so nothing hidden can move a score.
	views, offers := g.registry.Searchable(r.caller(in.Channels), in.Without)
	ranked := search.Rank(query, views)

	found := &wire.Discovery{Verdict: ranked.Verdict}
	switch {
	case g.finder.index != nil && query.Meaning == nil:
		found.Notice = "This search was lexical, as the embedding model is not available: only tools that share words with the intent were found."
	case ranked.Pending > 0:
		found.Notice = "Some tools are still being indexed, and until then are found only by their words."
	}
	for _, hit := range ranked.Hits {
		found.Matches = append(found.Matches, matchOf(offers[hit.View][hit.Index], hit))
	}
	record := &audit.Record{Event: audit.Discovered, Caller: r.peer.Name, Instance: r.peer.Instance, Outcome: found.Verdict}
	if len(found.Matches) > 0 {
		record.Capability = found.Matches[0].Capability
	}
	return found, g.audit.Append(record)
}

func matchOf(offer *registry.Offer, hit search.Hit) wire.Match {
	match := wire.Match{
		Capability: offer.Capability, Description: offer.Definition.Description, InputSchema: offer.Definition.InputSchema,
		Confidence: threeDecimals(hit.Confidence), Score: threeDecimals(hit.Score), Publisher: offer.Rule.Publisher,
	}
	if offer.Rule.Trust != policy.Unverified {
		match.Trust = string(offer.Rule.Trust)
	}
	return match
}

func threeDecimals(x float64) float64 { return math.Round(x*1000) / 1000 }

func (g *gateway) catalogue(r *request, in wire.CatalogueRequest) (*wire.Catalogue, error) {
	visible, hash := g.registry.Visible(r.caller(in.Channels)), sha256.New()
	var line []byte
	for _, offer := range visible {
		line = append(append(append(line[:0], offer.Definition.Digest...), offer.Capability...), 0)
		hash.Write(line)
	}
	catalogue := &wire.Catalogue{Version: hex.EncodeToString(hash.Sum(nil))}
	if catalogue.Version == in.Known {
		return catalogue, nil
	}
	for _, offer := range visible {
		catalogue.Capabilities = append(catalogue.Capabilities, wire.Listing{Capability: offer.Capability, Definition: offer.Definition.JSON})
	}
	return catalogue, nil
}
