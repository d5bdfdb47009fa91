package upstream

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"irca/internal/strictjson"
)

const (
	versionKey      = "io.modelcontextprotocol/protocolVersion"
	subscriptionKey = "io.modelcontextprotocol/subscriptionId"
)

// A span locates a value in a line. The zero span is an absent value.
type span struct{ start, end int }

func (s span) exists() bool { return s.end > 0 }

func spanOf(v strictjson.Value) span {
	if !v.Exists() {
		return span{}
	}
	start, end := v.Span()
	return span{start, end}
}

// A message is one line of JSON-RPC, and where its routing values are.
type message struct {
	line   []byte
	method string

	isResponse, isError bool

	version      span // "jsonrpc"
	id           span
	code         span // of an error
	token        span // of a progress notification
	cancelled    span // the request that a cancellation names
	subscription span
}

func (m *message) at(s span) []byte { return m.line[s.start:s.end] }

// scan reads a server's line as far as it can, and reports whether it is a
// message. Whatever is wrong with the rest is for the client to judge: a
// result that is withheld here would leave a finished call unanswered.
func scan(line []byte) (m message, ok bool) {
	m.line = line
	s := scanner{jsontext.NewDecoder(bytes.NewBuffer(line), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))}
	inBody := func(name string) bool {
		switch name {
		case "code":
			return s.value(&m.code)
		case "progressToken":
			return s.value(&m.token)
		case "requestId":
			return s.value(&m.cancelled)
		case "_meta":
			return s.object(func(name string) bool {
				if name == subscriptionKey {
					return s.value(&m.subscription)
				}
				return s.skip()
			})
		}
		return s.skip()
	}
	var method span
	s.object(func(name string) bool {
		switch name {
		case "jsonrpc":
			return s.value(&m.version)
		case "id":
			return s.value(&m.id)
		case "method":
			return s.value(&method)
		case "result", "error":
			m.isResponse, m.isError = true, name == "error" && s.PeekKind() == '{' || m.isError
			return s.object(inBody)
		case "params":
			return s.object(inBody)
		}
		return s.skip()
	})
	if m.isResponse {
		m.token, m.cancelled = span{}, span{} // a result may use these names for anything
		return m, m.id.exists()
	}
	name, _ := strictjson.Parse(m.at(method))
	m.method = name.Text()
	if m.method != "notifications/progress" {
		m.token = span{}
	}
	if m.method != "notifications/cancelled" {
		m.cancelled = span{}
	}
	return m, m.version.exists() && m.method != ""
}

// A scanner's methods each consume one value, and report whether they could.
type scanner struct{ *jsontext.Decoder }

func (s scanner) skip() bool { return s.value(new(span)) }

func (s scanner) value(at *span) bool {
	raw, err := s.ReadValue()
	if err == nil {
		*at = span{int(s.InputOffset()) - len(raw), int(s.InputOffset())}
	}
	return err == nil
}

// object has member consume each member's value. It skips any other kind of value.
func (s scanner) object(member func(name string) bool) bool {
	if s.PeekKind() != '{' {
		return s.skip()
	}
	_, err := s.ReadToken()
	for err == nil {
		var name jsontext.Token
		if name, err = s.ReadToken(); err != nil {
			break
		}
		if name.Kind() == '}' {
			return true
		}
		if !member(name.String()) {
			break
		}
	}
	return false
}

// keyOf is equal for two spellings of one id or token, since a server may re-encode it.
func keyOf(raw []byte) string {
	v, _ := strictjson.Parse(raw) // what does not parse is absent, and its key is ""
	return string(v.AppendCanonical(nil))
}

// An edit replaces the value at a span. It does nothing if either is absent.
type edit struct {
	at   span
	with []byte
}

// appendLine appends valid JSON as one line, with edits that do not overlap.
// In JSON a raw line break can only be white space, so no token changes.
func appendLine(dst, text []byte, edits ...edit) []byte {
	slices.SortFunc(edits, func(a, b edit) int { return a.at.start - b.at.start })
	begin, done := len(dst), 0
	for _, e := range edits {
		if e.at.exists() && e.with != nil {
			dst = append(append(dst, text[done:e.at.start]...), e.with...)
			done = e.at.end
		}
	}
	dst = append(dst, text[done:]...)
	for _, lineBreak := range []byte("\r\n") {
		rest := dst[begin:]
		for i := bytes.IndexByte(rest, lineBreak); i >= 0; i = bytes.IndexByte(rest, lineBreak) {
			rest[i], rest = ' ', rest[i+1:]
		}
	}
	return dst
}

// JSON-RPC and MCP error codes.
const (
	codeParse              = -32700
	codeInvalidRequest     = -32600
	codeNoMethod           = -32601
	codeHeaderMismatch     = -32020
	codeMissingCapability  = -32021
	codeUnsupportedVersion = -32022
)

func errorMessage(id []byte, code int, text string) []byte {
	if id == nil {
		id = []byte("null")
	}
	return slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), id,
		[]byte(`,"error":{"code":`+strconv.Itoa(code)+`,"message":`), strictjson.Quote(text), []byte("}}"))
}
