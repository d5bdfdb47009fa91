// Package schema checks a call's arguments against a tool's input schema.
package schema

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"irca/internal/strictjson"
)

// MaxSize limits a schema, in bytes. The time to compile one is quadratic in
// its subschemas.
const MaxSize = 256 << 10

const (
	rootURL     = "irca://tool/input"
	negationURL = "irca://tool/negation"
)

// A Schema is a compiled input schema, safe for concurrent use.
type Schema struct {
	root  *jsonschema.Schema
	plain *plan // nil if a subschema needs the validator

	// negation accepts what root refuses. Under "not" the validator keeps no
	// details of failures, which for large arguments would fill the memory.
	negation *jsonschema.Schema
}

// Compile compiles a JSON Schema of draft 2020-12, or of the standard draft
// that its $schema names. It loads nothing from files or the network. Formats,
// and patterns that Go cannot compile, are left to the server.
func Compile(inputSchema strictjson.Value) (*Schema, error) {
	if !inputSchema.Exists() {
		return nil, errors.New("the input schema is missing")
	}
	if len(inputSchema.Raw()) > MaxSize {
		return nil, fmt.Errorf("the input schema is larger than %d bytes", MaxSize)
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(noLoader{})
	compiler.UseRegexpEngine(compilePattern)
	if err := errors.Join(
		compiler.AddResource(rootURL, inputSchema.Any()),
		compiler.AddResource(negationURL, map[string]any{"not": map[string]any{"$ref": rootURL}}),
	); err != nil {
		return nil, err
	}
	negation, err := compiler.Compile(negationURL)
	if err != nil {
		return nil, fmt.Errorf("the input schema is invalid: %w", err)
	}
	root := negation.Not.Ref

	all := reachable(root)
	undecidable := slices.ContainsFunc(all, hasForeignPattern)
	for _, s := range all {
		s.Format = nil // the library asserts formats in drafts before 2019-09
		if undecidable {
			loosen(s)
		}
	}
	return &Schema{root: root, plain: newPlan(root, all), negation: negation}, nil
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("other documents are never loaded; put the definition under $defs")
}

// A foreignPattern is one that Go cannot compile. It matches everything.
type foreignPattern string

func (p foreignPattern) String() string        { return string(p) }
func (foreignPattern) MatchString(string) bool { return true }

func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if re, err := regexp.Compile(pattern); err == nil {
		return re, nil
	}
	return foreignPattern(pattern), nil
}

func isForeign(re jsonschema.Regexp) bool {
	_, foreign := re.(foreignPattern)
	return foreign
}

func hasForeignPattern(s *jsonschema.Schema) bool {
	return isForeign(s.Pattern) || slices.ContainsFunc(slices.Collect(maps.Keys(s.PatternProperties)), isForeign)
}

// loosen disarms the keywords through which a pattern that matches too much
// would refuse valid arguments.
func loosen(s *jsonschema.Schema) {
	s.Not, s.If, s.MaxContains, s.UnevaluatedProperties, s.UnevaluatedItems = nil, nil, nil, nil, nil
	if s.AnyOf == nil {
		s.AnyOf = s.OneOf
	}
	s.OneOf = nil
	for re := range s.PatternProperties {
		if isForeign(re) {
			s.PatternProperties[re] = &jsonschema.Schema{Bool: new(true)}
		}
	}
}
