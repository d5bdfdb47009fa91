package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"irca/internal/hop"
	"irca/internal/textfile"
)

const (
	// socketOrigin has a port because Python servers refuse a Host without one.
	socketOrigin = "http://localhost:80"
)

// HTTPConfig configures a server that is reached over HTTP.
type HTTPConfig struct {
	// URL is http or https, or unix:SOCKET with an optional :/PATH after it.
	// The default path is /mcp, or /sse with SSE.
	URL string
	// Dial, if set, connects in place of the address in URL.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Header and HeaderFiles are sent with every request.
	Header      hop.Header
	HeaderFiles []HeaderFile
	// CAFile holds the PEM certificates to trust in place of the system's.
	CAFile string
	// SSE states that the server speaks the old HTTP+SSE transport, which is otherwise found out.
	SSE        bool
	PoolConfig // for that transport
	// Agent states that the server speaks A2A, and not MCP.
	Agent bool
	// Through, if set, wraps the connection to the server.
	Through func(hop.Handler) hop.Handler
}

// An httpServer sends requests to one origin.
type httpServer struct {
	client      *hop.Client
	transport   hop.Handler // client, or what wraps it
	credentials credentials
	hasSecrets  bool
	endpoint    atomic.Pointer[endpoint]
}

type endpoint struct {
	url    *url.URL
	target string // its path and query
}

func newEndpoint(u *url.URL) *endpoint { return &endpoint{u, u.RequestURI()} }

// NewHTTP returns a server that is connected to on demand.
func NewHTTP(config HTTPConfig) (Upstream, error) {
	if config.Agent {
		return newAgent(config)
	}
	path := "/mcp"
	if config.SSE {
		path = "/sse"
	}
	s, err := newHTTPServer(config, path)
	if err != nil {
		return nil, err
	}
	return newEitherTransport(s, config), nil
}

func newHTTPServer(config HTTPConfig, defaultPath string) (*httpServer, error) {
	u, dial, err := config.target()
	if err != nil {
		return nil, err
	}
	if dial.TLS, err = config.tls(u); err != nil {
		return nil, err
	}
	credentials, err := newCredentials(config)
	if err != nil {
		return nil, err
	}
	s := &httpServer{client: hop.NewClient(dial), credentials: credentials, hasSecrets: credentials.exist() || u.RawQuery != ""}
	u.Path = cmp.Or(u.Path, defaultPath)
	if s.transport = s.client; config.Through != nil {
		s.transport = config.Through(s.client)
	}
	s.endpoint.Store(newEndpoint(u))
	return s, nil
}

func (c HTTPConfig) target() (u *url.URL, dial hop.ClientConfig, err error) {
	rawURL := c.URL
	dial.Dial = c.Dial
	if socket, ok := strings.CutPrefix(rawURL, "unix:"); ok {
		socket, path, hasPath := strings.Cut(socket, ":/")
		if dial.Network, dial.Address, err = hop.ParseAddress("unix:" + socket); err != nil {
			return nil, dial, err
		}
		if rawURL = socketOrigin; hasPath {
			rawURL += "/" + path
		}
	}
	if u, err = parseURL(rawURL); err != nil {
		return nil, dial, err
	}
	if dial.Network == "" {
		dial.Network, dial.Address = "tcp", hostPort(u)
	}
	return u, dial, nil
}

func (c HTTPConfig) tls(u *url.URL) (*tls.Config, error) {
	switch {
	case u.Scheme != "https" && c.CAFile != "":
		return nil, errors.New("--upstream-ca needs an upstream URL that starts with https://")
	case u.Scheme != "https":
		return nil, nil
	}
	roots, err := textfile.Roots(c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--upstream-ca: %w", err)
	}
	return &tls.Config{RootCAs: roots}, nil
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
		return nil, errors.New("upstream URL has credentials, which would not be sent: remove the part before the @, and use --header-file")
	}
	return u, nil
}

func hostPort(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}

func (s *httpServer) Do(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	return admitted(s.follow(ctx, &s.endpoint, req))
}

// admitted turns an answer by which a server refuses the sidecar into an error, which says that nothing ran.
func admitted(resp *hop.Response, err error) (*hop.Response, error) {
	if err != nil {
		return nil, err
	}
	if err := turnedAway(resp.Status); err != nil {
		resp.Body.Close()
		return nil, notSent(err)
	}
	return resp, nil
}

// follow follows one 307 or 308 within the origin, such as from /mcp to /mcp/, and
// remembers it. Those two say that the request did not run, so it still has at most one effect.
func (s *httpServer) follow(ctx context.Context, at *atomic.Pointer[endpoint], req *hop.Request) (*hop.Response, error) {
	from := at.Load()
	resp, err := s.send(ctx, from, req)
	moved, ok := errors.AsType[*redirect](err)
	if !ok || !moved.isSafeFrom(from.url) {
		return resp, err
	}
	to := newEndpoint(moved.to)
	if resp, err = s.send(ctx, to, req); err == nil && resp.Status < http.StatusBadRequest {
		at.Store(to)
	}
	return resp, err
}

// send returns a redirect as an error.
func (s *httpServer) send(ctx context.Context, to *endpoint, req *hop.Request) (*hop.Response, error) {
	out := *req
	out.Host, out.Path = to.url.Host, to.target
	if err := s.credentials.addTo(&out); err != nil {
		return nil, notSent(err)
	}
	resp, err := s.transport.Do(ctx, &out)
	if err != nil {
		if errors.As(err, new(x509.UnknownAuthorityError)) {
			err = fmt.Errorf("%w: pass the server's CA with --upstream-ca", err)
		}
		return nil, err
	}
	if err := vet(resp, to.url); err != nil {
		resp.Body.Close()
		return nil, err
	}
	if resp.Status >= http.StatusBadRequest && s.hasSecrets {
		return withoutErrorPage(resp), nil
	}
	return resp, nil
}

// vet makes a response from u fit to pass on, or says why it is not.
func vet(resp *hop.Response, u *url.URL) error {
	if resp.Status/100 == 3 && resp.Status != http.StatusNotModified {
		location, err := u.Parse(resp.Header.Get("Location"))
		if err != nil {
			location = &url.URL{}
		}
		return &redirect{resp.Status, location}
	}
	resp.Header.Delete("Location")
	return decode(resp)
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && hostPort(a) == hostPort(b) }

type redirect struct {
	status int
	to     *url.URL
}

func (r *redirect) isSafeFrom(from *url.URL) bool {
	return (r.status == http.StatusTemporaryRedirect || r.status == http.StatusPermanentRedirect) && sameOrigin(r.to, from)
}

func (r *redirect) Error() string {
	shown := url.URL{Scheme: r.to.Scheme, Host: r.to.Host, Path: r.to.Path}
	return fmt.Sprintf("upstream redirects with status %d to %q: set the upstream URL to the server's final address", r.status, &shown)
}
