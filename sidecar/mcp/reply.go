package mcp

import (
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

const (
	// CodeRefused is the JSON-RPC code of a refusal. MCP reserves -32768 to -32000.
	CodeRefused = -31000

	// RefusalHeader tells an egress that an answer is the ingress's refusal, not
	// the server's. No server can set it, since TrimResponse drops it.
	RefusalHeader = "Irca-Refusal"

	// RefusalKey marks, in a tool result's _meta, a refusal by the mesh rather than a failure of the tool.
	RefusalKey = "irca/refusal"

	// ElsewhereHeader tells an egress that another instance may have the task or the stream that this one lacks.
	ElsewhereHeader = "Irca-Elsewhere"
)

// A Fault is a refusal for which MCP prescribes the status and the code.
type Fault struct {
	Status  int
	Code    int
	Refusal *wire.Refusal
	Data    jsonrpc.Object // what else the protocol wants in error.data

	Elsewhere bool // sets ElsewhereHeader
}

func (f *Fault) Error() string { return f.Refusal.Error() }
func (f *Fault) Unwrap() error { return f.Refusal }

func fault(status, code int, problem string) *Fault {
	return &Fault{Status: status, Code: code, Refusal: wire.Refuse(wire.Malformed, "%s", problem)}
}

// UnsupportedVersion is the fault for a modern request of a revision that is not among supported.
func UnsupportedVersion(m *Message, supported []string) *Fault {
	f := fault(http.StatusBadRequest, jsonrpc.CodeUnsupportedVersion, "that revision of MCP is not supported here")
	f.Data = f.Data.With("supported", Strings(supported)).WithText("requested", m.Version)
	return f
}

// SessionGone is the fault that makes a legacy client start a new session.
func SessionGone() *Fault {
	return &Fault{Status: http.StatusNotFound, Code: jsonrpc.CodeInvalidRequest, Refusal: wire.Refuse(wire.NotFound, "the session was not found: send initialize again")}
}

// StreamGone is the one answer for an event id that was never given out, and for another's.
func StreamGone() *Fault {
	refusal := wire.Refuse(wire.NotFound, "the stream was not found: open a new one, without "+LastEventHeader)
	return &Fault{Status: http.StatusBadRequest, Code: jsonrpc.CodeInvalidRequest, Elsewhere: true, Refusal: refusal}
}

// ErrTooLarge returns the refusal of a request past MaxRequest.
func ErrTooLarge() *wire.Refusal {
	return wire.Refuse(wire.TooLarge, "the request is larger than %d MiB: pass a reference to the data instead", MaxRequest>>20)
}

// TooLarge is ErrTooLarge as a response.
func TooLarge() *hop.Response { return new(Message).Refuse(ErrTooLarge()) }

// Strings returns a JSON array of strings.
func Strings(values []string) []byte {
	quoted := make([][]byte, len(values))
	for i, value := range values {
		quoted[i] = strictjson.Quote(value)
	}
	return jsonrpc.Array(quoted...)
}

// Pieces returns a response whose body is one message.
func Pieces(status int, message net.Buffers) *hop.Response {
	unread := slices.Clone(message)
	return &hop.Response{Status: status, Length: int64(Size(message)), Header: hop.Header{{Name: "Content-Type", Value: JSON}}, Body: io.NopCloser(&unread)}
}

// Size returns the bytes in a message.
func Size(message net.Buffers) (n int) {
	for _, piece := range message {
		n += len(piece)
	}
	return n
}

// Event returns a message of one line as a server-sent event.
func Event(message net.Buffers) net.Buffers {
	return slices.Concat(net.Buffers{[]byte("event: message\ndata: ")}, message, net.Buffers{[]byte("\n\n")})
}

// Result returns the message that gives result to m, in the form of m's era.
func (m *Message) Result(result jsonrpc.Object) []byte {
	if m.Version != "" {
		result = result.WithText("resultType", "complete")
	}
	return jsonrpc.Result(m.ID, result.JSON())
}

// Answer is Result as a whole response.
func (m *Message) Answer(result jsonrpc.Object) *hop.Response {
	return hop.Reply(http.StatusOK, JSON, m.Result(result))
}

// AnswerPrivately is Answer for a result that modern clients could cache, and
// must not: it is for this caller, under the current policy.
func (m *Message) AnswerPrivately(result jsonrpc.Object) *hop.Response {
	return m.Answer(m.private(result))
}

func (m *Message) private(result jsonrpc.Object) jsonrpc.Object {
	if m.Version != "" {
		result = result.With("ttlMs", []byte("0")).WithText("cacheScope", "private")
	}
	return result
}

// AnswerList answers a list method with all entries on one page, since a page
// count would tell of hidden ones.
func (m *Message) AnswerList(entries [][]byte) *hop.Response {
	return hop.Reply(http.StatusOK, JSON, m.ListResult(entries, nil))
}

// ListResult returns the message that AnswerList sends, with any _meta.
func (m *Message) ListResult(entries [][]byte, meta []byte) []byte {
	return m.Result(m.private(jsonrpc.Object{}.With(ListMember(m.Method), jsonrpc.Array(entries...)).With("_meta", meta)))
}

// Refusal returns the message that refuses m.
func (m *Message) Refusal(refusal *wire.Refusal) []byte {
	return m.errorWith(CodeRefused, refusal, jsonrpc.Object{})
}

func (m *Message) errorWith(code int, refusal *wire.Refusal, data jsonrpc.Object) []byte {
	if data = describe(data, refusal); refusal.Final {
		data = data.With("final", []byte("true"))
	}
	return jsonrpc.Error(m.ID, code, refusal.Message, data.JSON())
}

func describe(o jsonrpc.Object, r *wire.Refusal) jsonrpc.Object {
	if o = o.WithText("id", r.ID).WithText("reason", string(r.Reason)); r.RetryAfter > 0 {
		o = o.With("retry_after", strconv.AppendInt(nil, int64(r.RetryAfter), 10))
	}
	return o
}

// RefusalJSON returns a refusal as the object that tool results carry.
func RefusalJSON(r *wire.Refusal) []byte {
	return describe(jsonrpc.Object{}, r).WithText("message", r.Message).JSON()
}

// AsksForInput reports whether a response ends a round with a question.
func AsksForInput(response []byte) bool {
	frame, _ := jsonrpc.Scan(response)
	return string(frame.At(frame.ResultType)) == `"input_required"`
}

// Refuse returns the response that refuses m. A request's refusal travels in
// HTTP 200, the one form in which every client keeps the code and the message.
func (m *Message) Refuse(err error) *hop.Response {
	if f, prescribed := errors.AsType[*Fault](err); prescribed {
		resp := hop.Reply(f.Status, JSON, m.errorWith(f.Code, f.Refusal, f.Data))
		if f.Elsewhere {
			resp.Header.Set(ElsewhereHeader, "maybe")
		}
		return resp
	}
	refusal := wire.AsRefusal(err, wire.UpstreamUnavailable, "the request could not be served; try again")
	resp := hop.Reply(http.StatusOK, JSON, m.Refusal(refusal))
	if resp.Header.Set(RefusalHeader, string(refusal.Reason)); m.ID == nil {
		resp.Status = statusWithoutID(refusal.Reason)
	}
	return resp
}

// statusWithoutID avoids 401 and 404, on which clients start a login or a new session.
func statusWithoutID(reason wire.Reason) int {
	switch reason {
	case wire.Malformed:
		return http.StatusBadRequest
	case wire.TooLarge:
		return http.StatusRequestEntityTooLarge
	case wire.RateLimited:
		return http.StatusTooManyRequests
	case wire.GatewayUnavailable, wire.UpstreamUnavailable, wire.StaleState:
		return http.StatusServiceUnavailable
	}
	return http.StatusForbidden
}

// RefusalIn returns the refusal in a message that Refuse made, or nil.
func RefusalIn(message strictjson.Value) *wire.Refusal {
	failure := message.Get("error")
	return readRefusal(failure.Get("data"), failure.Get("message"))
}

// RefusalOf returns the refusal in a result that ToolRefusal made, or nil.
func RefusalOf(result strictjson.Value) *wire.Refusal {
	data := result.Get("_meta").Get(RefusalKey)
	return readRefusal(data, data.Get("message"))
}

func readRefusal(data, message strictjson.Value) *wire.Refusal {
	if data.Get("reason").Text() == "" {
		return nil
	}
	retryAfter, _ := strconv.Atoi(string(data.Get("retry_after").Raw())) // zero if absent
	return &wire.Refusal{
		ID: data.Get("id").Text(), Reason: wire.Reason(data.Get("reason").Text()), Message: message.Text(),
		RetryAfter: retryAfter, Final: string(data.Get("final").Raw()) == "true",
	}
}

// ToolRefusal returns a refusal as a tool's failed result, which is how MCP wants a model told of bad
// arguments. It has no structuredContent, which a client would hold against the tool's output schema.
func ToolRefusal(r *wire.Refusal) jsonrpc.Object {
	text := jsonrpc.Object{}.WithText("type", "text").WithText("text", r.Error()+" (id "+r.ID+")")
	return jsonrpc.Object{}.With("content", jsonrpc.Array(text.JSON())).With("isError", []byte("true")).
		With("_meta", jsonrpc.Object{}.With(RefusalKey, RefusalJSON(r)).JSON())
}
