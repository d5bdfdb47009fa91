package egress

import (
	"context"
	"io"
	"net/http"
	"time"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

// request addresses req to the bridge's endpoint, within the legacy session if it is not modern.
func (b *bridge) request(req *hop.Request) *hop.Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.requestLocked(req)
}

func (b *bridge) requestLocked(req *hop.Request) *hop.Request {
	if req.Path = b.path; b.version != "" && req.Header.Get(mcp.VersionHeader) == "" {
		req.Header.Set(mcp.VersionHeader, b.version)
		if b.session != "" {
			req.Header.Set(mcp.SessionHeader, b.session)
		}
	}
	return req
}

func (b *bridge) inSession() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.version != ""
}

// initialize sends the client's handshake and reports whether a session came of it. The caller holds b.mu.
func (b *bridge) initialize(ctx context.Context, emit func([]byte)) bool {
	m, _ := mcp.Parse(b.handshake) // it has been parsed before
	req := m.Post(b.handshake)
	req.Path = b.path
	resp := b.egress.serve(ctx, req, true)
	session, version := resp.Header.Get(mcp.SessionHeader), ""
	if !readAnswer(m, resp, func(message []byte) {
		answer, _ := strictjson.Parse(message)
		version = answer.Get("result").Get("protocolVersion").Text()
		emit(message)
	}) {
		emit(m.Refusal(errInterrupted(io.ErrUnexpectedEOF)))
	}
	if version != "" {
		b.session, b.version = session, version
	}
	return version != ""
}

// reopen replaces a session that its server has lost. A client on a pipe cannot
// be told to, since it knows nothing of sessions.
func (b *bridge) reopen(ctx context.Context, lost string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if lost == "" || lost != b.session {
		return lost != ""
	}
	if !b.initialize(ctx, func([]byte) {}) {
		return false
	}
	initialized := new(mcp.Message).Post(jsonrpc.Request(nil, "notifications/initialized", nil))
	b.egress.serve(ctx, b.requestLocked(initialized), true).Body.Close()
	go b.listen(ctx)
	return true
}

// listen relays what a legacy server says outside any request, if it offers that stream.
func (b *bridge) listen(ctx context.Context) {
	resp := b.egress.serve(ctx, b.request(&hop.Request{Method: http.MethodGet, Header: hop.Header{{Name: "Accept", Value: mcp.EventStream}}}), true)
	if resp.Status != http.StatusOK {
		resp.Body.Close()
		return
	}
	b.forward(new(mcp.Message), resp)
}

func (b *bridge) hangUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if req := b.request(&hop.Request{Method: http.MethodDelete}); req.Header.Get(mcp.SessionHeader) != "" {
		b.egress.serve(ctx, req, true).Body.Close()
	}
}
