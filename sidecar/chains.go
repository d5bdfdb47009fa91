package sidecar

import "irca/sidecar/chain"

// calls returns the table that the instance's ingress fills and its egress reads. Only start may use it.
func (in *instance) calls() *chain.Table {
	if in.chains == nil {
		in.chains = chain.NewTable(in.membership.Instance(), in.MaxDelegations, in.state, in.Now)
	}
	return in.chains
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
