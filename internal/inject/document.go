package inject

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A document is one object of a manifest, or only comments.
type document struct {
	APIVersion string   `yaml:"apiVersion"`
	Kind       string   `yaml:"kind"`
	Metadata   metadata `yaml:"metadata"`

	separator string // the line before it, if there is one
	text      string
}

type metadata struct{ Name, Namespace string }

func (d *document) kind() [2]string { return [2]string{d.APIVersion, d.Kind} }
func (d *document) String() string  { return d.Kind + "/" + d.Metadata.Name }

// kubectl also cuts a manifest at these lines before it parses any YAML.
var separator = regexp.MustCompile(`(?m)^---[ \t]*(#.*)?\n`)

func split(manifest string) ([]*document, error) {
	if manifest = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(manifest); !strings.HasSuffix(manifest, "\n") {
		manifest += "\n"
	}
	separators := append([]string{""}, separator.FindAllString(manifest, -1)...)
	var documents []*document
	line := 1
	for i, text := range separator.Split(manifest, -1) {
		d := &document{separator: separators[i], text: text}
		line += strings.Count(d.separator, "\n")
		if strings.Contains("\n"+text, "\n--- ") {
			return nil, fmt.Errorf("the document from line %d: put each --- on a line of its own", line)
		}
		if err := yaml.Unmarshal([]byte(text), d); err != nil {
			return nil, fmt.Errorf("the document from line %d is not a Kubernetes object: %w", line, err)
		}
		line += strings.Count(text, "\n")
		if d.separator+text != "" {
			documents = append(documents, d)
		}
	}
	return documents, nil
}

func join(documents []*document) string {
	var manifest strings.Builder
	for i, d := range documents {
		if manifest.WriteString(d.separator); i > 0 && d.separator == "" {
			manifest.WriteString("---\n")
		}
		manifest.WriteString(d.text)
	}
	return manifest.String()
}

// edit rewrites the document, unless change leaves its meaning as it is.
func (d *document) edit(change func(root *yaml.Node) error) error {
	var tree yaml.Node
	var before, after, written any
	if err := yaml.Unmarshal([]byte(d.text), &tree); err != nil {
		return err
	}
	if err := tree.Decode(&before); err != nil { // which refuses cycles and bombs of aliases
		return err
	}
	// kubectl reads whatever starts with a brace as JSON, which the result is not.
	tree = *expanded(&tree, tree.Content[0].Style == yaml.FlowStyle)
	if err := change(tree.Content[0]); err != nil {
		return err
	}
	if err := tree.Decode(&after); err != nil || reflect.DeepEqual(before, after) {
		return err
	}
	text, err := encode(&tree)
	if err != nil {
		return err
	}
	if yaml.Unmarshal([]byte(text), &written) != nil || !reflect.DeepEqual(written, after) {
		return errors.New("it cannot be written out with its meaning intact: put its unusual values in double quotes")
	}
	d.text = text
	return nil
}

func encode(n *yaml.Node) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(n), encoder.Close())
	return text.String(), err
}
