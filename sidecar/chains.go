package sidecar

import (
	"math"

	"irca/sidecar/chain"
)

// calls returns the table that the instance's ingress fills and its egress reads. Only start may use it.
func (in *instance) calls() *chain.Table {
	if in.chains == nil {
		in.chains = chain.NewTable(in.membership.Instance(), in.maxDelegations(), in.state, in.Now)
	}
	return in.chains
}

// maxDelegations gives the default cap to an agent, and to a server that is said to delegate.
// An egress beside an MCP server is no sign of loops, so there --max-in-flight is the only limit.
func (c Config) maxDelegations() int {
	if c.MaxDelegations == 0 && c.Protocol != ProtocolA2A && !c.Delegates {
		return math.MaxInt
	}
	return c.MaxDelegations
}

// parents returns where the egress finds the calls that its node serves, or nil.
func (r *egressRole) parents() chain.Finder {
	switch {
	case r.Listen != "":
		return r.calls()
	case r.Ingress != "":
		r.ingress = chain.NewRemote(r.Ingress, r.Node, r.membership.Source())
		return r.ingress
	}
	return nil
}
