package jsonrpc

import (
	"bytes"
	"net"
	"slices"
	"strconv"

	"irca/internal/strictjson"
)

// The error codes of JSON-RPC and MCP.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeNoMethod           = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

// An Object is a JSON object built from values that are already JSON. The zero Object is empty.
type Object struct{ members []byte }

// With returns o with one more member, unless value is empty. Like append, it may reuse o.
func (o Object) With(name string, value []byte) Object {
	if len(value) > 0 {
		o.members = append(o.open(name, len(value)), value...)
	}
	return o
}

// WithText is With for a string.
func (o Object) WithText(name, value string) Object {
	return Object{strictjson.AppendQuote(o.open(name, len(value)+len(`""`)), value)}
}

// open begins a member. Where it has to grow, it leaves room for a few small ones, lest they move a large one.
func (o Object) open(name string, size int) []byte {
	const spare = 256
	if size += len(name) + len(`,"":`); size > cap(o.members)-len(o.members) {
		o.members = slices.Grow(o.members, size+spare)
	}
	return append(strictjson.AppendQuote(append(o.members, ','), name), ':')
}

// JSON returns the object's text.
func (o Object) JSON() []byte {
	return bytes.Join([][]byte{[]byte("{"), bytes.TrimPrefix(o.members, []byte(",")), []byte("}")}, nil)
}

// end is JSON without the copy, for an object that has members and is not used again.
func (o Object) end() []byte {
	o.members[0] = '{'
	return append(o.members, '}')
}

// Array returns the JSON array of values that are already JSON.
func Array(values ...[]byte) []byte {
	size := len("[]")
	for _, value := range values {
		size += len(value) + len(",")
	}
	text := append(make([]byte, 0, size), '[')
	for i, value := range values {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, value...)
	}
	return append(text, ']')
}

func envelope(id []byte) Object { return Object{}.WithText("jsonrpc", "2.0").With("id", id) }

// Request returns a request or, with no id, a notification.
func Request(id []byte, method string, params []byte) []byte {
	return envelope(id).WithText("method", method).With("params", params).end()
}

// Response returns a response with a result or else an error object.
func Response(id, result, failure []byte) []byte {
	return envelope(id).With("result", result).With("error", failure).end()
}

// Result returns a successful response.
func Result(id, result []byte) []byte { return Response(id, result, nil) }

// Failure returns an error object. Its data may be empty.
func Failure(code int, message string, data []byte) []byte {
	return Object{}.With("code", []byte(strconv.Itoa(code))).WithText("message", message).With("data", data).JSON()
}

// Error returns an error response. Its id and data may be empty.
func Error(id []byte, code int, message string, data []byte) []byte {
	if len(id) == 0 {
		id = []byte("null")
	}
	return Response(id, nil, Failure(code, message, data))
}

// An Edit replaces the value at a span. It does nothing if either is absent.
type Edit struct {
	At   Span
	With []byte
}

// AppendLine appends valid JSON as one line, with edits that do not overlap.
func AppendLine(dst, text []byte, edits ...Edit) []byte {
	begin, size := len(dst), len(text)+len("\n") // which callers may add
	for _, e := range edits {
		size += len(e.With)
	}
	dst = slices.Grow(dst, size)
	eachPiece(text, edits, func(piece []byte) { dst = append(dst, piece...) })
	blankLineBreaks(dst[begin:])
	return dst
}

// Splice is AppendLine without a copy: it returns the line in pieces, and may change text and the edits.
func Splice(text []byte, edits ...Edit) net.Buffers {
	line := make(net.Buffers, 0, 2*len(edits)+2)
	eachPiece(text, edits, func(piece []byte) {
		blankLineBreaks(piece)
		line = append(line, piece)
	})
	return line
}

func eachPiece(text []byte, edits []Edit, take func([]byte)) {
	slices.SortFunc(edits, func(a, b Edit) int { return a.At.Start - b.At.Start })
	done := 0
	for _, e := range edits {
		if e.At.Exists() && e.With != nil {
			take(text[done:e.At.Start])
			take(e.With)
			done = e.At.End
		}
	}
	take(text[done:])
}

// blankLineBreaks changes no token, since in JSON a raw line break can only be white space.
func blankLineBreaks(text []byte) {
	for _, lineBreak := range []byte("\r\n") {
		rest := text
		for i := bytes.IndexByte(rest, lineBreak); i >= 0; i = bytes.IndexByte(rest, lineBreak) {
			rest[i], rest = ' ', rest[i+1:]
		}
	}
}
