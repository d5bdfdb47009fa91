package schema

import (
	"encoding/json"
	"reflect"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"irca/internal/strictjson"
)

// plainFields are the fields of a compiled schema that a node enforces, and those that assert nothing.
var plainFields = []string{
	"Bool", "Types", "Enum", "Const", "Ref", "AllOf", "AnyOf", "OneOf", "Not",
	"Required", "Properties", "AdditionalProperties", "PropertyNames", "MinProperties", "MaxProperties",
	"MinItems", "MaxItems", "UniqueItems", "Items", "AdditionalItems", "PrefixItems", "Items2020",
	"MinLength", "MaxLength", "Pattern", "Minimum", "Maximum", "ExclusiveMinimum", "ExclusiveMaximum", "MultipleOf",

	"DraftVersion", "Location", "ID", "Anchor", "Title", "Description", "Default", "Comment", "Examples", "Deprecated", "ReadOnly", "WriteOnly",
}

// needsValidator reports whether s has any other field set, even one that a later version of the library adds.
func needsValidator(s *jsonschema.Schema) bool {
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		if field.IsExported() && !value.IsZero() && !slices.Contains(plainFields, field.Name) {
			return true
		}
	}
	return false
}

// A plan is a compiled schema in the form that a checker reads.
type plan struct {
	root *node

	// spellings has the name of every property at any depth, by its folded form.
	spellings map[string][]string
}

// A node is a subschema.
type node struct {
	*jsonschema.Schema

	kinds    uint8 // a bit for each strictjson.Kind that its type admits
	integers bool  // of the numbers, it admits only those
	values   []valueSet
	bounds   []bound
	pattern  *matcher

	allOf, anyOf, oneOf []*node // $ref is one of allOf
	not                 *node
	combines            bool // it has one of those

	properties        []property
	byName            map[string]*property // if there are too many to search
	required          int
	additional, names *node
	ofObjects         bool // it has a keyword about objects

	prefix   []*node
	rest     *node
	ofArrays bool
}

// A property is a name that "properties" or "required" has.
type property struct {
	name               string
	node               *node
	declared, required bool
}

// maxSearched is the number of properties up to which comparing names is quicker than hashing one.
const maxSearched = 12

// A valueSet is an enum or a const: strings by their text, and the rest in canonical form.
type valueSet struct {
	texts, others map[string]bool
	hasContainers bool
}

// newPlan returns nil unless a checker can do all that the validator would.
func newPlan(root *jsonschema.Schema, all []*jsonschema.Schema) *plan {
	if slices.ContainsFunc(all, needsValidator) || hasCycle(all) {
		return nil
	}
	nodes := planner{}
	for _, s := range all {
		nodes[s] = new(node)
	}
	p := &plan{root: nodes[root], spellings: map[string][]string{}}
	for _, s := range all {
		nodes.fill(nodes[s], s)
		for name := range s.Properties {
			if folded := string(appendFolded(nil, []byte(name))); !slices.Contains(p.spellings[folded], name) {
				p.spellings[folded] = append(p.spellings[folded], name)
			}
		}
	}
	return p
}

// hasCycle reports whether references lead from a subschema back to it, with no step into the value.
func hasCycle(all []*jsonschema.Schema) (found bool) {
	open := map[*jsonschema.Schema]bool{} // false once it has been left
	var visit visitor
	visit = func(s *jsonschema.Schema) {
		if isOpen, seen := open[s]; seen || s == nil {
			found = found || isOpen
			return
		}
		open[s] = true
		visit.inPlace(s)
		open[s] = false
	}
	visit.all(all)
	return found
}

// appendFolded appends a form of name that is the same for all that strings.EqualFold takes for it.
func appendFolded(dst, name []byte) []byte {
	for _, r := range string(name) {
		least := r
		if r >= utf8.RuneSelf {
			for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
				least = min(least, other)
			}
		} else if 'a' <= r && r <= 'z' {
			least -= 'a' - 'A'
		}
		dst = utf8.AppendRune(dst, least)
	}
	return dst
}

// A planner has the node of each subschema.
type planner map[*jsonschema.Schema]*node

// anything is the node of the schema true, and nothing that of false.
var anything, nothing = &node{Schema: new(jsonschema.Schema), kinds: 0xFF}, &node{}

// of returns the node of a keyword's schema or boolean, and anything if it has neither.
func (p planner) of(keyword any) *node {
	if s, _ := keyword.(*jsonschema.Schema); s != nil {
		return p[s]
	}
	if keyword == false {
		return nothing
	}
	return anything
}

func (p planner) each(list []*jsonschema.Schema) (nodes []*node) {
	for _, s := range list {
		nodes = append(nodes, p[s])
	}
	return nodes
}

func (p planner) fill(n *node, s *jsonschema.Schema) {
	n.kinds, n.integers = kindsOf(s)
	if s.Enum != nil {
		n.values = append(n.values, newValueSet(s.Enum.Values...))
	}
	if s.Const != nil {
		n.values = append(n.values, newValueSet(*s.Const))
	}
	if s.Ref != nil {
		if n.allOf = []*node{p[s.Ref]}; s.DraftVersion < 2019 {
			s = anything.Schema // the validator ignores the other keywords
		}
	}
	n.Schema, n.bounds, n.pattern = s, boundsOf(s), newMatcher(s.Pattern)

	n.allOf, n.anyOf, n.oneOf, n.not = append(n.allOf, p.each(s.AllOf)...), p.each(s.AnyOf), p.each(s.OneOf), p[s.Not]
	n.combines = n.allOf != nil || n.anyOf != nil || n.oneOf != nil || n.not != nil

	p.fillProperties(n, s)
	n.ofObjects = n.properties != nil || n.additional != anything || n.names != nil || s.MinProperties != nil || s.MaxProperties != nil

	if tuple, isTuple := s.Items.([]*jsonschema.Schema); isTuple {
		n.prefix, n.rest = p.each(tuple), p.of(s.AdditionalItems)
	} else if s.DraftVersion < 2020 {
		n.rest = p.of(s.Items)
	} else {
		n.prefix, n.rest = p.each(s.PrefixItems), p.of(s.Items2020)
	}
	n.ofArrays = n.prefix != nil || n.rest != anything || s.MinItems != nil || s.MaxItems != nil || s.UniqueItems
}

func (p planner) fillProperties(n *node, s *jsonschema.Schema) {
	n.additional, n.names = p.of(s.AdditionalProperties), p[s.PropertyNames]
	required := map[string]bool{}
	for _, name := range s.Required {
		required[name] = true
	}
	for name, sub := range s.Properties {
		n.properties = append(n.properties, property{name, p[sub], true, required[name]})
	}
	for name := range required {
		if s.Properties[name] == nil {
			n.properties = append(n.properties, property{name, n.additional, false, true})
		}
	}
	if n.required = len(required); len(n.properties) > maxSearched {
		n.byName = map[string]*property{}
		for i := range n.properties {
			n.byName[n.properties[i].name] = &n.properties[i]
		}
	}
}

func kindsOf(s *jsonschema.Schema) (kinds uint8, integers bool) {
	if s.Bool != nil && !*s.Bool {
		return nothing.kinds, false
	}
	if s.Types == nil {
		return anything.kinds, false
	}
	names := s.Types.ToStrings()
	for _, name := range names {
		kinds |= 1 << kindByName[name]
	}
	return kinds, !slices.Contains(names, "number")
}

var kindByName = map[string]strictjson.Kind{
	"null": strictjson.Null, "boolean": strictjson.Bool, "number": strictjson.Number, "integer": strictjson.Number,
	"string": strictjson.String, "array": strictjson.Array, "object": strictjson.Object,
}

func newValueSet(values ...any) valueSet {
	set := valueSet{texts: map[string]bool{}, others: map[string]bool{}}
	for _, value := range values {
		if text, isText := value.(string); isText {
			set.texts[text] = true
			continue
		}
		text, _ := json.Marshal(value) // it came from strict JSON
		v, _ := strictjson.Parse(text)
		set.others[string(v.AppendCanonical(nil))] = true
		set.hasContainers = set.hasContainers || isContainer(v.Kind())
	}
	return set
}

func isContainer(kind strictjson.Kind) bool {
	return kind == strictjson.Array || kind == strictjson.Object
}
