package schema

import (
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"irca/internal/strictjson"
	"irca/internal/wire"
)

// A walker goes through the arguments ahead of the validator. It looks for
// lookalike keys, and counts the steps that validation could take.
type walker struct {
	steps, limit int

	// stack holds the schemas that apply to each value from the root to the
	// current one, as many times as the validator could apply them.
	stack []*jsonschema.Schema

	entered []*jsonschema.Schema // by the calls of push in progress
}

// push adds s, and the subschemas that apply to the same value, to the stack.
func (w *walker) push(s *jsonschema.Schema) {
	if s == nil || w.steps > w.limit {
		return
	}
	w.steps++
	if slices.Contains(w.entered, s) {
		return // a cycle of references, which the validator reports
	}
	w.stack = append(w.stack, s)
	w.entered = append(w.entered, s)
	visitor(w.push).inPlace(s)
	w.entered = w.entered[:len(w.entered)-1]
}

// walk checks v against the schemas in stack[from:], and then pops them.
func (w *walker) walk(v strictjson.Value, from int) *wire.Refusal {
	if w.steps > w.limit {
		return wire.Refuse(wire.TooLarge, "the arguments are too complex to check against the tool's input schema; nest them less deeply or split the call").
			Because("checking the input schema would take too many steps")
	}
	schemas, top := w.stack[from:], len(w.stack)
	if len(schemas) == 0 {
		return nil
	}
	for name, member := range v.Members() {
		if property, found := w.lookalike(schemas, name); found {
			return wire.Refuse(wire.Malformed, "the key %.100q differs from the property %.100q only by case; use the property's exact name", name, property).
				Because("a key differs only by case from the property " + clip(property, maxProblemLength))
		}
		for _, s := range schemas {
			visitor(w.push).member(s, name)
		}
		if refusal := w.walk(member, top); refusal != nil {
			return refusal
		}
	}
	i := 0
	for element := range v.Elements() {
		w.steps += len(schemas) - 1
		for _, s := range schemas {
			visitor(w.push).element(s, i)
		}
		if refusal := w.walk(element, top); refusal != nil {
			return refusal
		}
		i++
	}
	w.stack = w.stack[:from]
	return nil
}

// lookalike returns a property that equals key after case folding, unless one
// of the schemas has key itself as a property.
func (w *walker) lookalike(schemas []*jsonschema.Schema, key string) (property string, found bool) {
	w.steps += len(schemas) - 1
	if slices.ContainsFunc(schemas, func(s *jsonschema.Schema) bool { return s.Properties[key] != nil }) {
		return "", false
	}
	for _, s := range schemas {
		w.steps += len(s.Properties)
		for property := range s.Properties {
			if strings.EqualFold(property, key) {
				return property, true
			}
		}
	}
	return "", false
}
