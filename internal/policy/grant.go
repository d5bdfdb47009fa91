package policy

import (
	"slices"

	"irca/internal/wire"
)

// A Grant is what a node holds as a caller. Its lists are sorted and normalised.
type Grant struct {
	Tenant   string   `json:"tenant"`
	Channels []string `json:"channels,omitzero"`
	Roles    []string `json:"roles,omitzero"`
}

// Narrow returns g with only those of its channels that are listed, in any
// spelling. An empty list asks for no narrowing.
func (g Grant) Narrow(channels []string) Grant {
	if len(channels) == 0 {
		return g
	}
	wanted := make([]string, len(channels))
	for i, c := range channels {
		wanted[i] = wire.Channel(c)
	}
	g.Channels = intersect(g.Channels, wanted)
	return g
}

// Shared returns those of g's channels on which a rule offers its capability.
func (g Grant) Shared(r Rule) []string { return intersect(r.Channels, g.Channels) }

// Covers reports whether g has the tenant, every channel and every role of other.
func (g Grant) Covers(other Grant) bool {
	return g.Tenant == other.Tenant && containsAll(g.Channels, other.Channels) && containsAll(g.Roles, other.Roles)
}

func containsAll(have, want []string) bool {
	return !slices.ContainsFunc(want, func(s string) bool { return !slices.Contains(have, s) })
}

// intersect returns the members of a that are in b, in a's order.
func intersect(a, b []string) []string {
	var both []string
	for _, s := range a {
		if slices.Contains(b, s) {
			both = append(both, s)
		}
	}
	return slices.Clip(both)
}

// firstShared returns the first member of a that is in b.
func firstShared(a, b []string) (string, bool) {
	for _, s := range a {
		if slices.Contains(b, s) {
			return s, true
		}
	}
	return "", false
}
