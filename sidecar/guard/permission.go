package guard

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"irca/identity"
	"irca/internal/policy"
	"irca/internal/wire"
	"irca/xds"
)

var errNothingVisible = errors.New("the caller sees none of this node's capabilities")

// checkParties refuses if either end of the connection is revoked.
func (g *Guard) checkParties(s *xds.State, peer *identity.Peer) error {
	switch {
	case s.Denials.HasInstance(peer.Name, peer.Instance):
		return wire.Refuse(wire.Revoked, "instance %s of %s is revoked; ask an operator", peer.Instance, peer.Name)
	case s.Denials.HasInstance(g.Node, g.Instance):
		return wire.Refuse(wire.Revoked, "this instance of %s is revoked; ask an operator", g.Node)
	}
	return nil
}

// permitted applies the current policy and denials to a token that was good
// when it was signed. It runs at admission, and again whenever they change.
func (g *Guard) permitted(s *xds.State, p *Pass) error {
	if err := g.checkParties(s, p.peer); err != nil {
		return err
	}
	if s.Denials.Has(wire.KindDET, p.Claims.ID) || p.hasRevokedAncestor(s.Denials) {
		return wire.Refuse(wire.Revoked, "this DET is revoked; ask an operator")
	}
	if err := g.Identity.Check(*p.peer, p.peer.Expires); err != nil { // an open stream may outlive its certificate, but not a leak
		return wire.Refuse(wire.Revoked, "%v; renew it and connect again", err)
	}
	err := errNothingVisible
	if p.Tool != nil {
		err = g.permitsCall(s, p)
	} else {
		for _, o := range g.offersUnder(s).all {
			if reached := g.reaches(s, p, o, p.Claims.Channels); reached == nil {
				return g.permitsNeeds(s, p)
			} else if errors.Is(reached, policy.ErrRevoked) {
				err = reached
			}
		}
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, policy.ErrRevoked):
		return wire.Refuse(wire.Revoked, "access to %s is revoked; ask an operator", p.Claims.Action).Because(err.Error())
	}
	return wire.Refuse(wire.PolicyDenied, "the policy no longer allows what this DET was issued for; authorize again").Because(err.Error())
}

func (g *Guard) permitsCall(s *xds.State, p *Pass) error {
	if s.Node.Policy == nil {
		return errors.New("this node is no longer in the policy")
	}
	o := g.offerOf(s, p.Tool)
	if !p.dispatched.Load() && (o.rule.Effect != p.Claims.Effect || p.Claims.Binding == wire.Scoped && o.rule.Binding != wire.Scoped) {
		return errors.New("the tool's effect or binding has changed")
	}
	return g.reaches(s, p, o, []string{p.Claims.Channel})
}

func (g *Guard) offerOf(s *xds.State, tool *Tool) *offer {
	o := g.offersUnder(s).byName[tool.Name]
	if o == nil || o.Digest != tool.Digest { // the server changed it while the call ran
		o = g.newOffer(s, tool)
		o.accepted = true
	}
	return o
}

func (g *Guard) reaches(s *xds.State, p *Pass, o *offer, channels []string) error {
	if !o.accepted {
		return errNotAccepted
	}
	grant := policy.Grant{Tenant: p.Claims.Tenant, Channels: channels, Roles: p.Claims.Roles, MinTrust: policy.Trust(p.Claims.MinTrust)}
	_, err := s.Denials.Admit(o.rule, o.capability, p.peer.Name, grant.Within(g.narrowed))
	return err
}

// Enforce cuts the open requests and streams that s no longer permits.
func (g *Guard) Enforce(s *xds.State) {
	for _, p := range g.open.list() {
		if err := g.permitted(s, p); err != nil {
			p.cancel(err)
		} else if s.MissedDenials && p.Claims.CheckTime(g.Now()) != nil {
			p.cancel(wire.Refuse(wire.StaleState, "%s was cut off from the gateway for so long that it may have missed a revocation; connect again", g.Node))
		}
	}
}

// EndStreams cuts the open streams that belong to no call, which would never end by themselves.
func (g *Guard) EndStreams() {
	for _, p := range g.open.list() {
		if p.message.isEndless() {
			p.cancel(wire.Refuse(wire.UpstreamUnavailable, "this instance of %s is shutting down; connect again", g.Node))
		}
	}
}

// passes is the set of passes that are open.
type passes struct {
	mu  sync.Mutex
	set map[*Pass]struct{}
}

func (ps *passes) add(p *Pass) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.set == nil {
		ps.set = map[*Pass]struct{}{}
	}
	ps.set[p] = struct{}{}
}

func (ps *passes) remove(p *Pass) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	delete(ps.set, p)
}

func (ps *passes) list() []*Pass {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return slices.Collect(maps.Keys(ps.set))
}
