package hop

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	defaultMaxIdle     = 1500 * time.Millisecond
	defaultDialTimeout = 3 * time.Second
)

var errClientClosed = errors.New("client is closed")

// ClientConfig configures a Client. Network and Address are required.
type ClientConfig struct {
	Network string // "tcp" or "unix"
	Address string
	// Dial, if set, is used in place of the address. It must return a socket.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// TLS is nil for plain HTTP. An empty ServerName means the host in Address.
	TLS *tls.Config
	// Wrap, if set, is given each connection after its handshake, and returns what requests are sent on.
	Wrap func(net.Conn) net.Conn
	// MaxIdle is how long an unused connection is kept. The default of 1.5 s is
	// below common servers' keep-alive, since a request that meets a closing
	// connection is not sent again.
	MaxIdle time.Duration
	// DialTimeout includes the handshake. The default is 3 s.
	DialTimeout time.Duration
}

// A Client is a Handler that sends each request, once, to one server.
// It follows no redirects.
type Client struct {
	config ClientConfig
	host   string          // for a request that names none
	life   context.Context // ends on Close, and every connection with it
	end    context.CancelFunc

	generation atomic.Uint64 // connections of an earlier one are not reused
	open       atomic.Int64
	waiting    waitlist

	mu     sync.Mutex    // guards the rest
	idle   []*clientConn // longest idle first
	reaper *time.Timer   // pending whenever idle is not empty
}

// NewClient returns a client, which connects when it is first used.
func NewClient(config ClientConfig) *Client {
	config.MaxIdle = cmp.Or(config.MaxIdle, defaultMaxIdle)
	config.DialTimeout = cmp.Or(config.DialTimeout, defaultDialTimeout)
	if config.Dial == nil {
		config.Dial = new(net.Dialer).DialContext
	}
	host, name := "localhost", "localhost"
	if config.Network != "unix" {
		host = config.Address
		name, _, _ = net.SplitHostPort(host) // a bad address fails when dialled
	}
	if config.TLS != nil && config.TLS.ServerName == "" {
		config.TLS = config.TLS.Clone()
		config.TLS.ServerName = name
	}
	c := &Client{config: config, host: host}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// Close closes every connection, idle or not. Later calls fail with ErrNotSent.
func (c *Client) Close() {
	c.end()
	c.Reconnect()
}

// Reconnect makes later requests use new connections, and so the current
// certificates. Those under way finish on theirs.
func (c *Client) Reconnect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.generation.Add(1)
	c.closeOldest(len(c.idle))
}

// Connected reports whether the client has a connection, idle or not.
func (c *Client) Connected() bool { return c.open.Load() > 0 }

// A clientConn carries one exchange at a time.
type clientConn struct {
	raw        net.Conn
	stream     net.Conn // raw, or TLS over it
	socket     syscall.RawConn
	close      func()
	generation uint64
	in         *bufio.Reader
	out        []byte
	response   fasthttp.Response
	fields     collector
	idleSince  time.Time
}

// isQuiet reports whether the server has neither closed nor written to an idle connection.
func (cc *clientConn) isQuiet() bool {
	var silent bool
	err := cc.socket.Control(func(fd uintptr) { silent = isSilent(fd) })
	return err == nil && silent && cc.in.Buffered() == 0
}

func (c *Client) connect(ctx context.Context) (*clientConn, error) {
	if c.life.Err() != nil {
		return nil, errClientClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for cc := c.takeIdle(); cc != nil; cc = c.takeIdle() {
		if time.Since(cc.idleSince) < c.config.MaxIdle && cc.isQuiet() {
			return cc, nil
		}
		cc.close()
	}
	return c.dial(ctx)
}

func (c *Client) dial(ctx context.Context) (*clientConn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.DialTimeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	raw, err := c.config.Dial(ctx, c.config.Network, c.config.Address)
	if err != nil {
		return nil, err
	}
	cc := &clientConn{raw: raw, stream: Quick(raw), generation: c.generation.Load()}
	detach := context.AfterFunc(c.life, func() { raw.Close() })
	c.open.Add(1)
	cc.close = sync.OnceFunc(func() {
		detach()
		raw.Close()
		c.open.Add(-1)
	})
	cc.socket, err = raw.(syscall.Conn).SyscallConn()
	if err == nil && c.config.TLS != nil {
		secure := tls.Client(cc.stream, c.config.TLS)
		cc.stream, err = secure, secure.HandshakeContext(ctx)
	}
	if err != nil {
		cc.close()
		return nil, fmt.Errorf("handshake with %s: %w", c.config.Address, err)
	}
	if c.config.Wrap != nil {
		cc.stream = c.config.Wrap(cc.stream)
	}
	cc.in = bufio.NewReaderSize(cc.stream, smallBuffer)
	return cc, nil
}

// takeIdle takes the newest connection, so that the spare ones age and go.
func (c *Client) takeIdle() *clientConn {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.idle) - 1
	if last < 0 {
		return nil
	}
	cc := c.idle[last]
	c.idle = slices.Delete(c.idle, last, last+1)
	return cc
}

func (c *Client) putIdle(cc *clientConn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cc.generation != c.generation.Load() {
		cc.close()
		return
	}
	cc.idleSince = time.Now()
	c.idle = append(c.idle, cc)
	if c.reaper == nil {
		c.reaper = time.AfterFunc(c.config.MaxIdle, c.reap)
	}
}

func (c *Client) reap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	expired := 0
	for expired < len(c.idle) && time.Since(c.idle[expired].idleSince) >= c.config.MaxIdle {
		expired++
	}
	if c.closeOldest(expired); len(c.idle) == 0 {
		c.reaper = nil
		return
	}
	c.reaper.Reset(c.config.MaxIdle - time.Since(c.idle[0].idleSince))
}

func (c *Client) closeOldest(n int) {
	for _, cc := range c.idle[:n] {
		cc.close()
	}
	c.idle = slices.Delete(c.idle, 0, n)
}
