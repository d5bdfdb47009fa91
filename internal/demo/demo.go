// Package demo starts a whole mesh in one process and plays a bank's story on it.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"irca/gateway"
	"irca/internal/wire"
	"irca/sidecar"
	"irca/sidecar/guard"
	"irca/sidecar/ingress"
)

//go:embed policy.yaml
var policyText []byte

const (
	anyPort   = "127.0.0.1:0"
	agentNode = "credit-agent"
	bankNode  = "bank"
)

// Config configures Run.
type Config struct {
	Out, Log io.Writer
	Once     bool   // stop when the story ends
	Program  string // how the user started irca
	Now      func() time.Time
}

// A mesh is the demo's running parts.
type mesh struct {
	Config
	dir    string
	logger *slog.Logger
	stops  []func() error

	bank                                 bank
	gatewayURL, bankURL, ingress, egress string
}

// Run plays the story and then, unless config.Once, keeps the mesh up until ctx ends.
func Run(ctx context.Context, config Config) (err error) {
	dir, err := os.MkdirTemp("", "irca-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	m := &mesh{Config: config, dir: dir, logger: slog.New(slog.NewTextHandler(config.Log, &slog.HandlerOptions{Level: slog.LevelWarn}))}
	defer func() {
		for _, stop := range slices.Backward(m.stops) {
			err = errors.Join(err, stop())
		}
	}()
	if err := m.start(ctx); err != nil {
		return err
	}
	if err := m.tell(ctx); err != nil || config.Once {
		return err
	}
	m.invite()
	<-ctx.Done()
	return nil
}

func (m *mesh) path(name string) string { return filepath.Join(m.dir, name) }

func (m *mesh) start(ctx context.Context) (err error) {
	if err := os.WriteFile(m.path("policy.yaml"), policyText, 0o600); err != nil {
		return err
	}
	m.gatewayURL, err = launch(ctx, m, func(ctx context.Context, ready func(string)) error {
		return gateway.Run(ctx, gateway.Config{
			DataDir: m.path("gateway"), PolicyFile: m.path("policy.yaml"), Listen: anyPort,
			SVIDLifetime: gateway.DefaultSVIDLifetime, Now: m.Now, Logger: m.logger, Ready: ready,
		})
	})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", anyPort)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: m.bank.handler(), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // until it is closed
	m.stops, m.bankURL = append(m.stops, server.Close), "http://"+listener.Addr().String()+"/mcp"

	bank, err := m.startSidecar(ctx, sidecar.Config{Node: bankNode, Listen: anyPort, Upstream: m.bankURL, Refresh: ingress.DefaultRefresh, MaxInFlight: guard.DefaultMaxInFlight})
	if err != nil {
		return err
	}
	agent, err := m.startSidecar(ctx, sidecar.Config{Node: agentNode, Egress: anyPort})
	m.ingress, m.egress = bank.Ingress, agent.Egress
	return err
}

func (m *mesh) startSidecar(ctx context.Context, config sidecar.Config) (sidecar.Addresses, error) {
	var token wire.JoinToken
	if err := gateway.Operate(ctx, m.path("gateway"), m.Now, wire.PathJoinToken, wire.JoinTokenRequest{Node: config.Node, TTLSeconds: 60}, &token); err != nil {
		return sidecar.Addresses{}, err
	}
	config.Gateway, config.DataDir, config.JoinToken = m.gatewayURL, m.path(config.Node), token.Token
	config.Now, config.Logger, config.Drain = m.Now, m.logger, 100*time.Millisecond
	return launch(ctx, m, func(ctx context.Context, ready func(sidecar.Addresses)) error {
		config.Ready = ready
		return sidecar.Run(ctx, config)
	})
}

// launch runs one part until the mesh stops, and returns what it reports once it is ready.
func launch[T any](ctx context.Context, m *mesh, run func(context.Context, func(T)) error) (reported T, err error) {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	ready, done := make(chan T, 1), make(chan error, 1)
	go func() {
		defer close(done)
		done <- run(running, func(v T) { ready <- v })
	}()
	m.stops = append(m.stops, func() error { stop(); return <-done })
	select {
	case reported = <-ready:
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return reported, err
}

func (m *mesh) invite() {
	program := m.Program
	if strings.Contains(program, "go-build") {
		program = "go run ./cmd/irca"
	}
	fmt.Fprintf(m.Out, `
The mesh is still up. In another terminal, try:

  %[1]s discover "mortgage rates" --egress %[2]s
  %[1]s call bank/search_rates '{"product": "mortgage"}' --egress %[2]s
  %[1]s status --data %[3]s

Or point any MCP client at http://%[2]s/mcp, or edit %[4]s.
Press Ctrl-C to stop.
`, program, m.egress, m.path("gateway"), m.path("policy.yaml"))
}
