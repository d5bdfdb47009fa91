package hop

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	defaultMaxBody = 4 << 20 // what the MCP SDKs accept

	maxUnscreened = 64 << 10

	acceptRetry = 50 * time.Millisecond
	// unwindTime is how long Shutdown waits for handlers that it has cancelled.
	unwindTime = time.Second
)

// timeouts bound each wait on a client. None bounds the length of a response.
type timeouts struct {
	handshake time.Duration
	idle      time.Duration // between requests
	head      time.Duration // from a request's first byte to the end of its header
	body      time.Duration // from there to the end of its body
	write     time.Duration // for the client to take one piece of a response
}

// ServerConfig configures a Server. Only Handler is required.
type ServerConfig struct {
	// Handler's context ends when the client leaves or the response is over.
	// An error from it is logged and answered with 502.
	Handler Handler
	// EndsOwnWork says that Handler needs no context that ends with each response,
	// because closing the body ends all that it started. It gets the connection's, which costs less.
	EndsOwnWork bool
	// TLS is nil for plain HTTP, and for a listener that makes the handshakes itself.
	TLS *tls.Config
	// MaxBody bounds a request's body. The default is 4 MiB.
	MaxBody int
	// IdleBuffer is all that a connection holds between requests. Most should fit in it. The default is 4 KiB.
	IdleBuffer int
	// BodyTimeout bounds the wait for a request's body. The default is a minute.
	BodyTimeout time.Duration
	// TooLarge answers a body past MaxBody. The default is status 413.
	TooLarge func() *Response
	// Screen, if set, sees a request whose body is large or of unknown size before
	// any room is made for that. A response from it ends the connection.
	Screen func(ctx context.Context, head *Request) *Response
	// Accept runs once per connection, after the handshake. An error closes the connection.
	Accept func(c *Conn) error
	Logger *slog.Logger
}

// A Server serves a Handler over HTTP/1.1.
//
// It parses with fasthttp but runs its own loop, because fasthttp's neither
// flushes a body of known length as it arrives nor notices a client that left.
type Server struct {
	config   ServerConfig
	timeouts timeouts
	stopping context.Context // ends when Shutdown begins
	stop     context.CancelFunc
	serving  sync.WaitGroup // counts conns
	waiting  waitlist

	mu        sync.Mutex // guards listeners and conns, and orders additions to them before stop
	listeners []net.Listener
	conns     map[*Conn]struct{}
}

// NewServer returns a server that is not listening yet.
func NewServer(config ServerConfig) *Server {
	config.MaxBody = cmp.Or(max(config.MaxBody, 0), defaultMaxBody)
	config.IdleBuffer = cmp.Or(config.IdleBuffer, smallBuffer)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.TooLarge == nil {
		config.TooLarge = func() *Response { return plain(http.StatusRequestEntityTooLarge) }
	}
	s := &Server{config: config, conns: map[*Conn]struct{}{}, timeouts: timeouts{
		handshake: 10 * time.Second,
		idle:      2 * time.Minute,
		head:      10 * time.Second,
		body:      cmp.Or(config.BodyTimeout, time.Minute),
		write:     time.Minute,
	}}
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s
}

// Serve accepts connections until Shutdown, and then returns nil. It closes l.
func (s *Server) Serve(l net.Listener) error {
	defer l.Close()
	if !s.unlessStopping(func() { s.listeners = append(s.listeners, l) }) {
		return nil
	}
	for {
		raw, err := l.Accept()
		switch {
		case err == nil:
			s.start(raw)
		case s.isStopping():
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as running out of file descriptors, which passes
			s.config.Logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptRetry)
		}
	}
}

func (s *Server) start(raw net.Conn) {
	c := newConn(s, raw)
	started := s.unlessStopping(func() {
		s.conns[c] = struct{}{}
		s.serving.Go(func() {
			c.serve()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.conns, c)
		})
	})
	if !started {
		c.cut()
	}
}

// Shutdown stops accepting, closes idle connections and waits for the exchanges
// under way. If ctx ends first, it cuts them and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.unlessStopping(func() {
		s.stop()
		for _, l := range s.listeners {
			l.Close()
		}
	})
	for _, c := range s.open() {
		if c.idle.CompareAndSwap(true, false) {
			c.cut()
		}
	}
	done := make(chan struct{})
	go func() {
		s.serving.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	}
	for _, c := range s.open() {
		c.cut()
	}
	select {
	case <-done:
	case <-time.After(unwindTime):
	}
	return ctx.Err()
}

// CloseIf cuts the accepted connections that match, and cancels their requests.
// It waits for any call of Accept under way, so a connection is either seen
// here or accepted after CloseIf began.
func (s *Server) CloseIf(match func(*Conn) bool) {
	for _, c := range s.open() {
		if c.isAccepted() && match(c) {
			c.cut()
		}
	}
}

func (s *Server) open() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

func (s *Server) isStopping() bool { return s.stopping.Err() != nil }

// unlessStopping runs f with mu held, and reports whether it did.
func (s *Server) unlessStopping(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isStopping() {
		return false
	}
	f()
	return true
}

func plain(status int) *Response {
	return Text(status, http.StatusText(status))
}
