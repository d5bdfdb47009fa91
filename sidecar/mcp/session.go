package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/version"
	"irca/internal/wire"
)

// ErrRejected marks a server's JSON-RPC error, or an answer that is not MCP.
var ErrRejected = errors.New("the server did not accept the request")

// A Session is irca's side of a conversation with a server of either era. It is
// safe for concurrent use.
type Session struct {
	Version string
	id      string // Mcp-Session-Id, if the server gave one
	lastID  atomic.Uint64

	capabilities []byte // which Call declares in the modern era
}

// Implementation returns irca's clientInfo or serverInfo.
var Implementation = sync.OnceValue(func() []byte {
	return jsonrpc.Object{}.WithText("name", "irca").WithText("version", version.String()).JSON()
})

// ProbeUnanswered is the error message that stands in for a stdio server's silence on server/discover.
const ProbeUnanswered = "the server did not answer server/discover: use initialize"

// Some servers list a tool only to a client that could answer its requests.
const (
	askable        = `"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{}`
	askableInTasks = `"tasks":{"requests":{"sampling":{"createMessage":{}},"elicitation":{"create":{}}}}`
)

// Connect opens a session for reading a catalogue, in the newest era that the
// server speaks, and returns the revisions that it offers.
func Connect(ctx context.Context, server hop.Handler) (*Session, []string, error) {
	modern := &Session{Version: Modern, capabilities: []byte("{" + askable + "}")}
	versions, probeErr := modern.discover(ctx, server)
	if errors.Is(probeErr, hop.ErrNotSent) {
		return nil, nil, probeErr
	}
	if slices.Contains(versions, Modern) {
		return modern, versions, nil
	}
	legacy, err := Initialize(ctx, server, []byte("{"+askable+","+askableInTasks+"}"))
	if err != nil {
		return nil, nil, err
	}
	// A silent server may only have been slow to start, which the next probe allows for.
	if e, ok := errors.AsType[*ServerError](probeErr); ok && e.Message == ProbeUnanswered {
		if versions, _ = modern.discover(ctx, server); slices.Contains(versions, Modern) {
			_ = legacy.Close(ctx, server) // what is not closed expires
			return modern, versions, nil
		}
	}
	return legacy, append(versions, legacy.Version), nil
}

func (s *Session) discover(ctx context.Context, server hop.Handler) (versions []string, err error) {
	discovered, err := s.Call(ctx, server, MethodDiscover, jsonrpc.Object{})
	for v := range discovered.Get("supportedVersions").Elements() {
		versions = append(versions, v.Text())
	}
	return versions, err
}

// Initialize opens a legacy session, and declares capabilities.
func Initialize(ctx context.Context, server hop.Handler, capabilities []byte) (*Session, error) {
	s := new(Session)
	params := jsonrpc.Object{}.WithText("protocolVersion", Legacy).With("capabilities", capabilities).With("clientInfo", Implementation())
	resp, err := server.Do(ctx, s.Request(&Message{ID: s.NextID(), Method: MethodInitialize}, params, jsonrpc.Object{}, nil))
	if err != nil {
		return nil, err
	}
	s.id = resp.Header.Get(SessionHeader)
	result, err := strictly(s.result(ctx, server, MethodInitialize, resp))
	if err != nil {
		return nil, err
	}
	if s.Version = result.Get("protocolVersion").Text(); s.Version == "" || IsModern(s.Version) {
		return nil, fmt.Errorf("%w: initialize named no revision that has a handshake", ErrRejected)
	}
	return s, s.Send(ctx, server, jsonrpc.Request(nil, "notifications/initialized", nil))
}

// NextID returns an id that no other request of the session has.
func (s *Session) NextID() []byte { return strconv.AppendUint(nil, s.lastID.Add(1), 10) }

// Request returns the HTTP request for m's id, method and name, with the given
// params and _meta. In the modern era it declares capabilities, or none.
func (s *Session) Request(m *Message, params, meta jsonrpc.Object, capabilities []byte) *hop.Request {
	if IsModern(s.Version) {
		if m.Version = s.Version; capabilities == nil {
			capabilities = []byte("{}")
		}
		meta = meta.WithText(VersionKey, s.Version).With(CapabilitiesKey, capabilities).With(ClientInfoKey, Implementation())
	}
	if encoded := meta.JSON(); len(encoded) > len("{}") {
		params = params.With("_meta", encoded)
	}
	return s.within(m.Post(jsonrpc.Request(m.ID, m.Method, params.JSON())))
}

func (s *Session) within(req *hop.Request) *hop.Request {
	if s.Version != "" {
		req.Header.Set(VersionHeader, s.Version)
	}
	if s.id != "" {
		req.Header.Set(SessionHeader, s.id)
	}
	return req
}

// Call sends a request and returns its result. A refusal by the mesh is a *wire.Refusal.
func (s *Session) Call(ctx context.Context, server hop.Handler, method string, params jsonrpc.Object) (strictjson.Value, error) {
	return strictly(s.CallRaw(ctx, server, method, params))
}

func strictly(result []byte, err error) (strictjson.Value, error) {
	if err != nil {
		return strictjson.Value{}, err
	}
	value, err := strictjson.Parse(result)
	if err != nil {
		err = fmt.Errorf("%w: its result: %w", ErrRejected, err)
	}
	return value, err
}

// CallRaw is Call for a result that need not be strict JSON throughout.
func (s *Session) CallRaw(ctx context.Context, server hop.Handler, method string, params jsonrpc.Object) ([]byte, error) {
	parsed, _ := strictjson.Parse(params.JSON()) // what is not valid is the server's to refuse
	m := &Message{ID: s.NextID(), Method: method, Name: parsed.Get("name").Text()}
	resp, err := server.Do(ctx, s.Request(m, params, jsonrpc.Object{}, s.capabilities))
	if err != nil {
		return nil, err
	}
	return s.result(ctx, server, method, resp)
}

func (s *Session) result(ctx context.Context, server hop.Handler, method string, resp *hop.Response) ([]byte, error) {
	defer resp.Body.Close()
	for reader := NewReader(resp); ; {
		frame, err := s.Next(ctx, server, reader)
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("%w: %s got HTTP %d and no MCP answer", ErrRejected, method, resp.Status)
		}
		if err != nil {
			return nil, err
		}
		if !frame.IsResponse {
			continue
		}
		if !frame.IsError {
			return frame.At(frame.Body), nil
		}
		message, _ := strictjson.Parse(frame.Text) // if it does not parse, the code alone is reported
		if refusal := RefusalIn(message); refusal != nil && resp.Header.Get(RefusalHeader) != "" {
			return nil, refusal
		}
		return nil, &ServerError{method, string(frame.At(frame.Code)), message.Get("error").Get("message").Text()}
	}
}

// Next returns the next response or notification. It answers the server's own
// requests, which would otherwise wait for ever.
func (s *Session) Next(ctx context.Context, server hop.Handler, reader *Reader) (jsonrpc.Frame, error) {
	for {
		frame, err := reader.Next()
		if err != nil || frame.IsResponse || !frame.ID.Exists() {
			return frame, err
		}
		if err := s.Send(ctx, server, Decline(frame)); err != nil {
			// Not wrapped: it says nothing of the request that is being answered.
			return frame, errors.New("could not answer the server's request: " + err.Error())
		}
	}
}

// Decline returns the response to a server's request from a client that answers only ping.
func Decline(request jsonrpc.Frame) []byte {
	if request.Method == "ping" {
		return jsonrpc.Result(request.At(request.ID), []byte("{}"))
	}
	return jsonrpc.Error(request.At(request.ID), jsonrpc.CodeNoMethod, "this client cannot answer that", nil)
}

// Listen opens a legacy session's GET stream.
func (s *Session) Listen(ctx context.Context, server hop.Handler) (*hop.Response, error) {
	return server.Do(ctx, s.within(&hop.Request{Method: http.MethodGet, Path: "/mcp", Header: hop.Header{{Name: "Accept", Value: EventStream}}}))
}

// Send sends a legacy notification or response.
func (s *Session) Send(ctx context.Context, server hop.Handler, message []byte) error {
	return discard(server.Do(ctx, s.within(new(Message).Post(message))))
}

// Close ends the session at the server, if it has one there.
func (s *Session) Close(ctx context.Context, server hop.Handler) error {
	if s.id == "" {
		return nil
	}
	return discard(server.Do(ctx, s.within(&hop.Request{Method: http.MethodDelete, Path: "/mcp"})))
}

func discard(resp *hop.Response, err error) error {
	if err == nil {
		_, err = hop.ReadAll(resp, wire.MaxDefinition)
	}
	return err
}

// SessionLost reports whether a server turned a request away for its session,
// before running it. MCP prescribes 404 for that, and some servers say 400.
func SessionLost(req *hop.Request, resp *hop.Response) bool {
	return (resp.Status == http.StatusNotFound || resp.Status == http.StatusBadRequest) && req.Header.Get(SessionHeader) != ""
}

// A ServerError is a server's JSON-RPC error.
type ServerError struct{ Method, Code, Message string }

func (e *ServerError) Error() string {
	return fmt.Sprintf("%s failed with error %s: %.300q", e.Method, e.Code, e.Message)
}
func (e *ServerError) Unwrap() error { return ErrRejected }
