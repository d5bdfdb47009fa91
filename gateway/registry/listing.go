package registry

import (
	"slices"
	"time"

	"irca/gateway/state"
)

// A Listing is one definition of a capability, for operators, from whom nothing is hidden.
type Listing struct {
	*Offer
	Channels []string // of all of its rules
	State    string   // as in a wire.CapabilityStatus
	Pin      string   // why it is accepted (pinned, listed or auto) or is not (new or changed)

	offers []*Offer // resources have one for each rule
	now    time.Time
}

// Listings returns every definition that an instance has registered, by node and name.
func (r *Registry) Listings(s *state.Snapshot) (all []Listing) {
	now := r.now()
	for _, n := range *r.nodes.Load() {
		offers := n.offers(s.Policy)
		for len(offers) > 0 {
			l := Listing{Offer: offers[0], State: offerState(s, n, offers[0], now), Pin: n.pinOf(offers[0]), now: now}
			for ; len(offers) > 0 && offers[0].Definition == l.Definition; offers = offers[1:] {
				l.offers, l.Channels = append(l.offers, offers[0]), append(l.Channels, offers[0].Rule.Channels...)
			}
			slices.Sort(l.Channels)
			l.Channels = slices.Compact(l.Channels)
			all = append(all, l)
		}
	}
	return all
}

func (n *node) pinOf(offer *Offer) string {
	switch pin := n.pins[offer.Definition.Name]; {
	case offer.Rule.AutoUpdate:
		return "auto"
	case pin == offer.Definition.Digest:
		return "pinned"
	case offer.accepted:
		return "listed"
	case pin == "":
		return "new"
	}
	return "changed"
}

// Reach returns the channel on which c can call l now, or why it cannot. If the
// policy admits c, eligible is true whatever else stands in the way.
func (l Listing) Reach(c Caller) (channel string, eligible bool, err error) {
	for _, offer := range l.offers {
		if _, hidden := offer.Rule.Admit(c.Grant); hidden != nil {
			if !eligible {
				err = hidden
			}
			continue
		}
		eligible = true
		for _, at := range offer.instances {
			if channel, err = c.reach(offer, at, l.now); err == nil {
				return channel, true, nil
			}
		}
	}
	return "", eligible, err
}
