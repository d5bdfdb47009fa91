package egress

import (
	"bytes"
	"slices"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// What tells the legacy revisions apart. Dates sort as text.
const (
	revisionWithBatches = "2025-03-26" // and the one to assume of a request that names none
	sinceAudio          = "2025-03-26"
	sinceStructure      = "2025-06-18" // structuredContent and resource links
)

// outputSchemaKey holds, in a tool's _meta, a schema that a legacy client would refuse as its outputSchema.
const outputSchemaKey = "irca/outputSchema"

// fitResult returns the edits that make a tool's result valid in a revision, and lose nothing of it.
func fitResult(frame jsonrpc.Frame, version string) (edits []jsonrpc.Edit) {
	fromModern := frame.ResultType.Exists()
	if mcp.IsModern(version) {
		if fromModern || !frame.Body.Exists() {
			return nil
		}
		tag := `{"resultType":"complete",`
		if bytes.TrimSpace(frame.At(frame.Body)[1:])[0] == '}' {
			tag = `{"resultType":"complete"`
		}
		return []jsonrpc.Edit{{At: jsonrpc.Span{Start: frame.Body.Start, End: frame.Body.Start + 1}, With: []byte(tag)}}
	}
	if version >= sinceStructure && !fromModern {
		return nil
	}
	message, _ := strictjson.Parse(frame.Text) // what does not parse is for the client to judge
	replace := func(v strictjson.Value, with []byte) {
		edits = append(edits, jsonrpc.Edit{At: jsonrpc.SpanOf(v), With: with})
	}
	content, structured := message.Get("result").Get("content"), message.Get("result").Get("structuredContent")
	if fromModern && structured.Exists() && structured.Kind() != strictjson.Object {
		replace(structured, jsonrpc.Object{}.With("result", structured.Raw()).JSON())
	}
	if version >= sinceStructure {
		return edits
	}
	hasText := false
	for block := range content.Elements() {
		switch kind := block.Get("type").Text(); {
		case kind == "text":
			hasText = true
		case kind == "resource_link":
			replace(block, textBlock(string(block.Raw())))
		case kind == "audio" && version < sinceAudio:
			resource := jsonrpc.Object{}.WithText("uri", "irca:audio").With("mimeType", block.Get("mimeType").Raw()).With("blob", block.Get("data").Raw())
			replace(block, without(block, "type", "mimeType", "data").WithText("type", "resource").With("resource", resource.JSON()).JSON())
		}
	}
	if !hasText && structured.Exists() && structured.Kind() != strictjson.Null && content.Kind() == strictjson.Array {
		_, end := content.Span()
		added := append(textBlock(string(structured.Raw())), ']')
		if len(slices.Collect(content.Elements())) > 0 {
			added = slices.Insert(added, 0, ',')
		}
		edits = append(edits, jsonrpc.Edit{At: jsonrpc.Span{Start: end - 1, End: end}, With: added})
	}
	return edits
}

// fitsLegacy reports whether a legacy client takes a tool's outputSchema, which has to describe an object.
func fitsLegacy(definition strictjson.Value) bool {
	schema := definition.Get("outputSchema")
	return schema.Kind() != strictjson.Object || schema.Get("type").Text() == "object"
}

// fitDefinition moves an outputSchema that does not fit into _meta.
func fitDefinition(text []byte) []byte {
	definition, _ := strictjson.Parse(text) // it has been parsed before
	schema := definition.Get("outputSchema")
	meta := without(definition.Get("_meta"), outputSchemaKey).With(outputSchemaKey, schema.Raw())
	return without(definition, "outputSchema", "_meta").With("_meta", meta.JSON()).JSON()
}

// fitQuestion returns the params of a modern server's question for a legacy client, which wants an id with a URL.
func fitQuestion(params strictjson.Value) []byte {
	if params.Get("mode").Text() == "url" && !params.Get("elicitationId").Exists() {
		return without(params).WithText("elicitationId", wire.NewID()).JSON()
	}
	return params.Raw()
}

func without(object strictjson.Value, names ...string) (rest jsonrpc.Object) {
	for name, value := range object.Members() {
		if !slices.Contains(names, name) {
			rest = rest.With(name, value.Raw())
		}
	}
	return rest
}
