package hop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// lastChunkWait is how long a closed body waits for its last chunk, which some
// servers send a moment after the final event, so that the connection survives.
const lastChunkWait = 100 * time.Millisecond

var errBodyClosed = errors.New("read from a closed response body")

// A trip is one exchange on a client's connection, and the body of its response.
type trip struct {
	client  *Client
	conn    *clientConn
	ctx     context.Context
	written <-chan error // the outcome of writing a large request body, or nil

	claiming sync.Mutex // guards claimed and untie
	claimed  bool
	untie    func() bool // nil until the trip is slow

	mu       sync.Mutex // held during a read; guards the rest
	body     io.Reader
	length   int // or chunked, or untilEOF
	reusable bool
	err      error // once set, conn belongs to the pool or is closed
}

// slow lets the end of ctx close the connection.
func (t *trip) slow() {
	t.claiming.Lock()
	defer t.claiming.Unlock()
	if !t.claimed {
		t.untie = context.AfterFunc(t.ctx, t.conn.close)
	}
}

// claim stops ctx from closing conn. It returns true at most once, and only
// to a caller that then has conn to itself.
func (t *trip) claim() bool {
	t.claiming.Lock()
	defer t.claiming.Unlock()
	if t.claimed {
		return false
	}
	t.claimed = true
	t.client.waiting.remove(t)
	return t.untie == nil || t.untie()
}

func (t *trip) Read(p []byte) (n int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err != nil {
		return 0, t.err
	}
	// A chunked body that has arrived whole is returned whole, with its EOF.
	for more := len(p) > 0; more; more = err == nil && n < len(p) && t.hasLastChunk() {
		var m int
		m, err = t.body.Read(p[n:])
		n += m
	}
	switch {
	case err == io.EOF: //nolint:errorlint // only a bare EOF is a clean end
		t.finish(err)
	case errors.Is(err, io.EOF):
		err = t.fail(io.ErrUnexpectedEOF)
	case err != nil:
		err = t.fail(err)
	}
	return n, err
}

func (t *trip) hasLastChunk() bool {
	buffered, _ := t.conn.in.Peek(t.conn.in.Buffered())
	return t.length == chunked && bytes.HasSuffix(buffered, []byte(lastChunk))
}

// Close never waits for the server, and interrupts a Read.
func (t *trip) Close() error {
	if !t.mu.TryLock() {
		if t.claim() {
			t.conn.close()
		}
		t.mu.Lock()
	}
	defer t.mu.Unlock()
	switch {
	case t.err != nil:
	case t.length != chunked:
		t.reusable = false
		t.finish(errBodyClosed)
	case t.release(errBodyClosed):
		go t.awaitLastChunk()
	}
	return nil
}

func (t *trip) awaitLastChunk() {
	_ = t.conn.raw.SetReadDeadline(time.Now().Add(lastChunkWait))
	n, err := t.body.Read(make([]byte, 1))
	if n > 0 || err != io.EOF || t.conn.raw.SetReadDeadline(time.Time{}) != nil {
		t.conn.close()
		return
	}
	t.recycle()
}

// fail ends the trip and returns err, with ctx's error if that was the cause.
func (t *trip) fail(err error) error {
	if cause := t.ctx.Err(); cause != nil {
		err = fmt.Errorf("%w: %w", cause, err)
	}
	t.reusable = false
	t.finish(err)
	return err
}

func (t *trip) finish(err error) {
	if t.release(err) {
		t.recycle()
	}
}

// release ends the use of ctx and of the request. It closes the connection
// unless that can carry another request, and reports whether it can.
func (t *trip) release(err error) bool {
	t.err = err
	keep := t.claim() && t.reusable
	if t.written != nil {
		// A deadline ends a write that the server stopped reading, and leaves a finished one alone.
		_ = t.conn.raw.SetWriteDeadline(time.Now())
		keep = <-t.written == nil && t.conn.raw.SetWriteDeadline(time.Time{}) == nil && keep
	}
	if !keep {
		t.conn.close()
	}
	return keep
}

func (t *trip) recycle() {
	t.conn.response.ResetBody()
	t.client.putIdle(t.conn)
}
