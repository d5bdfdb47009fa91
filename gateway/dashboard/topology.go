package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"irca/identity"
	"irca/internal/policy"
	"irca/internal/wire"
)

// TopologyVersion grows when a member of a Topology goes, or changes its meaning.
const TopologyVersion = 1

// A Topology is the answer at /topology.
type Topology struct {
	Version     int       `json:"version"`
	TrustDomain string    `json:"trust_domain"`
	Revision    uint64    `json:"revision"`
	Nodes       []Node    `json:"nodes"`
	Channels    []Channel `json:"channels"`

	Calls         []Flow  `json:"calls"`
	WindowSeconds float64 `json:"window_seconds"` // how far back Calls go
}

// A Node is one that has enrolled.
type Node struct {
	Name         string                `json:"name"`
	State        string                `json:"state"` // the best of its instances'
	InPolicy     bool                  `json:"in_policy"`
	Tenant       string                `json:"tenant"`
	Channels     []string              `json:"channels"`
	Roles        []string              `json:"roles"`
	Trust        policy.Trust          `json:"trust"`
	Publisher    string                `json:"publisher,omitempty"`
	Instances    []wire.InstanceStatus `json:"instances"`
	Capabilities int                   `json:"capabilities"`
}

// A Channel is one channel of one tenant.
type Channel struct {
	Tenant  string   `json:"tenant"`
	Name    string   `json:"name"`
	Revoked bool     `json:"revoked,omitzero"`
	Members []string `json:"members"` // the nodes that may call on it
	Servers []string `json:"servers"` // the nodes that offer something on it
}

func (d *Dashboard) topology(v *Visit) (any, error) {
	t := Topology{Version: TopologyVersion, TrustDomain: v.State.Policy.TrustDomain, Revision: v.State.Revision}
	t.Calls, t.WindowSeconds = d.meter.flows(d.Now())
	channels := map[[2]string]*Channel{}
	channel := func(tenant, name string) *Channel {
		key := [2]string{tenant, name}
		if channels[key] == nil {
			channels[key] = &Channel{Tenant: tenant, Name: name, Revoked: v.State.Denials.Has(wire.KindChannel, name) || v.State.Denials.Has(wire.KindTenant, tenant)}
		}
		return channels[key]
	}
	for _, status := range d.Registry.Status(v.State) {
		t.Nodes = append(t.Nodes, nodeOf(v, status))
		for _, name := range status.Channels {
			c := channel(status.Tenant, name)
			c.Members = append(c.Members, status.Name)
		}
		for _, capability := range status.Capabilities {
			for _, name := range capability.Channels {
				if c := channel(status.Tenant, name); len(c.Servers) == 0 || c.Servers[len(c.Servers)-1] != status.Name {
					c.Servers = append(c.Servers, status.Name)
				}
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(channels), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		t.Channels = append(t.Channels, *channels[key])
	}
	return t, nil
}

func nodeOf(v *Visit, status wire.NodeStatus) Node {
	n := Node{
		Name: status.Name, State: stateOf(status), InPolicy: status.InPolicy, Tenant: status.Tenant, Channels: status.Channels, Roles: status.Roles,
		Trust: policy.Unverified, Instances: status.Instances, Capabilities: len(status.Capabilities),
	}
	if rules, ok := v.State.Policy.Node(n.Name); ok {
		n.Trust, n.Publisher = cmp.Or(rules.Trust, n.Trust), rules.Publisher
	}
	return n
}

func stateOf(node wire.NodeStatus) string {
	for _, state := range []string{"serving", "connected", "offline", "revoked"} {
		if slices.ContainsFunc(node.Instances, func(i wire.InstanceStatus) bool { return i.State == state }) {
			return state
		}
	}
	return "offline"
}

// summary is what every page shows around its view.
func (d *Dashboard) summary(v *Visit) (any, error) {
	status, err := d.Status(v.State)
	if err != nil {
		return nil, err
	}
	summary := struct {
		TrustDomain string    `json:"trust_domain"`
		Revision    uint64    `json:"revision"`
		PolicyError string    `json:"policy_error"`
		Rollback    string    `json:"rollback"`
		Pending     int       `json:"pending"`
		Operator    string    `json:"operator"`
		Expires     time.Time `json:"expires"`
		DataDir     string    `json:"data_dir,omitempty"`
	}{status.TrustDomain, status.Revision, status.PolicyError, status.Rollback, status.Pending, v.Operator, v.Expires, ""}
	if v.Operator == identity.LocalOperator {
		summary.DataDir = d.DataDir
	}
	return summary, nil
}
