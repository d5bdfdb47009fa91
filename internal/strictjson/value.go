package strictjson

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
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
// return are copies; only Raw and Bytes alias the text.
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
	return kinds[v.doc.data[v.start]]
}

// kinds has the kind of a value by its first byte.
var kinds = [256]Kind{
	'n': Null, 't': Bool, 'f': Bool, '"': String, '[': Array, '{': Object,
	'-': Number, '0': Number, '1': Number, '2': Number, '3': Number, '4': Number,
	'5': Number, '6': Number, '7': Number, '8': Number, '9': Number,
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
func (v Value) Text() string { return string(v.Bytes()) }

// Bytes is Text without the copy: unless the string has escapes, it aliases the text.
func (v Value) Bytes() []byte {
	if v.Kind() != String {
		return nil
	}
	return v.doc.unquoted(int(v.start), v.doc.extents[v.index])
}

// Get returns the member with exactly this name, which is absent if there is
// none or v is not an object. It takes time in proportion to the members.
func (v Value) Get(name string) Value {
	for c := v.contents(Object); c.more(); {
		if key, value := c.member(); string(key) == name {
			return value
		}
	}
	return Value{}
}

// Members yields an object's members in order, and nothing for other kinds.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for c := v.contents(Object); c.more(); {
			if name, value := c.member(); !yield(string(name), value) {
				return
			}
		}
	}
}

// Entries is Members with each name as a string value, which saves copying it.
func (v Value) Entries() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for c := v.contents(Object); c.more(); {
			if !yield(c.next(), c.next()) {
				return
			}
		}
	}
}

// Elements yields an array's elements in order, and nothing for other kinds.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for c := v.contents(Array); c.more(); {
			if !yield(c.next()) {
				return
			}
		}
	}
}

// Lookalike returns a key of the object v that is none of names but equals one
// under Unicode simple case folding. Parsers that ignore case, such as
// encoding/json, would take it for that name.
func (v Value) Lookalike(names ...string) (key string, found bool) {
	return v.Pick(nil, names...)
}

// Pick is Lookalike, and in the same pass sets each of values, which may be
// fewer than names, to the member with the name at its place, if there is one.
func (v Value) Pick(values []*Value, names ...string) (lookalike string, found bool) {
	for c := v.contents(Object); c.more(); {
		name, value := c.member()
		at := slices.IndexFunc(names, func(wanted string) bool { return wanted == string(name) })
		switch {
		case at >= len(values):
		case at >= 0:
			*values[at] = value
		case !found && slices.ContainsFunc(names, func(wanted string) bool { return bytes.EqualFold(name, []byte(wanted)) }):
			lookalike, found = string(name), true
		}
	}
	return lookalike, found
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
