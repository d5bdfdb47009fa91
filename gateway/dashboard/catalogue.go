package dashboard

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"irca/gateway/registry"
	"irca/internal/policy"
	"irca/internal/wire"
)

// An entry is one definition of a capability.
type entry struct {
	Capability  string       `json:"capability"`
	Description string       `json:"description"`
	Effect      wire.Effect  `json:"effect"`
	Channels    []string     `json:"channels"`
	Trust       policy.Trust `json:"trust"`
	State       string       `json:"state"`
	Pin         string       `json:"pin"`
}

func entryOf(l registry.Listing) entry {
	return entry{l.Capability, fmt.Sprintf("%.300s", l.Definition.Description), l.Rule.Effect, l.Channels, l.Rule.Trust, l.State, l.Pin}
}

func (d *Dashboard) catalogue(v *Visit) (any, error) {
	var found page[entry]
	for _, l := range d.Registry.Listings(v.State) {
		if v.matches(l.Capability, l.Definition.Description, string(l.Rule.Effect), strings.Join(l.Channels, " "), string(l.Rule.Trust), l.Rule.Publisher, l.State, l.Pin) {
			found.add(entryOf(l))
		}
	}
	return found, nil
}

// capability answers with each of its definitions in full: there are two while an upgrade rolls out.
func (d *Dashboard) capability(v *Visit) (any, error) {
	type detail struct {
		entry
		Binding    wire.Binding   `json:"binding"`
		Roles      [][]string     `json:"roles"`
		Publisher  string         `json:"publisher"`
		Digest     string         `json:"digest"`
		Definition jsontext.Value `json:"definition"`
	}
	var found []detail
	for _, l := range d.Registry.Listings(v.State) {
		if l.Capability == v.query.Get("name") {
			e := entryOf(l)
			e.Description = l.Definition.Description
			found = append(found, detail{e, l.Rule.Binding, l.Rule.Roles, l.Rule.Publisher, l.Definition.Digest, l.Definition.JSON})
		}
	}
	if found == nil {
		return nil, wire.Refuse(wire.NotFound, "no instance has registered this capability")
	}
	return found, nil
}
