package schema

import (
	"bytes"
	"cmp"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"irca/internal/strictjson"
)

// Most schemas use a handful of keywords, and most calls are valid. This file
// recognises those calls in place, where the validator would first copy the
// arguments into maps. It never refuses: in doubt, the validator decides.

// maxPlainRequired keeps plainlyFits linear, since it searches for each required name.
const maxPlainRequired = 64

// plainFields are the fields of a compiled schema that plainlyFits enforces, and those that assert nothing.
var plainFields = []string{
	"Bool", "Types", "Enum", "Ref", "AnyOf", "Required", "Properties", "AdditionalProperties",
	"MinItems", "MaxItems", "Items", "Items2020", "MinLength", "MaxLength", "Pattern", "Minimum", "Maximum",

	"DraftVersion", "Location", "Title", "Description", "Default", "Comment", "Examples", "Deprecated",
}

// needsValidator reports whether s has any other field set, even one that a later version of the library adds.
func needsValidator(s *jsonschema.Schema) bool {
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		if field.IsExported() && !value.IsZero() && !slices.Contains(plainFields, field.Name) {
			return true
		}
	}
	return len(s.Required) > maxPlainRequired
}

// plainlyFits reports whether v is certainly valid. No subschema of s may need
// the validator, and v must lead to no cycle of references.
func plainlyFits(s *jsonschema.Schema, v strictjson.Value) bool {
	switch {
	case s == nil:
		return true
	case s.Bool != nil:
		return *s.Bool
	case s.Types != nil && *s.Types&typesOf(v) == 0,
		s.Enum != nil && (v.Kind() != strictjson.String || !slices.Contains(s.Enum.Values, any(v.Text()))),
		s.AnyOf != nil && !slices.ContainsFunc(s.AnyOf, func(sub *jsonschema.Schema) bool { return plainlyFits(sub, v) }),
		!plainlyFits(s.Ref, v):
		return false
	}
	switch v.Kind() {
	case strictjson.Object:
		return objectFits(s, v)
	case strictjson.Array:
		return arrayFits(s, v)
	case strictjson.String:
		return stringFits(s, v)
	case strictjson.Number:
		return numberFits(s, v)
	}
	return true
}

// typesOf leaves it to the validator to see that 1.0 is an integer.
func typesOf(v strictjson.Value) (types jsonschema.Types) {
	names := [...]string{
		strictjson.Null: "null", strictjson.Bool: "boolean", strictjson.Number: "number",
		strictjson.String: "string", strictjson.Array: "array", strictjson.Object: "object",
	}
	types.Add(names[v.Kind()])
	if v.Kind() == strictjson.Number && !bytes.ContainsAny(v.Raw(), ".eE") {
		types.Add("integer")
	}
	return types
}

func objectFits(s *jsonschema.Schema, v strictjson.Value) bool {
	for name, member := range v.Members() {
		keyword := s.AdditionalProperties
		if property, ok := s.Properties[name]; ok {
			keyword = property
		}
		if !keywordFits(keyword, member) {
			return false
		}
	}
	return !slices.ContainsFunc(s.Required, func(name string) bool { return !v.Get(name).Exists() })
}

func arrayFits(s *jsonschema.Schema, v strictjson.Value) bool {
	length := 0
	for element := range v.Elements() {
		if length++; !keywordFits(s.Items, element) || !plainlyFits(s.Items2020, element) {
			return false
		}
	}
	return within(length, s.MinItems, s.MaxItems)
}

func keywordFits(keyword any, v strictjson.Value) bool {
	if s, ok := keyword.(*jsonschema.Schema); ok {
		return plainlyFits(s, v)
	}
	return keyword == nil || keyword == true
}

func stringFits(s *jsonschema.Schema, v strictjson.Value) bool {
	if s.MinLength == nil && s.MaxLength == nil && s.Pattern == nil {
		return true
	}
	text := v.Text()
	return within(utf8.RuneCountInString(text), s.MinLength, s.MaxLength) && (s.Pattern == nil || s.Pattern.MatchString(text))
}

func numberFits(s *jsonschema.Schema, v strictjson.Value) bool {
	return (s.Minimum == nil || compare(v, s.Minimum) >= 0) && (s.Maximum == nil || compare(v, s.Maximum) <= 0)
}

// compare orders a number and a bound exactly. Whole ones, the usual case, need no allocation.
func compare(v strictjson.Value, bound *big.Rat) int {
	if bound.IsInt() && bound.Num().IsInt64() && !bytes.ContainsAny(v.Raw(), ".eE") {
		if n, err := strconv.ParseInt(string(v.Raw()), 10, 64); err == nil {
			return cmp.Compare(n, bound.Num().Int64())
		}
	}
	n, _ := new(big.Rat).SetString(string(v.Raw())) // which takes any number within strictjson's limits
	return n.Cmp(bound)
}

func within(n int, least, most *int) bool {
	return (least == nil || n >= *least) && (most == nil || n <= *most)
}
