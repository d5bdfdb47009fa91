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
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/gateway"
	"irca/gateway/dashboard"
	"irca/internal/localmesh"
	"irca/internal/wire"
	"irca/sidecar"
)

//go:embed policy.yaml
var policyText []byte

const (
	agentNode = "credit-agent"
	bankNode  = "bank"
)

// Config configures Run.
type Config struct {
	Out, Log io.Writer
	Once     bool   // stop when the story ends
	Program  string // how the user started irca
	Search   gateway.SearchConfig
	Now      func() time.Time
}

// A mesh is the demo's running parts.
type mesh struct {
	Config
	dir    string
	logger *slog.Logger
	local  localmesh.Mesh
	stops  []func() error

	bank                     bank
	bankURL, ingress, egress string
	egresses                 sync.Map // addresses by node
	admins                   []string // the sidecars' addresses for /metrics
}

// Run plays the story and then, unless config.Once, keeps the mesh busy until ctx ends.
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
	if err := m.openBranch(ctx); err != nil {
		return err
	}
	if err := m.invite(ctx); err != nil {
		return err
	}
	m.keepBusy(ctx)
	return nil
}

func (m *mesh) path(name string) string { return filepath.Join(m.dir, name) }

func (m *mesh) start(ctx context.Context) error {
	if err := os.WriteFile(m.path("policy.yaml"), policyText, 0o600); err != nil {
		return err
	}
	m.local = localmesh.Mesh{Dir: m.path("gateway"), Now: m.Now, Search: m.Search, Dashboard: !m.Once, MetricsTokenFile: m.path(tokenFile)}
	if err := os.WriteFile(m.path(tokenFile), []byte(wire.NewID()), 0o600); err != nil {
		return err
	}
	stop, err := m.local.StartGateway(ctx, m.path("policy.yaml"), m.logger)
	m.stops = append(m.stops, stop)
	if err != nil {
		return err
	}
	if m.bankURL, err = m.serve(m.bank.server()); err != nil {
		return err
	}
	bank, err := m.startSidecar(ctx, sidecar.Config{Node: bankNode, Upstream: m.bankURL})
	if err != nil {
		return err
	}
	agent, err := m.startSidecar(ctx, sidecar.Config{Node: agentNode, Egress: localmesh.AnyPort})
	m.ingress, m.egress = bank.Ingress, agent.Egress
	return err
}

func (m *mesh) serve(server *mcp.Server) (url string, _ error) {
	listener, err := net.Listen("tcp", localmesh.AnyPort)
	if err != nil {
		return "", err
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	serving := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = serving.Serve(listener) }() // until it is closed
	m.stops = append(m.stops, serving.Close)
	return "http://" + listener.Addr().String() + "/mcp", nil
}

func (m *mesh) startSidecar(ctx context.Context, config sidecar.Config) (sidecar.Addresses, error) {
	config.DataDir, config.Logger, config.Drain = m.path(config.Node), m.logger, time.Second
	config.AdminListen, config.MetricsTokenFile = localmesh.AnyPort, m.path(tokenFile)
	addresses, stop, err := m.local.StartSidecar(ctx, config)
	m.admins = append(m.admins, addresses.Admin)
	m.stops = append(m.stops, stop)
	m.egresses.Store(config.Node, addresses.Egress)
	return addresses, err
}

func (m *mesh) invite(ctx context.Context) error {
	var link wire.Link
	request := wire.LinkRequest{TTLSeconds: int64(dashboard.MaxLinkLifetime / time.Second)}
	if err := gateway.Operate(ctx, m.local.Dir, m.Now, wire.PathLink, request, &link); err != nil {
		return err
	}
	prometheus, err := m.configurePrometheus(link.URL)
	if err != nil {
		return err
	}
	program := m.Program
	if strings.Contains(program, "go-build") {
		program = "go run ./cmd/irca"
	}
	_, err = fmt.Fprintf(m.Out, `
The mesh is still up, and more of the bank has joined it and is at work. Watch it at

  %[5]s

In another terminal, try:

  %[1]s discover "mortgage rates" --egress %[2]s
  %[1]s call bank/search_rates '{"product": "mortgage"}' --egress %[2]s
  %[1]s status --data %[3]s
  %[1]s pending --data %[3]s
  prometheus --config.file %[6]s

Or point any MCP client at http://%[2]s/mcp, or edit %[4]s.
Press Ctrl-C to stop.
`, program, m.egress, m.path("gateway"), m.path("policy.yaml"), link, prometheus)
	return err
}
