package egress

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

// maxListenWait is the longest pause before a session's GET stream is opened again.
const maxListenWait = 30 * time.Second

// request addresses req to the bridge's endpoint, within the legacy session if it is not modern.
func (b *bridge) request(req *hop.Request) *hop.Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.requestLocked(req)
}

func (b *bridge) requestLocked(req *hop.Request) *hop.Request {
	if b.header != nil {
		req.Header = slices.Clone(b.header)
	}
	if req.Path = b.path; b.version != "" && req.Header.Get(mcp.VersionHeader) == "" {
		req.Header.Set(mcp.VersionHeader, b.version)
		if b.session != "" {
			req.Header.Set(mcp.SessionHeader, b.session)
		}
	}
	return req
}

// revision returns that of the legacy session, or "" if there is none.
func (b *bridge) revision() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.version
}

// initialize sends the client's handshake, and returns the answer and whether a session came of it. The caller holds b.mu.
func (b *bridge) initialize(ctx context.Context) (net.Buffers, bool) {
	m, _ := mcp.Parse(b.handshake) // it has been parsed before
	req := m.Post(b.handshake)
	req.Path = b.path
	resp := b.serve(ctx, req)
	answer := b.relay(m, resp)
	if answer == nil {
		return net.Buffers{m.Refusal(errInterrupted(io.ErrUnexpectedEOF))}, false
	}
	parsed, _ := strictjson.Parse(bytes.Join(answer, nil))
	version := parsed.Get("result").Get("protocolVersion").Text()
	if version != "" {
		b.session, b.version = resp.Header.Get(mcp.SessionHeader), version
		if b.stopListening != nil {
			b.stopListening()
			b.stopListening = nil
		}
	}
	return answer, version != ""
}

// reopen replaces a session that its server has lost. A client on a pipe cannot
// be told to, since it knows nothing of sessions.
func (b *bridge) reopen(ctx context.Context, lost string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if lost == "" || lost != b.session {
		return lost != ""
	}
	if b.handshake == nil {
		b.lost.Add(1)
		return false
	}
	if _, ok := b.initialize(ctx); !ok {
		return false
	}
	initialized := new(mcp.Message).Post(jsonrpc.Request(nil, "notifications/initialized", nil))
	b.serve(ctx, b.requestLocked(initialized)).Body.Close()
	b.listen(ctx)
	return true
}

// listen gives the session its one listener. The caller holds b.mu.
func (b *bridge) listen(ctx context.Context) {
	if b.stopListening == nil {
		ctx, b.stopListening = context.WithCancel(ctx)
		go keepOpen(ctx, func() bool { return b.readStream(ctx) })
	}
}

// keepOpen repeats read until it returns false, and waits longer after each that ended soon.
func keepOpen(ctx context.Context, read func() (again bool)) {
	for wait := listenWait; ; wait = min(2*wait, maxListenWait) {
		began := time.Now()
		if !read() {
			return
		}
		if time.Since(began) > maxListenWait {
			wait = listenWait
		}
		if !pause(ctx, wait) {
			return
		}
	}
}

// readStream relays what a legacy server says outside any request, and reports whether it may offer that stream.
func (b *bridge) readStream(ctx context.Context) bool {
	resp := b.serve(ctx, b.request(&hop.Request{Method: http.MethodGet, Header: hop.Header{{Name: "Accept", Value: mcp.EventStream}}}))
	if resp.Status != http.StatusOK {
		resp.Body.Close()
		return resp.Status != http.StatusMethodNotAllowed
	}
	b.writeIfAny(b.relay(new(mcp.Message), resp))
	return true
}

func (b *bridge) hangUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), noticeTimeout)
	defer cancel()
	if req := b.request(&hop.Request{Method: http.MethodDelete}); req.Header.Get(mcp.SessionHeader) != "" {
		b.serve(ctx, req).Body.Close()
	}
	b.egress.forgetClient(ctx, b.id)
}
