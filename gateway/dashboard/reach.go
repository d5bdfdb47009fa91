package dashboard

import (
	"slices"

	"irca/gateway/registry"
	"irca/internal/policy"
	"irca/internal/wire"
)

// A way is one caller and one capability.
type way struct {
	Caller     string      `json:"caller"`
	Capability string      `json:"capability"`
	Effect     wire.Effect `json:"effect"`
	Channel    string      `json:"channel,omitempty"`
	Cause      string      `json:"cause,omitempty"`
}

type ways struct {
	Open    page[way] `json:"open"`
	Blocked page[way] `json:"blocked"` // the policy admits the caller, and something else stands in the way
	Hidden  page[way] `json:"hidden"`
}

// reach answers for one node (from) and every capability, or one capability (to) and every node.
func (d *Dashboard) reach(v *Visit) (any, error) {
	from, to := v.query.Get("from"), v.query.Get("to")
	if from == "" && to == "" {
		return nil, wire.Refuse(wire.Malformed, "give from=NODE or to=NODE/NAME")
	}
	listings := slices.DeleteFunc(d.Registry.Listings(v.State), func(l registry.Listing) bool { return to != "" && l.Capability != to })
	var found ways
	for _, node := range d.Registry.Status(v.State) {
		if from != "" && node.Name != from {
			continue
		}
		caller := registry.Caller{Node: node.Name, State: v.State}
		if rules, ok := v.State.Policy.Node(node.Name); ok {
			caller.Grant = rules.Grant
		}
		for _, l := range listings {
			found.add(caller, stateOf(node) == "revoked", l)
		}
	}
	return found, nil
}

func (found *ways) add(caller registry.Caller, revoked bool, l registry.Listing) {
	w := way{Caller: caller.Node, Capability: l.Capability, Effect: l.Rule.Effect}
	switch channel, eligible, err := l.Reach(caller); {
	case !eligible:
		w.Cause = err.Error()
		found.Hidden.add(w)
	case revoked:
		w.Cause = "the caller is revoked"
		found.Blocked.add(w)
	case err != nil:
		w.Cause = err.Error()
		found.Blocked.add(w)
	default:
		w.Channel = channel
		found.Open.add(w)
	}
}

// explain answers as irca policy explain does when it is given no arguments.
func (d *Dashboard) explain(v *Visit) (any, error) {
	to, err := policy.ParseTarget(v.query.Get("to"))
	if err != nil {
		return nil, wire.Refuse(wire.Malformed, "%v", err)
	}
	return v.State.Policy.Explain(policy.Question{From: v.query.Get("from"), To: to}), nil
}
