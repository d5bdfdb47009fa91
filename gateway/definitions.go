package gateway

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"irca/gateway/state"
	"irca/gateway/store"
	"irca/internal/audit"
	"irca/internal/wire"
)

// idOf derives an id from what it stands for, so that approving it cannot accept anything else.
func idOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

func definitionID(node, name, digest string) string { return idOf("definition", node, name, digest) }

// heldDefinitions returns the held definitions, without the accepted ones that they would replace.
// Those of a node that are not rejected share a batch id, which changes if any of them does.
func (g *gateway) heldDefinitions(s *state.Snapshot) (held []wire.Pending) {
	batches := map[string][]string{}
	all := g.registry.Held(s)
	for _, h := range all {
		d := h.Definition
		id := definitionID(h.Node, d.Name, d.Digest)
		held = append(held, wire.Pending{
			ID: id, Kind: wire.PendingDefinition, Capability: wire.Capability{Node: h.Node, Name: d.Name}.String(),
			Digest: d.Digest, Definition: d.JSON, Instances: h.Instances, Rejected: h.Rejected,
		})
		if !h.Rejected {
			batches[h.Node] = append(batches[h.Node], id)
		}
	}
	batchIDs := map[string]string{}
	for node, ids := range batches {
		batchIDs[node] = idOf(ids...)
	}
	for i, h := range all {
		if !h.Rejected {
			held[i].Batch = batchIDs[h.Node]
		}
	}
	return held
}

// review decides on held definitions, all in one revision.
func (g *gateway) review(r *request, held []wire.Pending, event audit.Event) error {
	var reviews []store.Review
	var records []*audit.Record
	for _, p := range held {
		capability, err := wire.ParseCapability(p.Capability)
		if err != nil {
			return err
		}
		reviews = append(reviews, store.Review{Node: capability.Node, Name: capability.Name, Digest: p.Digest, Approved: event == audit.Approved, Decided: g.Now()})
		record := r.record(event)
		record.ApprovalID, record.Capability, record.SchemaDigest, record.Detail = p.ID, p.Capability, p.Digest, "a definition"
		if len(held) > 1 {
			record.ID = p.Batch
		}
		records = append(records, record)
	}
	if err := g.commitAll(records); err != nil {
		return err
	}
	_, err := g.state.Review(reviews)
	return err
}

// commitAll makes records durable with one sync.
func (g *gateway) commitAll(records []*audit.Record) error {
	for i, record := range records {
		write := g.audit.Append
		if i == len(records)-1 {
			write = g.audit.Commit
		}
		if err := write(record); err != nil {
			return err
		}
	}
	return nil
}

// settleDefinitions turns approvals into pins. The pin moves before the
// approval ends, so that the definition is accepted at every moment between.
func (g *gateway) settleDefinitions() error {
	if g.cutOff() {
		return nil
	}
	s := g.state.Current()
	if err := g.registry.KeepAccepted(s.Policy); err != nil {
		return err
	}
	if _, toEnd := g.registry.Settle(s); len(toEnd) == 0 {
		return nil
	}
	return g.store.Alone("settle definitions", func() error {
		if err := errors.Join(g.state.Refresh(), g.registry.Sync()); err != nil {
			return err
		}
		return g.settle(g.registry.Settle(g.state.Current()))
	})
}

func (g *gateway) settle(toPin, toEnd []store.Review) error {
	if len(toEnd) == 0 {
		return nil
	}
	var records []*audit.Record
	pins := map[string]map[string]string{}
	for _, a := range toPin {
		if pins[a.Node] == nil {
			pins[a.Node] = map[string]string{}
		}
		pins[a.Node][a.Name] = a.Digest
		records = append(records, &audit.Record{
			Event: audit.Pinned, ApprovalID: definitionID(a.Node, a.Name, a.Digest),
			Capability: wire.Capability{Node: a.Node, Name: a.Name}.String(), SchemaDigest: a.Digest,
		})
	}
	if err := g.commitAll(records); err != nil {
		return err
	}
	for node := range pins {
		if err := g.registry.Pin(node, pins[node]); err != nil {
			return err
		}
		g.xds.NodeChanged(node)
	}
	_, err := g.state.DropReviews(toEnd)
	return err
}
