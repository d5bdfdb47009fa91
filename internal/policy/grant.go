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
	MinTrust Trust    `json:"min_trust,omitzero"` // of what it calls
}

// Narrow returns g with only those of its channels that are listed, in any
// spelling. An empty list asks for no narrowing.
func (g Grant) Narrow(channels []string) Grant { return g.Within(Channels(channels)) }

// Within is Narrow for a list that Channels has spelt.
func (g Grant) Within(channels []string) Grant {
	if len(channels) > 0 {
		g.Channels = intersect(g.Channels, channels)
	}
	return g
}

// Channels returns the one spelling of each channel.
func Channels(names []string) []string {
	spelt := make([]string, len(names))
	for i, name := range names {
		spelt[i] = wire.Channel(name)
	}
	return spelt
}

// Shared returns those of g's channels on which a rule offers its capability.
func (g Grant) Shared(r Rule) []string { return intersect(r.Channels, g.Channels) }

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
