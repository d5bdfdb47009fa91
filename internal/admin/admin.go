// Package admin serves the probes, metrics and profiles of a gateway or a sidecar, and a gateway's pages.
package admin

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"irca/internal/hop"
)

// Config configures Serve.
type Config struct {
	Ready   func() error // what /readyz says
	Metrics hop.Handler  // answers /metrics
	Pages   hop.Handler  // optional: gets every path that is not served here, and does its own checks
	TLS     *tls.Config  // nil for plain HTTP
	Logger  *slog.Logger
}

// Listen listens on the address of --admin-listen.
func Listen(address string) (net.Listener, error) {
	listener, err := hop.Listen(address)
	if err != nil {
		return nil, fmt.Errorf("--admin-listen: %w", err)
	}
	return listener, nil
}

// Serve serves until stop is called, which closes listener.
func Serve(listener net.Listener, config Config) (stop func()) {
	server := hop.NewServer(hop.ServerConfig{Logger: config.Logger, TLS: config.TLS, Handler: hop.HandlerFunc(config.answer)})
	go func() {
		if err := server.Serve(listener); err != nil {
			config.Logger.Error("the admin listener failed", "error", err)
		}
	}()
	config.Logger.Info("serving probes", "address", listener.Addr().String())
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // a probe that is cut short loses nothing
	}
}

func (c Config) answer(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	path, query, _ := strings.Cut(req.Path, "?")
	name, isProfile := strings.CutPrefix(path, "/debug/pprof/")
	switch {
	case req.Method != http.MethodGet && req.Method != http.MethodHead:
		resp := hop.Text(http.StatusMethodNotAllowed, "nothing here can be changed; use GET")
		resp.Header.Set("Allow", "GET, HEAD")
		return resp, nil
	case isProfile && !isLocal(ctx, req):
		return hop.Text(http.StatusForbidden, "profiles are served on loopback only, and through no proxy"), nil
	case isProfile:
		return profile(ctx, name, query), nil
	case path == "/healthz":
		return hop.Text(http.StatusOK, "ok"), nil
	case path == "/readyz":
		if err := c.Ready(); err != nil {
			if !isLocal(ctx, req) { // the cause may name the address behind an ingress
				return hop.Text(http.StatusServiceUnavailable, "not ready; ask on loopback for the cause"), nil
			}
			return hop.Text(http.StatusServiceUnavailable, err.Error()), nil
		}
		return hop.Text(http.StatusOK, "ok"), nil
	case path == "/metrics":
		return c.Metrics.Do(ctx, req)
	case c.Pages != nil:
		return c.Pages.Do(ctx, req)
	}
	return hop.Text(http.StatusNotFound, "try /healthz, /readyz or /metrics"), nil
}

// isLocal reports whether req is from this host. A proxy's clients and a page that rebinds its name also come over loopback.
func isLocal(ctx context.Context, req *hop.Request) bool {
	if peer, ok := hop.ConnOf(ctx).RemoteAddr().(*net.TCPAddr); ok && !peer.IP.IsLoopback() {
		return false
	}
	isForwarded := req.Header.Get("Forwarded")+req.Header.Get("X-Forwarded-For")+req.Header.Get("X-Real-IP") != ""
	return !isForwarded && hop.IsLoopback(&url.URL{Host: req.Host})
}
