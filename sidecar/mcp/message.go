// Package mcp is what the sidecar knows of the Model Context Protocol: which
// methods exist, what a request must look like, and how answers are framed.
// It reads and splices messages, and never re-encodes one.
package mcp

import (
	"cmp"
	"errors"
	"net/http"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// MaxRequest is the size of the largest request. The official SDKs' servers stop at 4 MiB.
const MaxRequest = 16 << 20

// The revisions that irca's own clients and tools speak. Others pass through /mcp/NODE.
const (
	Modern = "2026-07-28" // stateless
	Legacy = "2025-11-25" // the last one with a handshake
)

// IsModern reports whether a revision is of the stateless era. Dates sort as text.
func IsModern(version string) bool { return version >= Modern }

// Keys of _meta.
const (
	VersionKey      = "io.modelcontextprotocol/protocolVersion"
	CapabilitiesKey = "io.modelcontextprotocol/clientCapabilities"
	ClientInfoKey   = "io.modelcontextprotocol/clientInfo"
	ServerInfoKey   = "io.modelcontextprotocol/serverInfo"
)

// A Message is one message from a client, which every parser reads the same way.
type Message struct {
	ID      []byte // as written; nil in a notification
	Method  string // empty in a response
	Params  strictjson.Value
	Name    string // params.name, uri or taskId, as the method has it
	Version string // from _meta; empty in the legacy era
	Subjects

	endsSession bool // it is a DELETE
}

// Arguments returns params.arguments.
func (m *Message) Arguments() strictjson.Value { return m.Params.Get("arguments") }

// Meta returns params._meta.
func (m *Message) Meta() strictjson.Value { return m.Params.Get("_meta") }

// IsRequest reports whether the message expects an answer.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// WindsDown reports whether the message helps work under way to end: a response, a cancellation or a DELETE.
func (m *Message) WindsDown() bool {
	return m.endsSession || m.Method == "" && m.ID != nil || m.Method == MethodCancelled
}

// Parse reads a client's message. With an error it still returns what is needed
// to address the refusal: the id, if one can be made out.
func Parse(body []byte) (*Message, error) {
	root, err := strictjson.Parse(body)
	if err != nil {
		reason := wire.Malformed
		if errors.Is(err, strictjson.ErrLimit) {
			reason = wire.TooLarge
		}
		refusal := wire.Refuse(reason, "the request is not strict JSON: %v", err)
		frame, _ := jsonrpc.Scan(body)
		if id, _ := strictjson.Parse(frame.At(frame.ID)); isID(id) && !frame.IsResponse {
			return &Message{ID: id.Raw()}, refusal
		}
		return &Message{}, &Fault{Status: http.StatusBadRequest, Code: jsonrpc.CodeParse, Refusal: refusal}
	}
	id, params := root.Get("id"), root.Get("params")
	m := &Message{Method: root.Get("method").Text(), Params: params}
	m.Version = m.Meta().Get(VersionKey).Text()
	if key := m.nameKey(); key != "" {
		m.Name = params.Get(key).Text()
	}
	if isID(id) {
		m.ID = id.Raw()
	}
	if problem := m.problem(root); problem != "" {
		return m, wire.Refuse(wire.Malformed, "%s", problem)
	}
	return m, nil
}

func isID(v strictjson.Value) bool {
	return (v.Kind() == strictjson.String || v.Kind() == strictjson.Number) && len(v.Raw()) <= 1024
}

func (m *Message) problem(root strictjson.Value) string {
	answers := root.Get("result").Exists() || root.Get("error").Exists()
	switch {
	case root.Kind() == strictjson.Array:
		return "batches are not accepted: send one message per request"
	case root.Get("jsonrpc").Text() != "2.0":
		return `the request must be an object with "jsonrpc":"2.0"`
	case root.Get("id").Exists() && m.ID == nil:
		return "the id must be a string or a number"
	case answers == root.Get("method").Exists(), !answers && m.Method == "":
		return "a message has either a method, or a result or error"
	case !isObjectOrNothing(m.Params), !isObjectOrNothing(m.Meta()):
		return "params and _meta must be objects"
	case m.Meta().Get(VersionKey).Exists() && m.Version == "":
		return "the protocol version in _meta must be a string"
	case hasLookalike(root, "jsonrpc", "id", "method", "params", "result", "error"),
		hasLookalike(m.Params, "name", "arguments", "_meta", "uri", "task", "inputResponses", "requestState", "notifications"),
		hasLookalike(m.Meta(), VersionKey, RelatedTaskKey):
		return lookalikeProblem
	}
	return cmp.Or(m.Class().problem(m), m.readSubjects())
}

const lookalikeProblem = "a key differs from one of the protocol's only in case, which servers read differently: spell it exactly"

func isObjectOrNothing(v strictjson.Value) bool {
	return v.Kind() == strictjson.Object || v.Kind() == strictjson.Null || !v.Exists()
}

func hasLookalike(v strictjson.Value, names ...string) bool {
	_, found := v.Lookalike(names...)
	return found
}
