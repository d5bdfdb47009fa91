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

	arguments, meta    strictjson.Value
	canonicalArguments []byte // from Canonical, for Fingerprint
}

// Arguments returns params.arguments.
func (m *Message) Arguments() strictjson.Value { return m.arguments }

// Meta returns params._meta.
func (m *Message) Meta() strictjson.Value { return m.meta }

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
	m := new(Message)
	if problem := m.read(root); problem != "" {
		return m, wire.Refuse(wire.Malformed, "%s", problem)
	}
	return m, nil
}

func isID(v strictjson.Value) bool {
	return (v.Kind() == strictjson.String || v.Kind() == strictjson.Number) && len(v.Raw()) <= 1024
}

// read fills in m, and returns what is wrong with it.
func (m *Message) read(root strictjson.Value) (problem string) {
	var protocol, id, method, result, failure, version, related strictjson.Value
	_, inRoot := root.Pick([]*strictjson.Value{&protocol, &id, &method, &m.Params, &result, &failure}, "jsonrpc", "id", "method", "params", "result", "error")
	_, inParams := m.Params.Pick([]*strictjson.Value{&m.arguments, &m.meta}, "arguments", "_meta", "name", "uri", "task", "inputResponses", "requestState", "notifications")
	_, inMeta := m.meta.Pick([]*strictjson.Value{&version, &related}, VersionKey, RelatedTaskKey)
	m.Method, m.Version = textOf(method, MethodCallTool), textOf(version, Modern)
	if key := m.nameKey(); key != "" {
		m.Name = m.Params.Get(key).Text()
	}
	if isID(id) {
		m.ID = id.Raw()
	}
	answers := result.Exists() || failure.Exists()
	switch {
	case root.Kind() == strictjson.Array:
		return "batches are not accepted: send one message per request"
	case string(protocol.Bytes()) != "2.0":
		return `the request must be an object with "jsonrpc":"2.0"`
	case id.Exists() && m.ID == nil:
		return "the id must be a string or a number"
	case answers == method.Exists(), !answers && m.Method == "":
		return "a message has either a method, or a result or error"
	case !isObjectOrNothing(m.Params), !isObjectOrNothing(m.meta):
		return "params and _meta must be objects"
	case version.Exists() && m.Version == "":
		return "the protocol version in _meta must be a string"
	case inRoot, inParams, inMeta:
		return lookalikeProblem
	}
	return cmp.Or(m.Class().problem(m), m.readSubjects(related))
}

// textOf is v.Text, without a copy if that is the usual one.
func textOf(v strictjson.Value, usual string) string {
	if string(v.Bytes()) == usual {
		return usual
	}
	return v.Text()
}

const lookalikeProblem = "a key differs from one of the protocol's only in case, which servers read differently: spell it exactly"

func isObjectOrNothing(v strictjson.Value) bool {
	return v.Kind() == strictjson.Object || v.Kind() == strictjson.Null || !v.Exists()
}

func hasLookalike(v strictjson.Value, names ...string) bool {
	_, found := v.Lookalike(names...)
	return found
}
