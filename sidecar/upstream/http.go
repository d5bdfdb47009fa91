package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"irca/internal/hop"
)

const (
	defaultPath = "/mcp"
	// socketOrigin has a port because Python servers refuse a Host without one.
	socketOrigin = "http://localhost:80"
)

// HTTPConfig configures a server that is reached over HTTP.
type HTTPConfig struct {
	// URL is http or https, or unix:SOCKET with an optional :/PATH after it. The default path is /mcp.
	URL string
	// Header is sent with every request.
	Header hop.Header
}

type httpServer struct {
	header   hop.Header
	client   *hop.Client
	endpoint atomic.Pointer[endpoint]
}

type endpoint struct {
	url    *url.URL
	target string // its path and query
}

// NewHTTP returns a server that is connected to on demand.
func NewHTTP(c HTTPConfig) (Upstream, error) {
	rawURL := c.URL
	var config hop.ClientConfig
	if socket, ok := strings.CutPrefix(rawURL, "unix:"); ok {
		socket, path, hasPath := strings.Cut(socket, ":/")
		var err error
		if config.Network, config.Address, err = hop.ParseAddress("unix:" + socket); err != nil {
			return nil, err
		}
		if rawURL = socketOrigin; hasPath {
			rawURL += "/" + path
		}
	}
	u, err := parseURL(rawURL)
	if err != nil {
		return nil, err
	}
	if config.Network == "" {
		config.Network, config.Address = "tcp", hostPort(u)
	}
	if u.Scheme == "https" {
		config.TLS = &tls.Config{}
	}
	s := &httpServer{header: c.Header, client: hop.NewClient(config)}
	s.endpoint.Store(&endpoint{u, u.RequestURI()})
	return s, nil
}

// parseURL never quotes the URL, which may hold a secret.
func parseURL(rawURL string) (*url.URL, error) {
	scheme, _, _ := strings.Cut(strings.ToLower(rawURL), "://")
	u, err := url.Parse(rawURL)
	switch {
	case scheme != "http" && scheme != "https":
		return nil, errors.New("upstream URL must start with http://, https:// or unix:, as in http://127.0.0.1:8000/mcp")
	case err != nil || u.Hostname() == "":
		return nil, errors.New("upstream URL is malformed: write it like http://127.0.0.1:8000/mcp")
	case u.User != nil:
		return nil, errors.New("upstream URL has credentials, which would not be sent: remove the part before the @")
	}
	u.Path = cmp.Or(u.Path, defaultPath)
	return u, nil
}

func hostPort(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}

// Do follows one 307 or 308 within the origin, such as from /mcp to /mcp/. Those
// two say that the request did not run, so it still has at most one effect.
func (s *httpServer) Do(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	from := s.endpoint.Load()
	resp, err := s.send(ctx, from, req)
	moved, ok := errors.AsType[*redirect](err)
	if !ok || !moved.isSafeFrom(from.url) {
		return resp, err
	}
	to := &endpoint{moved.to, moved.to.RequestURI()}
	if resp, err = s.send(ctx, to, req); err == nil && resp.Status < http.StatusBadRequest {
		s.endpoint.Store(to)
	}
	return resp, err
}

// send returns a redirect as an error.
func (s *httpServer) send(ctx context.Context, to *endpoint, req *hop.Request) (*hop.Response, error) {
	out := *req
	out.Host, out.Path = to.url.Host, to.target
	if len(s.header) > 0 {
		out.Header = slices.Clone(req.Header)
		for _, f := range s.header {
			out.Header.Delete(f.Name)
		}
		out.Header = append(out.Header, s.header...)
	}
	resp, err := s.client.Do(ctx, &out)
	if err != nil {
		return nil, err
	}
	if resp.Status/100 == 3 && resp.Status != http.StatusNotModified {
		resp.Body.Close()
		location, err := to.url.Parse(resp.Header.Get("Location"))
		if err != nil {
			location = &url.URL{}
		}
		return nil, &redirect{resp.Status, location}
	}
	resp.Header = slices.DeleteFunc(resp.Header, func(f hop.Field) bool { return f.Is("Location") })
	return resp, nil
}

func (s *httpServer) Close() error {
	s.client.Close()
	return nil
}

type redirect struct {
	status int
	to     *url.URL
}

func (r *redirect) isSafeFrom(from *url.URL) bool {
	return (r.status == http.StatusTemporaryRedirect || r.status == http.StatusPermanentRedirect) &&
		r.to.Scheme == from.Scheme && hostPort(r.to) == hostPort(from)
}

func (r *redirect) Error() string {
	shown := url.URL{Scheme: r.to.Scheme, Host: r.to.Host, Path: r.to.Path}
	return fmt.Sprintf("upstream redirects with status %d to %q: set the upstream URL to the server's final address", r.status, &shown)
}
