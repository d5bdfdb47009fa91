package egress

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"irca/internal/hop"
	"irca/sidecar/mcp"
)

// keepAlive is well under the five minutes of silence after which clients give up on a stream.
const keepAlive = 30 * time.Second

// A source returns the next message as one line, in pieces, and whether it is
// the last. No message stands for a sign of life.
type source func() (message net.Buffers, last bool)

// respond answers with plain JSON if the first message is the last, and otherwise with a stream of events.
func respond(first net.Buffers, last bool, next source, done func()) *hop.Response {
	if !last {
		resp := eventStream(asEvent(first), next, done)
		resp.Body = ownBody{resp.Body, first, next}
		return resp
	}
	done()
	resp := mcp.Pieces(http.StatusOK, first)
	resp.Body = ownBody{resp.Body, first, nil}
	return resp
}

// An ownBody is a body of the egress's own making. A bridge takes its messages
// as they are, since reading them back would hold a large one twice.
type ownBody struct {
	io.ReadCloser
	first net.Buffers
	next  source // nil if the first is the last
}

func ownBodyIn(body io.ReadCloser) (ownBody, bool) {
	if wrapper, ok := body.(afterClose); ok {
		return ownBodyIn(wrapper.ReadCloser)
	}
	a, ok := body.(ownBody)
	return a, ok
}

// eventStream sends opening as it is and then next's messages. Closing its body calls done.
func eventStream(opening net.Buffers, next source, done func()) *hop.Response {
	return &hop.Response{Status: http.StatusOK, Length: -1, Body: &events{unread: opening, next: next, done: done}, Header: hop.Header{
		{Name: "Content-Type", Value: mcp.EventStream}, {Name: "Cache-Control", Value: "no-cache"}, {Name: "X-Accel-Buffering", Value: "no"},
	}}
}

func asEvent(message net.Buffers) net.Buffers {
	if message == nil {
		return net.Buffers{[]byte(":\n\n")}
	}
	return mcp.Event(message)
}

type events struct {
	unread net.Buffers
	last   bool
	next   source
	done   func()
}

func (e *events) Read(p []byte) (int, error) {
	if len(e.unread) == 0 && !e.last {
		var message net.Buffers
		message, e.last = e.next()
		e.unread = asEvent(message)
	}
	n, err := e.unread.Read(p)
	if !e.last {
		err = nil // only this event has ended
	}
	return n, err
}

func (e *events) Close() error {
	e.done()
	return nil
}

// An outbox carries messages from several goroutines to one response, until its context ends.
type outbox struct {
	ctx      context.Context
	messages chan outgoing
}

type outgoing struct {
	message net.Buffers
	last    bool
}

func newOutbox(ctx context.Context) outbox { return outbox{ctx, make(chan outgoing)} }

func (o outbox) write(message net.Buffers) { o.put(outgoing{message: message}) }

func (o outbox) put(out outgoing) {
	select {
	case o.messages <- out:
	case <-o.ctx.Done():
	}
}

func (o outbox) next() (net.Buffers, bool) {
	select {
	case out := <-o.messages:
		return out.message, out.last
	case <-time.After(keepAlive):
		return nil, false
	case <-o.ctx.Done():
		return nil, true
	}
}

// untilShutdown returns the context of a stream that belongs to no call. A user's also ends with its token.
func (e *Egress) untilShutdown(ctx context.Context) (context.Context, func()) {
	var cancel context.CancelFunc
	if v := visitorOf(ctx); v.Subject != "" {
		ctx, cancel = context.WithTimeout(ctx, v.Until.Sub(e.Now()))
	} else {
		ctx, cancel = context.WithCancel(ctx)
	}
	stop := context.AfterFunc(e.streams, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
