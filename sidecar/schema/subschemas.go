package schema

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A visitor is called with subschemas, and with nil for keywords not in use.
type visitor func(*jsonschema.Schema)

// all visits a keyword's value if it is a schema or a list of schemas.
func (visit visitor) all(keyword any) {
	switch keyword := keyword.(type) {
	case *jsonschema.Schema:
		visit(keyword)
	case []*jsonschema.Schema:
		for _, s := range keyword {
			visit(s)
		}
	}
}

// inPlace visits the subschemas that may apply to the same value as s.
func (visit visitor) inPlace(s *jsonschema.Schema) {
	for _, list := range [...][]*jsonschema.Schema{{s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else}, s.AllOf, s.AnyOf, s.OneOf} {
		for _, sub := range list {
			visit(sub)
		}
	}
	if s.DynamicRef != nil {
		visit(s.DynamicRef.Ref)
	}
	for _, sub := range s.DependentSchemas {
		visit(sub)
	}
	for _, sub := range s.Dependencies {
		visit.all(sub)
	}
}

// member visits the subschemas of s that may apply to a member of an object.
func (visit visitor) member(s *jsonschema.Schema, name string) {
	property, matched := s.Properties[name]
	visit(property)
	for re, sub := range s.PatternProperties {
		if re.MatchString(name) {
			matched = true
			visit(sub)
		}
	}
	if !matched {
		visit.all(s.AdditionalProperties)
		visit(s.UnevaluatedProperties)
	}
}

// element visits the subschemas of s that may apply to an element of an array.
func (visit visitor) element(s *jsonschema.Schema, i int) {
	visit(s.Contains)
	prefix, rest := s.PrefixItems, s.Items
	if tuple, ok := s.Items.([]*jsonschema.Schema); ok {
		prefix, rest = tuple, s.AdditionalItems
	}
	if i < len(prefix) {
		visit(prefix[i])
		return
	}
	visit.all(rest)
	visit(s.Items2020)
	visit(s.UnevaluatedItems)
}

// reachable returns root and all of its subschemas, once each.
func reachable(root *jsonschema.Schema) []*jsonschema.Schema {
	seen := map[*jsonschema.Schema]bool{}
	var visit visitor
	visit = func(s *jsonschema.Schema) {
		if s == nil || seen[s] {
			return
		}
		seen[s] = true
		visit.inPlace(s)
		for _, keyword := range []any{
			slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)),
			s.AdditionalProperties, s.UnevaluatedProperties, s.PropertyNames,
			s.PrefixItems, s.Items, s.Items2020, s.AdditionalItems, s.UnevaluatedItems, s.Contains,
		} {
			visit.all(keyword)
		}
	}
	visit(root)
	return slices.Collect(maps.Keys(seen))
}
