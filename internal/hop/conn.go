package hop

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// smallBuffer is all that a connection holds while it waits. Most messages fit in it.
	smallBuffer = 4 << 10
	// lingerTime is how long a refused client may go on sending before it reads the answer.
	lingerTime = 2 * time.Second
)

// A Conn is a client's connection to a Server.
type Conn struct {
	// Peer is for Accept to set, and read-only afterwards.
	Peer any

	server *Server
	raw    net.Conn
	stream net.Conn // raw, or TLS over it
	tls    *tls.ConnectionState
	in     *bufio.Reader
	parser *parser // kept between requests only while it holds bytes of the next
	watch  watch
	last   bool
	limit  bodyLimit // of the request that is being read
	ctx    context.Context
	cancel context.CancelFunc

	// idle is true while no request is under way. Whoever turns it false, the
	// next request or Shutdown, has the connection.
	idle atomic.Bool

	accepting sync.Mutex // held during Accept; guards accepted
	accepted  bool
}

type bodyLimit struct {
	bytes    int
	tooLarge func() *Response
}

// LimitBody lets Screen replace MaxBody and TooLarge for the request that it has.
func (c *Conn) LimitBody(bytes int, tooLarge func() *Response) { c.limit = bodyLimit{bytes, tooLarge} }

// CloseAfterResponse lets a handler make its response the connection's last.
func (c *Conn) CloseAfterResponse() { c.last = true }

type connKey struct{}

// ConnOf returns the connection of the request that ctx belongs to, or nil if
// the request did not come through a Server.
func ConnOf(ctx context.Context) *Conn {
	c, _ := ctx.Value(connKey{}).(*Conn)
	return c
}

// TLS returns the outcome of the handshake, or nil on a plain connection.
func (c *Conn) TLS() *tls.ConnectionState { return c.tls }

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() net.Addr { return c.raw.RemoteAddr() }

func newConn(s *Server, raw net.Conn) *Conn {
	c := &Conn{server: s, raw: raw, stream: Quick(raw)}
	if secure, ok := raw.(*tls.Conn); ok { // the listener has made the handshake
		c.raw, c.tls = secure.NetConn(), new(secure.ConnectionState())
	}
	c.watch.conn = c
	c.ctx, c.cancel = context.WithCancel(context.WithValue(context.Background(), connKey{}, c))
	c.idle.Store(true)
	return c
}

// cut closes the connection without waiting for the client, and cancels its request.
func (c *Conn) cut() {
	c.raw.Close()
	c.cancel()
}

func (c *Conn) serve() {
	log := c.server.config.Logger
	defer func() {
		c.cut()
		if cause := recover(); cause != nil {
			log.Error("handler panicked", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	if err := c.accept(); err != nil {
		log.Debug("connection refused", "from", c.RemoteAddr(), "error", err)
		c.linger()
		return
	}
	c.in = bufio.NewReaderSize(c.stream, c.server.config.IdleBuffer)
	for c.awaitRequest() && c.exchange() {
		c.idle.Store(true)
	}
}

func (c *Conn) accept() error {
	config := &c.server.config
	if config.TLS != nil {
		secure := tls.Server(c.stream, config.TLS)
		_ = c.raw.SetDeadline(time.Now().Add(c.server.timeouts.handshake))
		if err := secure.Handshake(); err != nil {
			return err
		}
		c.stream, c.tls = secure, new(secure.ConnectionState())
	}
	c.accepting.Lock()
	defer c.accepting.Unlock()
	if config.Accept != nil {
		if err := config.Accept(c); err != nil {
			return err
		}
	}
	c.accepted = true
	return nil
}

func (c *Conn) isAccepted() bool {
	c.accepting.Lock()
	defer c.accepting.Unlock()
	return c.accepted
}

// awaitRequest reports whether a request has begun to arrive and may be served.
func (c *Conn) awaitRequest() bool {
	if c.server.isStopping() || c.ctx.Err() != nil {
		return false
	}
	if c.parser == nil {
		c.readWithin(c.server.timeouts.idle)
		if _, err := c.in.Peek(1); err != nil {
			return false
		}
	}
	return c.idle.CompareAndSwap(true, false)
}

// exchange serves one request, and reports whether another may follow.
func (c *Conn) exchange() bool {
	req, style, err := c.readRequest()
	if err != nil {
		c.refuse(err)
		return false
	}
	reusable, err := c.answer(req, style)
	if err == nil && !reusable {
		c.linger()
	}
	return reusable
}

func (c *Conn) answer(req *Request, style style) (reusable bool, err error) {
	ctx := c.ctx
	if !c.server.config.EndsOwnWork {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
	}
	c.watch.start()
	defer c.watch.stop()
	resp, err := c.server.config.Handler.Do(ctx, req)
	if err != nil {
		if ctx.Err() == nil {
			c.server.config.Logger.Warn("request failed", "error", err)
		}
		resp = plain(http.StatusBadGateway)
	}
	style.last = style.last || c.last || c.server.isStopping()
	return c.respond(resp, style)
}

// refuse answers a request that could not be read. The cause is not logged,
// since the parser's errors quote the request.
func (c *Conn) refuse(cause error) {
	resp := plain(http.StatusBadRequest)
	if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](cause); ok {
		resp = plain(http.StatusRequestHeaderFieldsTooLarge)
	} else if screened, ok := errors.AsType[screenedError](cause); ok {
		resp = screened.Response
	} else if errors.Is(cause, fasthttp.ErrBodyTooLarge) {
		resp = c.limit.tooLarge()
	} else if errors.Is(cause, os.ErrDeadlineExceeded) {
		resp = plain(http.StatusRequestTimeout)
	}
	if _, err := c.respond(resp, style{last: true}); err == nil {
		c.linger()
	}
}

// linger lets the client read what was written last. Closing a socket that has
// unread input resets it, which can destroy that.
func (c *Conn) linger() {
	if half, ok := c.stream.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	c.readWithin(lingerTime)
	_, _ = io.Copy(io.Discard, c.raw)
}

// Setting a deadline fails only on a closed connection, which the next read or write reports.
func (c *Conn) readWithin(d time.Duration) { _ = c.raw.SetReadDeadline(time.Now().Add(d)) }

func (c *Conn) write(p []byte) error {
	if len(p) == 0 {
		return nil
	}
	_ = c.raw.SetWriteDeadline(time.Now().Add(c.server.timeouts.write))
	_, err := c.stream.Write(p)
	return err
}
