package inspect

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	maxIdleConns = 64
	maxIdleTime  = 30 * time.Second
	maxHeaders   = 64 << 10
)

// A Client keeps connections to the services that it has asked. It is safe for concurrent use.
type Client struct {
	authorization func() (string, error)

	mu         sync.Mutex
	transports map[string]*http.Transport // by the service's URL
}

// NewClient returns a client that sends what authorization returns as each
// request's Authorization header, or no such header if it is nil.
func NewClient(authorization func() (string, error)) *Client {
	return &Client{authorization: authorization, transports: map[string]*http.Transport{}}
}

// route returns the transport that leads to a service, through no proxy, and the URL to give it.
func (c *Client) route(service string) (_ *http.Transport, url string) {
	var dialer net.Dialer
	url, dial := service, dialer.DialContext
	if rest, ok := strings.CutPrefix(service, "unix:"); ok {
		socket, path, _ := strings.Cut(rest, ":/")
		url = "http://localhost/" + path
		dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", socket)
		}
	} else if !strings.HasPrefix(strings.ToLower(service), "https:") {
		dialer.Control = onlyLoopback
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transports[service] == nil {
		c.transports[service] = &http.Transport{DialContext: dial, MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: maxIdleTime, MaxResponseHeaderBytes: maxHeaders}
	}
	return c.transports[service], url
}

// onlyLoopback judges the address that a name has resolved to, before it is connected to.
func onlyLoopback(_, address string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
		return errors.New("plain HTTP goes only to a loopback address: use https")
	}
	return nil
}

// withoutQuotes keeps the errors of the network and of certificates. The rest
// of net/http's quote the answer, which may quote the message.
func withoutQuotes(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed
	}
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failed
	}
	return errors.New("it gave no HTTP answer")
}
