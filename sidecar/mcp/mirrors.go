package mcp

import (
	"slices"

	"golang.org/x/net/http/httpguts"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// Mirrors returns the arguments that a schema wants repeated in headers.
func Mirrors(schema strictjson.Value) []wire.Mirror {
	var mirrors []wire.Mirror
	for name, property := range schema.Get("properties").Members() {
		if header := property.Get("x-mcp-header").Text(); httpguts.ValidHeaderFieldName(header) {
			mirrors = append(mirrors, wire.Mirror{Header: header, Path: []string{name}})
		}
		for _, nested := range Mirrors(property) {
			nested.Path = slices.Insert(nested.Path, 0, name)
			mirrors = append(mirrors, nested)
		}
	}
	return mirrors
}

// SetMirrors adds the headers that mirror arguments.
func SetMirrors(header *hop.Header, mirrors []wire.Mirror, arguments strictjson.Value) {
	for _, mirror := range mirrors {
		switch value := mirrored(mirror, arguments); value.Kind() {
		case strictjson.String:
			header.Set(paramPrefix+mirror.Header, encodeHeader(value.Text()))
		case strictjson.Number, strictjson.Bool:
			header.Set(paramPrefix+mirror.Header, string(value.AppendCanonical(nil)))
		}
	}
}

// CheckMirrors refuses a header that says something else than its argument.
// The digest covers the argument, and what is behind the ingress may route by the header.
func CheckMirrors(header hop.Header, mirrors []wire.Mirror, arguments strictjson.Value) error {
	for _, mirror := range mirrors {
		at := slices.IndexFunc(header, func(f hop.Field) bool { return f.Is(paramPrefix + mirror.Header) })
		if at < 0 {
			continue
		}
		said, value := decodeHeader(header[at].Value), mirrored(mirror, arguments)
		agrees := value.Kind() == strictjson.String && said == value.Text() ||
			(value.Kind() == strictjson.Number || value.Kind() == strictjson.Bool) && jsonrpc.Key([]byte(said)) == jsonrpc.Key(value.Raw())
		if !agrees {
			return mismatch(paramPrefix + mirror.Header + " must equal the argument that it mirrors")
		}
	}
	return nil
}

func mirrored(mirror wire.Mirror, value strictjson.Value) strictjson.Value {
	for _, name := range mirror.Path {
		value = value.Get(name)
	}
	return value
}
