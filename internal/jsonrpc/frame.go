// Package jsonrpc routes and builds JSON-RPC messages without re-encoding them.
//
// Scan is lenient, because it reads what servers say and decides nothing.
// Whatever is checked goes through strictjson instead.
package jsonrpc

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"irca/internal/strictjson"
)

// SubscriptionKey tags, in _meta, a message of an MCP subscription with the id of its request.
const SubscriptionKey = "io.modelcontextprotocol/subscriptionId"

// A Span locates a value in a text. The zero Span is an absent value.
type Span struct{ Start, End int }

// Exists reports whether the value is present.
func (s Span) Exists() bool { return s.End > 0 }

// SpanOf returns where v is in the text that it was parsed from.
func SpanOf(v strictjson.Value) Span {
	if !v.Exists() {
		return Span{}
	}
	start, end := v.Span()
	return Span{start, end}
}

// A Frame is one message, and where its routing values are.
type Frame struct {
	Text   []byte
	Method string

	IsResponse, IsError bool
	IsCut               bool // the text ends in the middle of the message

	ID           Span
	Body         Span // the result, error or params, if it could be read to its end
	Code         Span // of an error
	ResultType   Span
	ToolError    Span // a result's isError
	Token        Span // of a progress notification
	Cancelled    Span // the request that a cancellation names
	Subscription Span
}

// At returns the text at a span.
func (f *Frame) At(s Span) []byte { return f.Text[s.Start:s.End] }

// Failed reports whether a response is an error, or a tool's result that says it is one.
func (f *Frame) Failed() bool { return f.IsError || string(f.At(f.ToolError)) == "true" }

// Scan reads a text as far as it can, and reports whether it is a message.
// Whatever is wrong with the rest is for the client to judge: a result that is
// withheld here would leave a finished call unanswered.
func Scan(text []byte) (f Frame, ok bool) {
	f.Text = text
	s := newScanner(text)
	defer s.release()
	var version, method Span
	complete := s.object(new(Span), func(name []byte) bool {
		switch string(name) {
		case "jsonrpc":
			return s.value(&version)
		case "id":
			return s.value(&f.ID)
		case "method":
			return s.value(&method)
		case "result", "error":
			f.IsResponse, f.IsError = true, string(name) == "error" && s.PeekKind() == '{' || f.IsError
			return s.body(&f)
		case "params":
			return s.body(&f)
		}
		return s.skip()
	})
	if !complete {
		s.reset(text)
		f.IsCut = errors.Is(s.SkipValue(), io.ErrUnexpectedEOF)
	}
	if f.IsResponse {
		f.Token, f.Cancelled = Span{}, Span{} // a result may use these names for anything
		return f, f.ID.Exists()
	}
	if method.Exists() {
		name, _ := strictjson.Parse(f.At(method))
		f.Method = name.Text()
	}
	if f.Method != "notifications/progress" {
		f.Token = Span{}
	}
	if f.Method != "notifications/cancelled" {
		f.Cancelled = Span{}
	}
	return f, version.Exists() && f.Method != ""
}

// A scanner's methods each consume one value, and report whether they could.
type scanner struct {
	jsontext.Decoder
	input bytes.Buffer // jsontext reads this type in place
}

var (
	scanners = sync.Pool{New: func() any { return new(scanner) }}
	lenient  = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
)

func newScanner(text []byte) *scanner {
	s := scanners.Get().(*scanner)
	s.reset(text)
	return s
}

func (s *scanner) reset(text []byte) {
	s.input = *bytes.NewBuffer(text)
	s.Reset(&s.input, lenient)
}

func (s *scanner) release() {
	s.reset(nil)
	scanners.Put(s)
}

func (s *scanner) body(f *Frame) bool {
	return s.object(&f.Body, func(name []byte) bool {
		switch string(name) {
		case "code":
			return s.value(&f.Code)
		case "resultType":
			return s.value(&f.ResultType)
		case "isError":
			return s.value(&f.ToolError)
		case "progressToken":
			return s.value(&f.Token)
		case "requestId":
			return s.value(&f.Cancelled)
		case "_meta":
			return s.object(new(Span), func(name []byte) bool {
				if string(name) == SubscriptionKey {
					return s.value(&f.Subscription)
				}
				return s.skip()
			})
		}
		return s.skip()
	})
}

func (s *scanner) skip() bool { return s.value(new(Span)) }

func (s *scanner) value(at *Span) bool {
	raw, err := s.ReadValue()
	if err == nil {
		*at = Span{int(s.InputOffset()) - len(raw), int(s.InputOffset())}
	}
	return err == nil
}

// object has member consume each member's value. It skips any other kind of value.
func (s *scanner) object(at *Span, member func(name []byte) bool) bool {
	if s.PeekKind() != '{' {
		return s.skip()
	}
	_, _ = s.ReadToken() // which it has seen
	start := int(s.InputOffset()) - 1
	for s.PeekKind() == '"' {
		name, err := s.ReadValue()
		if err != nil || !member(unquoted(name)) {
			return false
		}
	}
	if _, err := s.ReadToken(); err != nil { // any but the closing brace
		return false
	}
	*at = Span{start, int(s.InputOffset())}
	return true
}

func unquoted(name []byte) []byte {
	if bytes.IndexByte(name, '\\') < 0 {
		return name[1 : len(name)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, name) // what is invalid is replaced, and so names nothing
	return text
}

// Key is equal for two spellings of one id or token, since a server may re-encode it.
func Key(raw []byte) string {
	if len(raw) == 0 {
		return ""
	}
	v, _ := strictjson.Parse(raw) // what does not parse is absent, and its key is ""
	return string(v.AppendCanonical(make([]byte, 0, 64)))
}
