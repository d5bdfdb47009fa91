package gateway

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"irca/gateway/registry"
	"irca/gateway/store"
	"irca/identity"
	"irca/identity/provenance"
	"irca/internal/audit"
	"irca/internal/wire"
)

func (g *gateway) register(r *request, in wire.Registration) (*wire.Registered, error) {
	if _, ok := r.state.Policy.Node(r.peer.Name); !ok {
		return nil, errNotInPolicy(r.peer.Name)
	}
	evidence, err := g.checkSignature(r.peer, in)
	if err != nil {
		return nil, err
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
		for _, record := range evidence {
			if err := g.audit.Append(&record); err != nil {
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
	if err == nil {
		g.finder.await(r.ctx, r.peer.Name)
	}
	return &wire.Registered{Held: change.Held}, err
}

// checkSignature returns the records from which an auditor can verify a signed registration again.
func (g *gateway) checkSignature(peer identity.Peer, in wire.Registration) (records []audit.Record, err error) {
	if len(in.Signature) == 0 {
		return nil, nil
	}
	key, err := g.store.InstanceKey(peer.Name, peer.Instance)
	if errors.Is(err, store.ErrUnknownInstance) {
		return nil, wire.Refuse(wire.PolicyDenied, "%v; start it with a new join token", err)
	} else if err != nil {
		return nil, err
	}
	statement, err := provenance.Of(peer.Name, peer.Instance, in)
	if err != nil {
		return nil, wire.Refuse(wire.Malformed, "the registration is not valid: %v", err)
	}
	if !statement.SignedBy(key, in.Signature) {
		return nil, wire.Refuse(wire.PolicyDenied, "the signature does not fit this catalogue and boot; sign them with the key that instance %s enrolled with", peer.Instance)
	}
	record := audit.Record{Event: audit.Listed, Caller: peer.Name, Instance: peer.Instance, SchemaDigest: statement.Digest()}
	for entries := range slices.Chunk(statement.Entries, audit.ListedEntries) {
		record.Detail = strings.Join(entries, " ")
		records = append(records, record)
	}
	encode := base64.StdEncoding.EncodeToString
	record.Event, record.Detail = audit.Signed, encode(key)+" "+encode(in.Signature)+" "+in.Boot
	return append(records, record), nil
}

func (g *gateway) deregister(r *request, in wire.Deregistration) (wire.Empty, error) {
	wasServing, err := g.registry.Deregister(r.peer, in.Leaving)
	if wasServing {
		g.Logger.Info("deregistered", "node", r.peer.Name, "instance", r.peer.Instance)
		err = cmp.Or(err, g.audit.Append(&audit.Record{Event: audit.Deregistered, Caller: r.peer.Name, Instance: r.peer.Instance}))
	}
	return wire.Empty{}, err
}
