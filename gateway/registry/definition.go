package registry

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"irca/gateway/search"
	"irca/identity/det"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// A Definition is a tool as its server describes it. Replicas share one.
type Definition struct {
	Name        string
	Digest      string
	Description string
	JSON        jsontext.Value
	InputSchema jsontext.Value
	Mirrors     []wire.Mirror

	parameters []string
}

func parseDefinition(tool wire.Tool) (*Definition, error) {
	if len(tool.Definition) > wire.MaxDefinition {
		return nil, fmt.Errorf("a definition is larger than %d bytes", wire.MaxDefinition)
	}
	value, err := strictjson.Parse(tool.Definition)
	if err != nil {
		return nil, err
	}
	schema := value.Get("inputSchema")
	d := &Definition{
		Name:        value.Get("name").Text(),
		Digest:      det.DefinitionDigest(value),
		Description: value.Get("description").Text(),
		JSON:        tool.Definition,
		InputSchema: schema.Raw(),
		Mirrors:     tool.Mirrors,
	}
	if schema.Kind() != strictjson.Object {
		d.InputSchema = jsontext.Value(`{"type":"object"}`)
	}
	for name, property := range schema.Get("properties").Members() {
		d.parameters = append(d.parameters, name, property.Get("description").Text())
	}
	return d, wire.CheckToolName(d.Name)
}

func (d *Definition) document(examples []string) *search.Document {
	return search.NewDocument(search.Card{Name: d.Name, Description: d.Description, Parameters: d.parameters, Examples: examples})
}

// parseTools returns the definitions by name, reusing those that a node already has.
func parseTools(tools []wire.Tool, of *node) (map[string]*Definition, error) {
	if len(tools) > wire.MaxTools {
		return nil, fmt.Errorf("an instance may register %d tools, not %d", wire.MaxTools, len(tools))
	}
	byName := make(map[string]*Definition, len(tools))
	for i, tool := range tools {
		d, err := parseDefinition(tool)
		if err == nil && byName[d.Name] != nil {
			err = errors.New("an earlier tool has the same name")
		}
		if err != nil {
			return nil, fmt.Errorf("tool %d: %w", i+1, err)
		}
		if known := of.definition(d); known != nil {
			d = known
		}
		byName[d.Name] = d
	}
	return byName, nil
}
