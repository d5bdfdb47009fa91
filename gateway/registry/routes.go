package registry

import (
	"errors"
	"slices"
	"time"

	"irca/gateway/state"
	"irca/internal/policy"
	"irca/internal/wire"
)

var (
	errAbsent = errors.New("no instance has registered it")
	errHeld   = errors.New("its definition is new or has changed, and is not accepted yet")
	errDown   = errors.New("no instance that offers it is healthy")
)

// A Caller is a node that asks, under one revision.
type Caller struct {
	Node  string
	Grant policy.Grant // after any narrowing
	State *state.Snapshot
}

// A Route is one way for a caller to reach a capability.
type Route struct {
	Offer   *Offer
	Target  wire.Target
	Channel string
}

// reach decides whether c can call an offer at an instance now. Discovery,
// listing and minting all go through it, so they cannot disagree.
func (c Caller) reach(offer *Offer, at *instance, now time.Time) (channel string, err error) {
	if !offer.accepted {
		return "", errHeld
	}
	if len(at.channels) > 0 { // narrowing allocates, which callers that cannot see the offer are not to pay for
		if _, err := offer.Rule.Admit(c.Grant); err != nil {
			return "", err
		}
	}
	channel, err = c.State.Denials.Admit(offer.Rule, offer.Capability, c.Node, c.Grant.Within(at.channels))
	switch {
	case err != nil:
		return "", err
	case c.State.Denials.HasInstance(at.target.Node, at.id):
		return "", policy.ErrRevoked
	case !at.healthy(now):
		return "", errDown
	}
	return channel, nil
}

// Visible returns one offer for each tool that c can call now, sorted by node and name.
func (r *Registry) Visible(c Caller) []*Offer {
	var visible []*Offer
	now := r.now()
	for _, n := range *r.nodes.Load() {
		for _, offer := range n.offers(c.State.Policy) {
			if !offer.isTool || len(visible) > 0 && visible[len(visible)-1].Capability == offer.Capability {
				continue
			}
			if c.canCall(offer, now) {
				visible = append(visible, offer)
			}
		}
	}
	return visible
}

// Routes returns c's ways to a capability, or a *wire.Refusal if there is none.
func (r *Registry) Routes(c Caller, capability wire.Capability) ([]Route, error) {
	n := r.node(capability.Node)
	return r.routes(c, n, named(n.offers(c.State.Policy), capability.Name), capability.String())
}

// NodeRoutes returns c's ways to all of a node's capabilities. A node that shows c nothing is absent.
func (r *Registry) NodeRoutes(c Caller, node string) ([]Route, error) {
	n := r.node(node)
	return r.routes(c, n, n.offers(c.State.Policy), node)
}

func (r *Registry) routes(c Caller, n *node, offers []*Offer, name string) ([]Route, error) {
	var (
		routes        []Route
		revoked, down bool
		hidden        = errAbsent
		now           = r.now()
	)
	for _, offer := range offers {
		for _, at := range offer.instances {
			switch channel, err := c.reach(offer, at, now); {
			case err == nil:
				routes = append(routes, Route{offer, at.target, channel})
			case errors.Is(err, policy.ErrRevoked):
				revoked = true
			case errors.Is(err, errDown):
				down = true
			default:
				hidden = err
			}
		}
	}
	// What only dead instances list has been dropped, if live ones do without it.
	replaced := func() bool {
		return slices.ContainsFunc(n.instances, func(i *instance) bool {
			return i.healthy(now) && !c.State.Denials.HasInstance(n.name, i.id)
		})
	}
	switch {
	case len(routes) > 0:
		return routes, nil
	case down && !replaced():
		return nil, wire.Refuse(wire.UpstreamUnavailable, "no instance of %s is up; try again later", n.name).Because(errDown.Error())
	case revoked:
		return nil, wire.Refuse(wire.Revoked, "access to %s is revoked; ask an operator", name).Because(policy.ErrRevoked.Error())
	case down:
		hidden = errDown
	}
	return nil, wire.Absent(name, hidden.Error())
}

// Down counts the instances of a node that are not healthy, and may come back.
func (r *Registry) Down(c Caller, node string) (count int) {
	now := r.now()
	for _, at := range r.node(node).instances {
		if !at.healthy(now) && !c.State.Denials.HasInstance(node, at.id) {
			count++
		}
	}
	return count
}

// IsDown reports whether a refusal of Routes is for a capability that the caller may call, at instances that are not healthy.
func IsDown(err error) bool {
	refusal, ok := errors.AsType[*wire.Refusal](err)
	return ok && refusal.Cause == errDown.Error()
}

// Shows reports whether a node has a capability that the policy lets grant see,
// whatever its health and the denials.
func (r *Registry) Shows(p *policy.Policy, node string, grant policy.Grant) bool {
	return slices.ContainsFunc(r.node(node).offers(p), func(offer *Offer) bool {
		return offer.accepted && slices.ContainsFunc(offer.instances, func(at *instance) bool {
			_, err := offer.Rule.Admit(grant.Within(at.channels))
			return err == nil
		})
	})
}
