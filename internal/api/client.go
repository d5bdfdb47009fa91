// Package api is the client of the gateway's JSON API.
package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"irca/internal/hop"
	"irca/internal/telemetry"
	"irca/internal/wire"
)

const (
	maxAnswer      = 256 << 20
	defaultTimeout = 30 * time.Second

	// Behind one address there can be several gateways, so a request that has failed at every
	// address goes on, with new connections. Fewer of its attempts may reach a gateway, since each costs a handshake.
	spareAttempts, spareSent = 24, 6

	// ElsewhereHeader on a refusal says that another gateway may be asked.
	ElsewhereHeader = "Irca-Try-Elsewhere"

	// AfterParameter is the answer from which a batch of audit records goes on.
	AfterParameter = "after"
)

// Address returns the host:port of a gateway's URL. Several URLs with commas
// between them give as many addresses, with commas between them.
func Address(gatewayURLs string) (string, error) {
	var addresses []string
	for each := range strings.SplitSeq(gatewayURLs, ",") {
		u, err := url.Parse(strings.TrimSpace(each))
		if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.Trim(u.Path, "/") != "" {
			return "", fmt.Errorf("%q is not a gateway's URL: write https://HOST:PORT", each)
		}
		addresses = append(addresses, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")))
	}
	return strings.Join(addresses, ","), nil
}

// Repeatable reports whether a request that may have taken effect can be sent again.
// A second DET goes unused, and a call that is counted twice errs on the safe side.
func Repeatable(path string) bool {
	switch path, _, _ = strings.Cut(path, "?"); path {
	case wire.PathChallenge, wire.PathEnrol, wire.PathRegister, wire.PathDeregister, wire.PathDiscover, wire.PathCatalogue,
		wire.PathAuthorize, wire.PathFileCall, wire.PathSpend, wire.PathKeys, wire.PathAudit,
		wire.PathStatus, wire.PathPending, wire.PathWhy, wire.PathRecords, wire.PathFollow, wire.PathLink:
		return true
	}
	return false
}

// A Gateway answers the node API.
type Gateway interface {
	Post(ctx context.Context, path string, in, out any) error
}

// A Client calls a mesh's gateways. It stays with one until that fails.
type Client struct {
	addresses []string
	pools     []*hop.Client
	turn      atomic.Uint64 // which, modulo their number
}

// NewClient returns a client of the gateways at what Address returned.
func NewClient(addresses string, config *tls.Config) *Client {
	c := &Client{addresses: strings.Split(addresses, ",")}
	for _, address := range c.addresses {
		c.pools = append(c.pools, hop.NewClient(hop.ClientConfig{Network: "tcp", Address: address, TLS: config, Wrap: inSmallRecords, MaxIdle: 30 * time.Second}))
	}
	return c
}

// Reconnect makes later calls use new connections, and so the current certificate.
func (c *Client) Reconnect() {
	for _, pool := range c.pools {
		pool.Reconnect()
	}
}

// Close ends all connections.
func (c *Client) Close() {
	for _, pool := range c.pools {
		pool.Close()
	}
}

// Post sends in and decodes the answer into out. The gateway's "no" is a
// *wire.Refusal; any other error means that no answer came.
func (c *Client) Post(ctx context.Context, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return fmt.Errorf("encode request for %s: %w", path, err)
	}
	return c.post(ctx, path, "application/json", body, out)
}

// PostLines is Post of JSON lines, which are sent byte for byte.
func (c *Client) PostLines(ctx context.Context, path string, lines []byte, out any) error {
	return c.post(ctx, path, "application/jsonl", lines, out)
}

func (c *Client) post(ctx context.Context, path, contentType string, body []byte, out any) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	request := hop.Request{Method: http.MethodPost, Path: path, Header: hop.Header{{Name: "Content-Type", Value: contentType}}, Body: body}
	if traceparent := telemetry.Traceparent(ctx); traceparent != "" {
		request.Header.Set("Traceparent", traceparent)
	}
	var failure error
	for n, sent := 1, 0; ; n++ {
		turn := c.turn.Load()
		at := turn % uint64(len(c.pools))
		elsewhere, err := exchange(ctx, c.pools[at], request, out)
		if _, refused := errors.AsType[*wire.Refusal](err); err != nil && !refused {
			err = fmt.Errorf("gateway at %s: %w", c.addresses[at], err)
		}
		if !elsewhere || errors.Is(ctx.Err(), context.Canceled) {
			return err
		}
		c.turn.CompareAndSwap(turn, turn+1)
		if !errors.Is(err, hop.ErrNotSent) {
			c.pools[at].Reconnect() // its other connections may lead to the same gateway
			if sent, failure = sent+1, err; !Repeatable(path) && !wire.IsRefusal(err, wire.GatewayUnavailable) {
				return err
			}
		}
		spare := n - len(c.pools)
		if ctx.Err() != nil || spare >= 0 && (spare == spareAttempts || sent > spareSent || errors.Is(err, context.DeadlineExceeded)) {
			return cmp.Or(failure, err) // so that it never seems unsent if it was sent once
		}
	}
}

// exchange also reports whether another gateway could do better.
func exchange(ctx context.Context, pool *hop.Client, request hop.Request, out any) (elsewhere bool, err error) {
	resp, err := pool.Do(ctx, &request)
	if err != nil {
		return true, err
	}
	elsewhere = resp.Header.Get(ElsewhereHeader) != ""
	body, err := hop.ReadAll(resp, maxAnswer)
	if err != nil {
		return true, err
	}
	if resp.Status == http.StatusOK {
		return false, json.Unmarshal(body, out)
	}
	var failure wire.Failure
	if json.Unmarshal(body, &failure) != nil || failure.Error == nil {
		return false, fmt.Errorf("it answered %s with HTTP %d", request.Path, resp.Status)
	}
	return elsewhere, failure.Error
}
