package egress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const (
	maxStdioRequests = 1024

	// stdioLinger lets a script that pipes requests in and closes the pipe get its answers.
	stdioLinger = 30 * time.Second
)

// A bridge turns a client's lines into the requests that it would have sent over HTTP.
type bridge struct {
	egress *Egress
	path   string

	writing sync.Mutex
	out     io.Writer

	calls   sync.Map      // of *context.CancelFunc, by request id
	room    chan struct{} // holds a token for each request under way
	pending sync.WaitGroup

	mu               sync.Mutex // guards the legacy session
	session, version string
	handshake        []byte // the client's initialize, to repeat if the session is lost
}

// ServeStdio serves the endpoint at path on a pair of pipes, until in ends or ctx does.
func (e *Egress) ServeStdio(ctx context.Context, path string, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b := &bridge{egress: e, path: path, out: out, room: make(chan struct{}, maxStdioRequests)}
	done := make(chan error, 1)
	go func() { // a read from a pipe cannot be interrupted
		err := b.read(ctx, bufio.NewReaderSize(in, 64<<10))
		defer time.AfterFunc(stdioLinger, cancel).Stop()
		b.pending.Wait()
		done <- err
	}()
	defer b.hangUp(ctx)
	select {
	case <-ctx.Done():
		return nil
	case err := <-done:
		return err
	}
}

func (b *bridge) read(ctx context.Context, in *bufio.Reader) error {
	for {
		line, whole, err := mcp.ReadLine(in, mcp.MaxRequest)
		if !whole || len(line) > mcp.MaxRequest {
			frame, _ := jsonrpc.Scan(line)
			b.write((&mcp.Message{ID: frame.At(frame.ID)}).Refusal(mcp.ErrTooLarge()))
		} else if len(line) > 0 {
			b.dispatch(ctx, line)
		}
		for !whole {
			_, whole, err = mcp.ReadLine(in, 0)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// dispatch keeps the order of the handshake and of notifications, and lets other requests overlap.
func (b *bridge) dispatch(ctx context.Context, line []byte) {
	m, err := mcp.Parse(line)
	switch {
	case err != nil:
		b.forward(m, m.Refuse(err))
	case m.Method == mcp.MethodInitialize:
		b.mu.Lock()
		defer b.mu.Unlock()
		b.handshake = line
		b.initialize(ctx, b.write)
	case m.IsRequest():
		b.start(ctx, m, line)
	default:
		if m.Method != mcp.MethodCancelled || b.inSession() {
			b.egress.serve(ctx, b.request(m.Post(line)), true).Body.Close()
		}
		if cancel, ok := b.calls.Load(jsonrpc.Key(m.Params.Get("requestId").Raw())); ok && m.Method == mcp.MethodCancelled {
			(*cancel.(*context.CancelFunc))()
		}
		if m.Method == "notifications/initialized" {
			go b.listen(ctx)
		}
	}
}

func (b *bridge) start(session context.Context, m *mcp.Message, line []byte) {
	select {
	case b.room <- struct{}{}:
	default:
		b.write(m.Refusal(wire.Refuse(wire.RateLimited, "%d requests are under way; wait for some to finish", maxStdioRequests)))
		return
	}
	ctx, cancel := context.WithCancel(session)
	key := jsonrpc.Key(m.ID)
	b.calls.Store(key, &cancel)
	if m.Method != mcp.MethodListen { // which never ends
		b.pending.Add(1)
	}
	go func() {
		req := b.request(m.Post(line))
		resp := b.egress.serve(ctx, req, true)
		if resp.Status == http.StatusNotFound && b.reopen(session, req.Header.Get(mcp.SessionHeader)) {
			resp.Body.Close()
			resp = b.egress.serve(ctx, b.request(m.Post(line)), true)
		}
		if ctx.Err() != nil {
			resp.Body.Close()
		} else if !b.forward(m, resp) && ctx.Err() == nil {
			b.write(m.Refusal(errInterrupted(io.ErrUnexpectedEOF)))
		}
		b.calls.CompareAndDelete(key, &cancel)
		cancel()
		<-b.room
		if m.Method != mcp.MethodListen {
			b.pending.Done()
		}
	}()
}

// forward writes a response's messages, and reports whether one of them answered m.
func (b *bridge) forward(m *mcp.Message, resp *hop.Response) bool {
	return readAnswer(m, resp, b.write)
}

func readAnswer(m *mcp.Message, resp *hop.Response, emit func([]byte)) (answered bool) {
	defer resp.Body.Close()
	for reader := mcp.NewReader(resp); ; {
		frame, err := reader.Next()
		if err != nil {
			return false
		}
		if !frame.IsResponse {
			emit(frame.Text)
			continue
		}
		// An HTTP error may not name its request, and a pipe has no other way to.
		emit(jsonrpc.AppendLine(nil, frame.Text, jsonrpc.Edit{At: frame.ID, With: m.ID}))
		return true
	}
}

func (b *bridge) write(message []byte) {
	line := append(jsonrpc.AppendLine(nil, message), '\n')
	b.writing.Lock()
	defer b.writing.Unlock()
	_, _ = b.out.Write(line) // a client that has gone has closed the other pipe too
}
