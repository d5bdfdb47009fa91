package gateway

import (
	"cmp"
	"fmt"
	"strings"

	"irca/gateway/registry"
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
