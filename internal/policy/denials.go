package policy

import (
	"errors"
	"slices"

	"irca/internal/cow"
	"irca/internal/wire"
)

// Why a caller that its grant admits is refused all the same.
var (
	ErrWithdrawn = errors.New("the policy no longer grants the caller the tenant, channel, role or trust tier that it used")
	ErrRevoked   = errors.New("the capability, or the tenant, channel or role that leads to it, is revoked")
)

// Denials is the set of denials in force. The zero value denies nothing.
type Denials struct{ cow.Map[wire.Denial, struct{}] }

// NewDenials returns a set of the given denials.
func NewDenials(denials ...wire.Denial) Denials {
	set := Denials{}.Draft()
	for _, d := range denials {
		set.Set(d, struct{}{})
	}
	return Denials{set.Map}
}

// Has reports whether the thing of that kind and name is revoked.
func (d Denials) Has(kind wire.Kind, name string) bool { return d.has(kind, name, "") }

// HasInstance reports whether an instance, or its whole node, is revoked.
func (d Denials) HasInstance(node, instance string) bool {
	return d.has(wire.KindNode, node, "") || d.has(wire.KindInstance, instance, node)
}

func (d Denials) has(kind wire.Kind, name, node string) bool {
	_, ok := d.Get(wire.Denial{Kind: kind, Name: name, Node: node})
	return ok
}

// Admit is Rule.Admit with the denials applied. They are consulted only for a
// caller that the rule admits, so that they reveal nothing hidden.
func (d Denials) Admit(rule Rule, capability, caller string, grant Grant) (channel string, err error) {
	if channel, err = rule.Admit(grant); err != nil || d.Len() == 0 {
		return channel, err
	}
	grant = d.strip(grant, caller)
	if _, err := rule.Admit(grant); err != nil || d.has(KindTrust, string(rule.Trust), caller) {
		return "", ErrWithdrawn
	}
	channel, err = rule.Admit(d.strip(grant, ""))
	if err != nil || d.Has(wire.KindCapability, capability) {
		return "", ErrRevoked
	}
	return channel, nil
}

// strip removes what was withdrawn from a node or, for no node, what is revoked.
func (d Denials) strip(grant Grant, node string) Grant {
	if d.has(wire.KindTenant, grant.Tenant, node) {
		return Grant{}
	}
	without := func(kind wire.Kind, names []string) []string {
		denied := func(name string) bool { return d.has(kind, name, node) }
		if !slices.ContainsFunc(names, denied) {
			return names
		}
		return slices.DeleteFunc(slices.Clone(names), denied)
	}
	grant.Channels = without(wire.KindChannel, grant.Channels)
	grant.Roles = without(wire.KindRole, grant.Roles)
	return grant
}

// Withdrawals lists what a node held before a policy edit and does not hold after it.
func Withdrawals(node string, before, after Grant) []wire.Denial {
	var lost []wire.Denial
	if before.Tenant != "" && before.Tenant != after.Tenant {
		lost = append(lost, wire.Denial{Kind: wire.KindTenant, Name: before.Tenant, Node: node})
	}
	add := func(kind wire.Kind, before, after []string) {
		for _, name := range before {
			if !slices.Contains(after, name) {
				lost = append(lost, wire.Denial{Kind: kind, Name: name, Node: node})
			}
		}
	}
	add(wire.KindChannel, before.Channels, after.Channels)
	add(wire.KindRole, before.Roles, after.Roles)
	for _, tier := range tiers {
		if tier.Meets(before.MinTrust) && !tier.Meets(after.MinTrust) {
			lost = append(lost, wire.Denial{Kind: KindTrust, Name: string(tier), Node: node})
		}
	}
	return lost
}

// Holds reports whether g includes what a withdrawal names.
func (g Grant) Holds(d wire.Denial) bool {
	return d.Kind == wire.KindTenant && d.Name == g.Tenant ||
		d.Kind == wire.KindChannel && slices.Contains(g.Channels, d.Name) ||
		d.Kind == wire.KindRole && slices.Contains(g.Roles, d.Name) ||
		d.Kind == KindTrust && g.Tenant != "" && Trust(d.Name).Meets(g.MinTrust)
}
