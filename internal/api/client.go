// Package api is the client of the gateway's JSON API.
package api

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"irca/internal/hop"
	"irca/internal/wire"
)

const (
	maxAnswer      = 256 << 20
	defaultTimeout = 30 * time.Second
)

// Address returns the host:port of a gateway's URL.
func Address(gatewayURL string) (string, error) {
	u, err := url.Parse(gatewayURL)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.Trim(u.Path, "/") != "" {
		return "", fmt.Errorf("%q is not a gateway's URL: write https://HOST:PORT", gatewayURL)
	}
	if u.Port() == "" {
		return net.JoinHostPort(u.Hostname(), "443"), nil
	}
	return u.Host, nil
}

// A Gateway answers the node API.
type Gateway interface {
	Post(ctx context.Context, path string, in, out any) error
}

// A Client calls one gateway.
type Client struct {
	address string
	pool    *hop.Client
}

// NewClient returns a client of the gateway at host:port.
func NewClient(address string, config *tls.Config) *Client {
	return &Client{address, hop.NewClient(hop.ClientConfig{Network: "tcp", Address: address, TLS: config, MaxIdle: 30 * time.Second})}
}

// Reconnect makes later calls use new connections, and so the current certificate.
func (c *Client) Reconnect() { c.pool.Reconnect() }

// Close ends all connections.
func (c *Client) Close() { c.pool.Close() }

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
	resp, err := c.pool.Do(ctx, &hop.Request{
		Method: http.MethodPost,
		Path:   path,
		Header: hop.Header{{Name: "Content-Type", Value: contentType}},
		Body:   body,
	})
	if err == nil {
		body, err = hop.ReadAll(resp, maxAnswer)
	}
	if err != nil {
		return fmt.Errorf("gateway at %s: %w", c.address, err)
	}
	if resp.Status == http.StatusOK {
		return json.Unmarshal(body, out)
	}
	var failure wire.Failure
	if json.Unmarshal(body, &failure) != nil || failure.Error == nil {
		return fmt.Errorf("gateway at %s answered %s with HTTP %d", c.address, path, resp.Status)
	}
	return failure.Error
}
