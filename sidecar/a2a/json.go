package a2a

import (
	"slices"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
)

// isSet reports whether v is there, since to ProtoJSON a null is not.
func isSet(v strictjson.Value) bool { return v.Exists() && v.Kind() != strictjson.Null }

func isTrue(v strictjson.Value) bool { return string(v.Raw()) == "true" }

func firstSet(v strictjson.Value, names ...string) strictjson.Value {
	for _, name := range names {
		if member := v.Get(name); isSet(member) {
			return member
		}
	}
	return strictjson.Value{}
}

// text returns a JSON string, or for "" nothing, which Object.With leaves out.
func text(s string) []byte {
	if s == "" {
		return nil
	}
	return strictjson.Quote(s)
}

// pick returns those members of v that have one of names.
func pick(v strictjson.Value, names ...string) (o jsonrpc.Object) {
	for _, name := range names {
		o = o.With(name, v.Get(name).Raw())
	}
	return o
}

// omit returns those members of v that have none of names.
func omit(v strictjson.Value, names ...string) (o jsonrpc.Object) {
	for name, member := range v.Members() {
		if !slices.Contains(names, name) {
			o = o.With(name, member.Raw())
		}
	}
	return o
}

// parsed reads back an object that was made of parsed values, no deeper than they were.
func parsed(o jsonrpc.Object) strictjson.Value {
	v, _ := strictjson.Parse(o.JSON())
	return v
}
