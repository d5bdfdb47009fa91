package mcp

import (
	"cmp"
	"encoding/base64"
	"mime"
	"net/http"
	"slices"
	"strings"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
)

// The headers of Streamable HTTP.
const (
	VersionHeader   = "Mcp-Protocol-Version"
	SessionHeader   = "Mcp-Session-Id"
	MethodHeader    = "Mcp-Method"
	NameHeader      = "Mcp-Name"
	LastEventHeader = "Last-Event-ID"
	paramPrefix     = "Mcp-Param-"

	JSON        = "application/json"
	EventStream = "text/event-stream"
)

// Only these cross the mesh, besides Mcp-*. Any other header could select
// behaviour that no digest covers, or carry a credential to a stranger.
var (
	requestHeaders  = []string{"Accept", LastEventHeader, "Traceparent", "Tracestate", "Baggage"}
	responseHeaders = []string{"Content-Type", "Content-Encoding", "Cache-Control", "X-Accel-Buffering", "Allow", "Retry-After"}
)

// Forward returns a copy of req with only the headers that may move on.
func Forward(req *hop.Request) *hop.Request {
	header := keep(make(hop.Header, 0, len(req.Header)+3), req.Header, requestHeaders)
	if req.Method == http.MethodPost {
		header = append(header, hop.Field{Name: "Content-Type", Value: JSON})
	}
	return &hop.Request{Method: req.Method, Path: "/mcp", Header: header, Body: req.Body}
}

// TrimResponse drops from resp the headers that may not move on.
func TrimResponse(resp *hop.Response) {
	resp.Header = keep(resp.Header[:0], resp.Header, responseHeaders)
}

func keep(dst, src hop.Header, names []string) hop.Header {
	for _, f := range src {
		if f.HasPrefix("Mcp-") || slices.ContainsFunc(names, f.Is) {
			dst = append(dst, f)
		}
	}
	return dst
}

// ParseRequest is Parse for a whole HTTP request, whose headers must agree with
// its body. A GET or a DELETE gives an empty message, which is plumbing.
func ParseRequest(req *hop.Request) (m *Message, err error) {
	switch req.Method {
	case http.MethodPost:
		if !isJSON(req.Header.Get("Content-Type")) {
			return new(Message), fault(http.StatusUnsupportedMediaType, jsonrpc.CodeInvalidRequest, "Content-Type must be application/json, in UTF-8")
		}
		if m, err = Parse(req.Body); err != nil {
			return m, err
		}
	case http.MethodGet, http.MethodDelete:
		if len(req.Body) > 0 {
			return new(Message), fault(http.StatusBadRequest, jsonrpc.CodeInvalidRequest, "only POST may have a body")
		}
		m = &Message{endsSession: req.Method == http.MethodDelete}
	default:
		return new(Message), fault(http.StatusMethodNotAllowed, jsonrpc.CodeInvalidRequest, "MCP uses POST, GET and DELETE")
	}
	return m, m.checkHeaders(req.Header)
}

func isJSON(contentType string) bool {
	if contentType == JSON {
		return true
	}
	media, params, err := mime.ParseMediaType(contentType)
	return err == nil && media == JSON && (params["charset"] == "" || strings.EqualFold(params["charset"], "utf-8"))
}

func (m *Message) checkHeaders(header hop.Header) error {
	for i, f := range header {
		if f.HasPrefix("Mcp-") && slices.ContainsFunc(header[:i], func(earlier hop.Field) bool { return earlier.Is(f.Name) }) {
			return mismatch("an Mcp- header is repeated")
		}
	}
	version, method, name := header.Get(VersionHeader), header.Get(MethodHeader), header.Get(NameHeader)
	modern := m.IsRequest() && m.Version != ""
	switch {
	case m.IsRequest() && m.Version == "" && IsModern(version) && m.Method != MethodInitialize:
		return fault(http.StatusBadRequest, jsonrpc.CodeInvalidParams, "a request of revision "+Modern+" or later needs "+VersionKey+" in params._meta")
	case modern && version != m.Version:
		return mismatch(VersionHeader + " must equal the version in _meta")
	case (modern || method != "") && method != m.Method:
		return mismatch(MethodHeader + " must equal the method")
	case m.Class() == Unknown && name == "": // only its extension knows whether it needs one
	case (m.Name != "" || m.Class() == Unknown) && (modern || name != "") && decodeHeader(name) != m.Name:
		return mismatch(NameHeader + " must equal params." + cmp.Or(m.nameKey(), "name"))
	}
	return nil
}

func mismatch(problem string) error {
	return fault(http.StatusBadRequest, jsonrpc.CodeHeaderMismatch, problem)
}

// Post returns the HTTP request that carries m, whose text is body.
func (m *Message) Post(body []byte) *hop.Request {
	header := append(make(hop.Header, 0, 10), hop.Field{Name: "Content-Type", Value: JSON}, hop.Field{Name: "Accept", Value: JSON + ", " + EventStream})
	if m.Version != "" {
		header.Set(VersionHeader, m.Version)
		header.Set(MethodHeader, m.Method)
		if m.Name != "" {
			header.Set(NameHeader, encodeHeader(m.Name))
		}
	}
	return &hop.Request{Method: http.MethodPost, Path: "/mcp", Header: header, Body: body}
}

const base64Open, base64Close = "=?base64?", "?="

func encodeHeader(value string) string {
	unsafe := func(r rune) bool { return r < ' ' || r > '~' }
	if strings.ContainsFunc(value, unsafe) || strings.TrimSpace(value) != value || strings.HasPrefix(value, base64Open) {
		return base64Open + base64.StdEncoding.EncodeToString([]byte(value)) + base64Close
	}
	return value
}

func decodeHeader(value string) string {
	inner, opened := strings.CutPrefix(value, base64Open)
	inner, closed := strings.CutSuffix(inner, base64Close)
	if !opened || !closed {
		return value
	}
	decoded, err := base64.StdEncoding.DecodeString(inner)
	if err != nil {
		return value
	}
	return string(decoded)
}
