package evidence

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"irca/identity"
	"irca/internal/audit"
	"irca/internal/wire"
)

// revocationsBehind returns the records of the revocations that were in force at a
// refusal and name a party to it. If none does, it returns those of roles, channels
// and tenants, since a refusal does not say which of these it needed.
func (logs Logs) revocationsBehind(r *Refusal) ([]Entry, error) {
	inForce := map[string]Entry{} // by the denial, as it is written in Detail
	for e, err := range logs.Entries(audit.Filter{Events: []audit.Event{audit.Revoked, audit.Unrevoked}, Until: r.Time}) {
		if _, isDamage := errors.AsType[*audit.Damage](err); err != nil && !isDamage {
			return nil, err
		}
		if inForce[e.Detail] = e; e.Event != audit.Revoked {
			delete(inForce, e.Detail)
		}
	}
	callerKind, caller := identity.ParseHolder(r.Caller)
	target, _, _ := strings.Cut(r.Capability, "/")
	parties := []wire.Denial{
		{Kind: wire.Kind(callerKind), Name: caller},
		{Kind: wire.KindInstance, Name: r.Instance, Node: r.Caller},
		{Kind: wire.KindNode, Name: target},
		{Kind: wire.KindCapability, Name: r.Capability},
		{Kind: wire.KindDET, Name: r.det},
	}
	var named, labels []Entry
	for _, denial := range slices.Sorted(maps.Keys(inForce)) {
		kind, _, _ := strings.Cut(denial, " ")
		switch {
		case slices.ContainsFunc(parties, func(d wire.Denial) bool { return d.String() == denial }):
			named = append(named, inForce[denial])
		case slices.Contains([]wire.Kind{wire.KindRole, wire.KindChannel, wire.KindTenant}, wire.Kind(kind)):
			labels = append(labels, inForce[denial])
		}
	}
	if len(named) > 0 {
		return named, nil
	}
	return labels, nil
}
