package upstream

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

const (
	endpointTimeout = 10 * time.Second
	maxEndpointLine = 16 << 10

	// headStart is how long a request's POST holds back the next message. Most
	// servers accept at once, but some only when the call is over, and the next
	// message may be the answer or the cancellation that the call is waiting for.
	headStart = 50 * time.Millisecond
)

var (
	errNotSSE      = errors.New("the server does not speak HTTP+SSE at that URL")
	errStreamEnded = errors.New("the server closed its event stream")
)

// An sseLink is a child's connection over the HTTP+SSE transport of MCP
// 2024-11-05: an event stream, whose first event says where to post.
type sseLink struct {
	server   *httpServer
	child    *child
	messages atomic.Pointer[endpoint]
}

// runSSE is the transport over a new sseLink.
func (s *httpServer) runSSE(c *child) (written int, cause error) {
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	link := &sseLink{server: s, child: c}
	giveUp, detach := time.AfterFunc(endpointTimeout, hangUp), context.AfterFunc(c.stopping, hangUp)
	stream, err := link.connect(ctx)
	if giveUp.Stop(); !detach() || err != nil {
		return 0, notSent(cmp.Or(err, errClosed))
	}
	defer stream.Body.Close()

	// As a process does, the server gets a moment to take what was queued before a stop.
	defer context.AfterFunc(c.stopping, func() { time.AfterFunc(c.pool.grace, hangUp) })()
	var feeding sync.WaitGroup
	feeding.Go(func() {
		written = link.feed(ctx)
		hangUp()
	})
	for reader := mcp.NewReader(stream); cause == nil; {
		var m jsonrpc.Frame
		if m, cause = reader.Next(); cause == nil {
			c.route(m)
		}
	}
	hangUp()
	c.stop()
	feeding.Wait()
	if !errors.Is(cause, mcp.ErrMessageTooLarge) {
		cause = errStreamEnded
	}
	return written, cause
}

// connect returns the event stream, read up to the end of its endpoint event. Ending ctx closes it.
func (l *sseLink) connect(ctx context.Context) (*hop.Response, error) {
	stream, err := l.server.Do(ctx, &hop.Request{Method: http.MethodGet, Header: l.header("Accept", mcp.EventStream)})
	if err != nil {
		return nil, err
	}
	if stream.Status != http.StatusOK || !mcp.IsEventStream(stream) {
		return nil, fmt.Errorf("%w (GET got HTTP %d and no event stream): check the path, which is often /sse", errNotSSE, stream.Status)
	}
	events := bufio.NewReader(stream.Body)
	reference, ok := readEndpoint(events)
	if !ok {
		return nil, fmt.Errorf("%w (its stream names no endpoint): leave out --sse if it speaks Streamable HTTP", errNotSSE)
	}
	base := l.server.endpoint.Load().url
	messages, err := base.Parse(reference)
	if err != nil || !sameOrigin(messages, base) {
		return nil, errors.New("the server's endpoint event points away from its own origin, where no call or credential may go: put the host and port that it names in --upstream, or have it send a path")
	}
	l.messages.Store(newEndpoint(messages))
	stream.Body = struct {
		io.Reader
		io.Closer
	}{events, stream.Body}
	return stream, nil
}

func (l *sseLink) header(name, value string) hop.Header {
	return l.child.caller.AppendTo(hop.Header{{Name: name, Value: value}})
}

// readEndpoint returns the data of the first event called endpoint.
func readEndpoint(r *bufio.Reader) (data string, ok bool) {
	for event := ""; ; {
		line, whole, err := mcp.ReadLine(r, maxEndpointLine)
		switch field, value, _ := strings.Cut(string(line), ":"); {
		case err != nil || !whole:
			return "", false
		case field == "event":
			event = strings.TrimSpace(value)
		case field == "data":
			data = strings.TrimSpace(value)
		case len(line) == 0 && event == "endpoint":
			return data, data != ""
		case len(line) == 0:
			event, data = "", ""
		}
	}
}

// feed posts the child's messages in order, until its input or ctx ends.
func (l *sseLink) feed(ctx context.Context) (written int) {
	var posts sync.WaitGroup
	defer posts.Wait()
	for ; ; written++ {
		queued, err := l.child.input.take()
		if err != nil || ctx.Err() != nil {
			return written
		}
		m, _ := jsonrpc.Scan(bytes.TrimSpace(queued.Text)) // the host has parsed it
		if m.IsResponse || !m.ID.Exists() {
			if err := l.post(ctx, m.Text); err != nil && ctx.Err() == nil {
				l.child.log.Warn("the server did not take a message", "method", m.Method, "error", err)
			}
			continue
		}
		posted, position := make(chan struct{}), written+1
		posts.Go(func() {
			defer close(posted)
			if err := l.post(ctx, m.Text); err != nil {
				l.child.fail(jsonrpc.Key(m.At(m.ID)), position, err)
			}
		})
		select {
		case <-posted:
		case <-time.After(headStart):
		}
	}
}

func (l *sseLink) post(ctx context.Context, message []byte) error {
	resp, err := admitted(l.server.follow(ctx, &l.messages, &hop.Request{Method: http.MethodPost, Header: l.header("Content-Type", mcp.JSON), Body: message}))
	if err != nil {
		return err
	}
	_, _ = hop.ReadAll(resp, maxErrorBody) // answers come on the stream
	switch {
	case resp.Status < http.StatusBadRequest:
		return nil
	case resp.Status == http.StatusNotFound:
		l.child.pool.retireIf(func(c *child) bool { return c == l.child })
		return notSent(errNoSession)
	case resp.Status < http.StatusInternalServerError:
		return notSent(fmt.Errorf("the server refused the message with HTTP %d", resp.Status))
	}
	return fmt.Errorf("the server failed on the message with HTTP %d", resp.Status)
}
