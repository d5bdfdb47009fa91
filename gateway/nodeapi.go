package gateway

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"irca/gateway/registry"
	"irca/gateway/search"
	"irca/identity/det"
	"irca/internal/audit"
	"irca/internal/wire"
)

func (g *gateway) register(r *request, in wire.Registration) (*wire.Registered, error) {
	if _, ok := r.state.Policy.Node(r.peer.Name); !ok {
		return nil, errNotInPolicy(r.peer.Name)
	}
	var origin string
	if in.Source != nil {
		origin = "from " + in.Source.String()
	}
	change, err := g.registry.Register(r.state.Policy, r.peer, in, func(change registry.Change) error {
		for _, d := range change.Advertised {
			capability := wire.Capability{Node: r.peer.Name, Name: d.Name}.String()
			if err := g.audit.Append(&audit.Record{Event: audit.Advertised, Caller: r.peer.Name, Instance: r.peer.Instance, Capability: capability, SchemaDigest: d.Digest, Detail: origin}); err != nil {
				return err
			}
		}
		detail := strings.TrimSpace(fmt.Sprintf("%d tools at %s %s", len(in.Tools), in.Address, origin))
		g.Logger.Info("registered", "node", r.peer.Name, "instance", r.peer.Instance, "address", in.Address, "tools", len(in.Tools), "held", len(change.Held))
		return g.audit.Commit(&audit.Record{Event: audit.Registered, Caller: r.peer.Name, Instance: r.peer.Instance, Detail: detail})
	})
	if change.Repinned {
		g.xds.NodeChanged(r.peer.Name)
	}
	return &wire.Registered{Held: change.Held}, err
}

func (g *gateway) deregister(r *request, in wire.Deregistration) (wire.Empty, error) {
	wasServing, err := g.registry.Deregister(r.peer, in.Leaving)
	if wasServing {
		g.Logger.Info("deregistered", "node", r.peer.Name, "instance", r.peer.Instance)
		err = cmp.Or(err, g.audit.Append(&audit.Record{Event: audit.Deregistered, Caller: r.peer.Name, Instance: r.peer.Instance}))
	}
	return wire.Empty{}, err
}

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

func (g *gateway) authorize(r *request, in wire.AuthorizeRequest) (*wire.Authorization, error) {
	r.subject = cmp.Or(in.Capability, in.Node)
	return g.mint.Authorize(r.caller(in.Channels), in)
}

func (g *gateway) keys(r *request, _ wire.Empty) (*wire.KeySet, error) {
	set := new(wire.KeySet)
	for _, key := range r.state.Keys.VerificationKeys() {
		set.Keys = append(set.Keys, wire.PublicKey{ID: det.KeyID(key), Key: det.PASERK(key)})
	}
	return set, nil
}
