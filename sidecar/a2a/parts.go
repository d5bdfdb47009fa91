package a2a

import (
	"cmp"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

// The kinds of part.
const (
	TextPart = "text"
	DataPart = "data"
	FilePart = "file" // its bytes are in the message
	URLPart  = "url"  // a file that the agent is to fetch
)

// A part is a piece of a message or an artifact, in no particular form.
type part struct {
	kind                string
	content             strictjson.Value
	mediaType, filename string
}

func (p part) media() string {
	switch p.kind {
	case TextPart:
		return cmp.Or(p.mediaType, "text/plain")
	case DataPart:
		return cmp.Or(p.mediaType, mcp.JSON)
	}
	return cmp.Or(p.mediaType, "application/octet-stream")
}

// fileKeys returns where a file has its bytes and its URL.
func (f Form) fileKeys() (inline, link string) {
	switch {
	case f.Version == Modern:
		return "raw", "url"
	case f.isTagged():
		return "bytes", "uri"
	}
	return "fileWithBytes", "fileWithUri"
}

// readPart reports whether v has exactly one content, counting those of every form, and has it in this form.
func (f Form) readPart(v strictjson.Value) (p part, ok bool) {
	file, contents := v.Get("file"), 0
	for _, key := range []string{"text", "data", "raw", "url", "bytes", "uri", "fileWithBytes", "fileWithUri"} {
		for _, holder := range []strictjson.Value{v, file} {
			if isSet(holder.Get(key)) {
				contents++
			}
		}
	}
	if f.Version == Modern {
		file, p.mediaType, p.filename = v, v.Get("mediaType").Text(), v.Get("filename").Text()
	} else {
		p.mediaType, p.filename = file.Get("mimeType").Text(), file.Get("name").Text()
	}
	data := v.Get("data")
	if f.partsKey() == "content" {
		data = data.Get("data")
	}
	inline, link := f.fileKeys()
	switch {
	case isSet(v.Get("text")):
		p.kind, p.content = TextPart, v.Get("text")
	case isSet(file.Get(inline)):
		p.kind, p.content = FilePart, file.Get(inline)
	case isSet(file.Get(link)):
		p.kind, p.content = URLPart, file.Get(link)
	default:
		p.kind, p.content = DataPart, data
	}
	wellTyped := p.content.Kind() == strictjson.String || p.kind == DataPart && data.Exists()
	return p, contents <= 1 && wellTyped && (!isSet(v.Get("kind")) || v.Get("kind").Text() == p.tag())
}

// tag returns the part's "kind" in 0.3.
func (p part) tag() string {
	if p.kind == URLPart {
		return FilePart
	}
	return p.kind
}

func (f Form) writePart(p part) []byte {
	var o jsonrpc.Object
	if f.isTagged() {
		o = o.WithText("kind", p.tag())
	}
	key := p.kind
	if inline, link := f.fileKeys(); p.kind == FilePart {
		key = inline
	} else if p.kind == URLPart {
		key = link
	}
	content := jsonrpc.Object{}.With(key, p.content.Raw())
	switch {
	case f.Version == Modern:
		return content.With("mediaType", text(p.mediaType)).With("filename", text(p.filename)).JSON()
	case p.tag() == FilePart:
		return o.With("file", content.With("mimeType", text(p.mediaType)).With("name", text(p.filename)).JSON()).JSON()
	case p.kind == DataPart && !f.isTagged():
		return o.With("data", content.JSON()).JSON()
	}
	return o.With(key, p.content.Raw()).JSON()
}

func (f Form) writeParts(parts []part) []byte {
	written := make([][]byte, len(parts))
	for i, p := range parts {
		written[i] = f.writePart(p)
	}
	return jsonrpc.Array(written...)
}
