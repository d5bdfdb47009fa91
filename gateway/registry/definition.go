package registry

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"irca/identity/det"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// A Definition is a capability as its server describes it. Replicas share one.
type Definition struct {
	Name        string
	Digest      string
	Description string
	JSON        jsontext.Value
	InputSchema jsontext.Value
	Mirrors     []wire.Mirror

	described atomic.Pointer[described]
}

// parseDefinition puts prefix in front of the name that the definition has.
func parseDefinition(prefix string, tool wire.Tool) (*Definition, error) {
	if len(tool.Definition) > wire.MaxDefinition {
		return nil, fmt.Errorf("a definition is larger than %d bytes", wire.MaxDefinition)
	}
	value, err := strictjson.Parse(tool.Definition)
	if err != nil {
		return nil, err
	}
	schema := value.Get("inputSchema")
	d := &Definition{
		Name:        prefix + value.Get("name").Text(),
		Digest:      det.DefinitionDigest(value),
		Description: value.Get("description").Text(),
		JSON:        tool.Definition,
		InputSchema: schema.Raw(),
		Mirrors:     tool.Mirrors,
	}
	if schema.Kind() != strictjson.Object {
		d.InputSchema = jsontext.Value(`{"type":"object"}`)
	}
	return d, wire.CheckToolName(d.Name)
}

func bareDefinition(name string) *Definition {
	d, _ := parseDefinition("", wire.Tool{Definition: wire.BareDefinition(name)}) // the name is a constant, or the policy has checked it
	return d
}

// parseCatalogue returns the definitions by name, reusing those that a node already has.
func parseCatalogue(r wire.Registration, of *node) (map[string]*Definition, error) {
	count := len(r.Tools) + len(r.Prompts)
	if count > wire.MaxTools {
		return nil, fmt.Errorf("an instance may register %d tools and prompts, not %d", wire.MaxTools, count)
	}
	byName := make(map[string]*Definition, count)
	add := func(namespace string, tool wire.Tool) error {
		d, err := parseDefinition(namespace, tool)
		switch {
		case err != nil:
			return err
		case wire.Namespace(d.Name) != namespace:
			return errors.New("its name begins with a reserved prefix")
		case byName[d.Name] != nil:
			return errors.New("an earlier one has the same name")
		}
		byName[d.Name] = cmp.Or(of.definition(d), d)
		return nil
	}
	for i, tool := range r.Tools {
		if err := add("", tool); err != nil {
			return nil, fmt.Errorf("tool %d: %w", i+1, err)
		}
	}
	for i, prompt := range r.Prompts {
		if err := add(wire.PromptPrefix, wire.Tool{Definition: prompt}); err != nil {
			return nil, fmt.Errorf("prompt %d: %w", i+1, err)
		}
	}
	if r.Resources {
		byName[wire.Resources] = bareDefinition(wire.Resources)
	}
	return byName, nil
}
