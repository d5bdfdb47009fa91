package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const maxBridgeRequests = 1024

// A bridge turns one client's messages into the requests that it would have sent over Streamable HTTP.
type bridge struct {
	egress *Egress
	id     string
	path   string
	header hop.Header        // for every request, if the client gave them
	behalf hop.Header        // for every request too, but in place of no others
	write  func(net.Buffers) // takes one message at a time, from any goroutine

	calls   sync.Map      // of *context.CancelFunc, by request id
	room    chan struct{} // holds a token for each request under way
	pending sync.WaitGroup
	lost    atomic.Int64 // requests that found their session gone for good

	mu               sync.Mutex // guards the legacy session
	session, version string
	handshake        []byte             // the client's initialize, to repeat if the session is lost
	stopListening    context.CancelFunc // nil until the session has its listener
}

func (e *Egress) newBridge(path string, write func(net.Buffers)) *bridge {
	return &bridge{egress: e, id: wire.NewID(), path: path, write: write, room: make(chan struct{}, maxBridgeRequests)}
}

func (b *bridge) serve(ctx context.Context, req *hop.Request) *hop.Response {
	req.Header = append(req.Header, b.behalf...)
	return b.egress.serve(ctx, req, b.id)
}

// receive takes a message or a batch.
func (b *bridge) receive(ctx context.Context, text []byte) {
	members, isBatch := membersOf(text)
	if !isBatch {
		b.dispatch(ctx, text, b.writeIfAny)
		return
	}
	if err := checkBatch(members, b.revision()); err != nil {
		b.writeIfAny(b.relay(new(mcp.Message), new(mcp.Message).Refuse(err)))
		return
	}
	joined := b.batch(ctx, members)
	b.pending.Go(func() { b.writeIfAny(joined()) })
}

func (b *bridge) writeIfAny(message net.Buffers) {
	if message != nil {
		b.write(message)
	}
}

// dispatch keeps the order of the handshake and of notifications, and lets other
// requests overlap. It calls done once, with the answer or nil.
func (b *bridge) dispatch(ctx context.Context, text []byte, done func(net.Buffers)) {
	m, err := mcp.Parse(text)
	switch {
	case err != nil:
		done(b.relay(m, m.Refuse(err)))
	case m.Method == mcp.MethodInitialize:
		b.mu.Lock()
		defer b.mu.Unlock()
		b.handshake = text
		answer, _ := b.initialize(ctx)
		done(answer)
	case m.IsRequest():
		b.start(ctx, m, text, done)
	default:
		if m.Method != mcp.MethodCancelled || b.revision() != "" {
			b.serve(ctx, b.request(m.Post(text))).Body.Close()
		}
		if cancel, ok := b.calls.Load(jsonrpc.Key(m.Params.Get("requestId").Raw())); ok && m.Method == mcp.MethodCancelled {
			(*cancel.(*context.CancelFunc))()
		}
		if m.Method == "notifications/initialized" && b.header == nil { // a client on HTTP opens its own stream
			b.mu.Lock()
			b.listen(ctx)
			b.mu.Unlock()
		}
		done(nil)
	}
}

func (b *bridge) start(session context.Context, m *mcp.Message, text []byte, done func(net.Buffers)) {
	select {
	case b.room <- struct{}{}:
	default:
		done(net.Buffers{m.Refusal(wire.Refuse(wire.RateLimited, "%d requests are under way; wait for some to finish", maxBridgeRequests))})
		return
	}
	ctx, cancel := context.WithCancel(session)
	key := jsonrpc.Key(m.ID)
	b.calls.Store(key, &cancel)
	if m.Method != mcp.MethodListen { // which never ends
		b.pending.Add(1)
	}
	go func() {
		req := b.request(m.Post(text))
		resp := b.serve(ctx, req)
		if resp.Status == http.StatusNotFound && b.reopen(session, req.Header.Get(mcp.SessionHeader)) {
			resp.Body.Close()
			resp = b.serve(ctx, b.request(m.Post(text)))
		}
		answer := b.relay(m, resp)
		if ctx.Err() != nil {
			answer = nil
		} else if answer == nil {
			answer = net.Buffers{m.Refusal(errInterrupted(io.ErrUnexpectedEOF))}
		}
		b.calls.CompareAndDelete(key, &cancel)
		done(answer)
		cancel()
		<-b.room
		if m.Method != mcp.MethodListen {
			b.pending.Done()
		}
	}()
}

// relay writes a response's messages up to the answer to m, which it returns, or nil if none came.
func (b *bridge) relay(m *mcp.Message, resp *hop.Response) net.Buffers {
	defer resp.Body.Close()
	if own, ok := ownBodyIn(resp.Body); ok {
		message, last := own.first, own.next == nil
		for ; !last; message, last = own.next() {
			b.writeIfAny(message)
		}
		return message
	}
	for reader := mcp.NewReader(resp); ; {
		frame, err := reader.Next()
		if errors.Is(err, mcp.ErrMessageTooLarge) && m.IsRequest() {
			return net.Buffers{m.Refusal(wire.Refuse(wire.OutcomeUnknown, "the call ran, but %v; use %s/NODE over HTTP, which has no such limit", err, PathTools))}
		} else if err != nil {
			return nil
		}
		if frame.IsResponse { // an HTTP error may not name its request, and a pipe has no other way to
			return jsonrpc.Splice(frame.Text, jsonrpc.Edit{At: frame.ID, With: m.ID})
		}
		b.write(jsonrpc.Splice(frame.Text))
	}
}
