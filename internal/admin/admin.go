// Package admin serves the probes and profiles of a gateway or a sidecar.
package admin

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"irca/internal/hop"
)

// Start serves /healthz, and /readyz as ready says, until stop is called. With
// no address it serves nothing.
func Start(address string, ready func() error, logger *slog.Logger) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := hop.Listen(address)
	if err != nil {
		return nil, fmt.Errorf("--admin-listen: %w", err)
	}
	server := hop.NewServer(hop.ServerConfig{Logger: logger, Handler: hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
		status, text := http.StatusOK, "ok"
		path, query, _ := strings.Cut(req.Path, "?")
		if name, ok := strings.CutPrefix(path, "/debug/pprof/"); ok {
			return profile(ctx, name, query), nil
		}
		switch path {
		case "/healthz":
		case "/readyz":
			if err := ready(); err != nil {
				status, text = http.StatusServiceUnavailable, err.Error()
			}
		default:
			status, text = http.StatusNotFound, "try /healthz or /readyz"
		}
		return hop.Reply(status, "text/plain; charset=utf-8", []byte(text+"\n")), nil
	})})
	go func() {
		if err := server.Serve(listener); err != nil {
			logger.Error("the admin listener failed", "error", err)
		}
	}()
	logger.Info("serving probes", "address", listener.Addr().String())
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // a probe that is cut short loses nothing
	}, nil
}
