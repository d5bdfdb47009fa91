package inject

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// expanded returns a copy of n with aliases and merge keys written out, so that an
// edit changes one place: a pod's labels are often the very node of its selector.
func expanded(n *yaml.Node, asBlock bool) *yaml.Node {
	c := *n
	if n.Kind == yaml.AliasNode {
		c = *expanded(n.Alias, asBlock)
		c.HeadComment, c.LineComment, c.FootComment = n.HeadComment, n.LineComment, n.FootComment
		return &c
	}
	if c.Anchor, c.Content = "", nil; asBlock {
		c.Style &^= yaml.FlowStyle
	}
	if c.Style&yaml.FoldedStyle != 0 { // the encoder adds lines to some folded texts
		c.Style ^= yaml.FoldedStyle | yaml.LiteralStyle
	}
	for _, child := range n.Content {
		c.Content = append(c.Content, expanded(child, asBlock))
	}
	if at := indexOf(&c, "<<"); at >= 0 && c.Content[at-1].Tag == "!!merge" {
		bases := []*yaml.Node{c.Content[at]}
		if bases[0].Kind == yaml.SequenceNode {
			bases = bases[0].Content
		}
		c.Content = slices.Delete(c.Content, at-1, at+1)
		for _, base := range bases {
			for pair := range slices.Chunk(base.Content, 2) {
				if get(&c, pair[0].Value) == nil {
					c.Content = append(c.Content, pair...)
				}
			}
		}
	}
	return &c
}

// indexOf returns where a mapping has the value of key, or -1, also for what is no mapping.
func indexOf(mapping *yaml.Node, key string) int {
	if mapping != nil && mapping.Kind == yaml.MappingNode {
		for i := 0; i < len(mapping.Content); i += 2 {
			if mapping.Content[i].Value == key {
				return i + 1
			}
		}
	}
	return -1
}

func get(mapping *yaml.Node, key string) *yaml.Node {
	if at := indexOf(mapping, key); at >= 0 {
		return mapping.Content[at]
	}
	return nil
}

func set(mapping *yaml.Node, key string, value *yaml.Node) {
	if at := indexOf(mapping, key); at >= 0 {
		mapping.Content[at] = value
		return
	}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
}

// reach returns the mapping or list at a path, and makes what is missing or null on the way.
func reach(n *yaml.Node, kind yaml.Kind, path ...string) (*yaml.Node, error) {
	for i, key := range path {
		want := yaml.MappingNode
		if i == len(path)-1 {
			want = kind
		}
		if child := get(n, key); child == nil || child.Tag == "!!null" || child.Kind == want && len(child.Content) == 0 {
			set(n, key, &yaml.Node{Kind: want})
		}
		if n = get(n, key); n.Kind != want {
			return nil, fmt.Errorf("%s does not have the shape that Kubernetes expects: check it with kubectl apply --dry-run=server", key)
		}
	}
	return n, nil
}

func nameOf(n *yaml.Node) string {
	if name := get(n, "name"); name != nil {
		return name.Value
	}
	return ""
}

func named(list *yaml.Node, name string) *yaml.Node {
	if at := slices.IndexFunc(list.Content, func(n *yaml.Node) bool { return nameOf(n) == name }); at >= 0 {
		return list.Content[at]
	}
	return nil
}

// put replaces the list's item of the same name, or appends one.
func put(list, item *yaml.Node) {
	if old := named(list, nameOf(item)); old != nil {
		item.HeadComment = old.HeadComment
		*old = *item
		return
	}
	list.Content = append(list.Content, item)
}
