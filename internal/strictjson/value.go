package strictjson

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Kind is the type of a JSON value.
type Kind uint8

// The kinds.
const (
	Absent Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

// A Value is a handle on part of a parsed text, safe for concurrent use. The
// zero Value is absent, and every method works on it. Strings that the methods
// return are copies; only Raw aliases the text.
type Value struct {
	doc        *document
	start, end int32
	index      int32 // in doc.extents, if the value has an extent
}

// Exists reports whether v is present. A null is present.
func (v Value) Exists() bool { return v.doc != nil }

// Kind returns the type of v.
func (v Value) Kind() Kind {
	if !v.Exists() {
		return Absent
	}
	switch v.doc.data[v.start] {
	case 'n':
		return Null
	case 't', 'f':
		return Bool
	case '"':
		return String
	case '[':
		return Array
	case '{':
		return Object
	default:
		return Number
	}
}

// Raw returns the bytes of v as they were parsed, or nil if v is absent.
func (v Value) Raw() []byte {
	if !v.Exists() {
		return nil
	}
	return v.doc.data[v.start:v.end:v.end]
}

// Span returns the offsets of Raw in the parsed text.
func (v Value) Span() (start, end int) { return int(v.start), int(v.end) }

// Text returns the decoded string, or "" if v is not a string.
func (v Value) Text() string {
	if v.Kind() != String {
		return ""
	}
	return string(v.unquoted())
}

// unquoted decodes a string, in place unless it has escapes.
func (v Value) unquoted() []byte {
	raw := v.Raw()
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, raw) // Parse has validated it
	return text
}

// Get returns the member with exactly this name, which is absent if there is
// none or v is not an object. It takes time in proportion to the members.
func (v Value) Get(name string) Value {
	c := v.contents(Object)
	for key := c.next(); key.Exists(); key = c.next() {
		if value := c.next(); string(key.unquoted()) == name {
			return value
		}
	}
	return Value{}
}

// Members yields an object's members in order, and nothing for other kinds.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		c := v.contents(Object)
		for key := c.next(); key.Exists(); key = c.next() {
			if !yield(string(key.unquoted()), c.next()) {
				return
			}
		}
	}
}

// Elements yields an array's elements in order, and nothing for other kinds.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		c := v.contents(Array)
		for element := c.next(); element.Exists(); element = c.next() {
			if !yield(element) {
				return
			}
		}
	}
}

// Lookalike returns a key of the object v that is none of names but equals one
// under Unicode simple case folding. Parsers that ignore case, such as
// encoding/json, would take it for that name.
func (v Value) Lookalike(names ...string) (key string, found bool) {
	c := v.contents(Object)
	for k := c.next(); k.Exists(); k = c.next() {
		c.next()
		text := string(k.unquoted())
		if !slices.Contains(names, text) && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(text, name) }) {
			return k.Text(), true // not text, which then stays on the stack
		}
	}
	return "", false
}

// Any returns v as a map[string]any, []any, string, json.Number or bool. It
// returns nil if v is null or absent.
func (v Value) Any() any {
	switch v.Kind() {
	case Bool:
		return v.Raw()[0] == 't'
	case Number:
		return json.Number(v.Raw())
	case String:
		return v.Text()
	case Array:
		length := 0
		for range v.Elements() {
			length++
		}
		elements := make([]any, 0, length)
		for element := range v.Elements() {
			elements = append(elements, element.Any())
		}
		return elements
	case Object:
		members := map[string]any{}
		for name, value := range v.Members() {
			members[name] = value.Any()
		}
		return members
	default:
		return nil
	}
}
