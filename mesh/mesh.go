// Package mesh makes a Go program a node of an irca mesh, with no sidecar.
//
// A [Node] finds and calls what the policy lets it see, and can guard an
// [http.Handler] that serves MCP or A2A. It runs the sidecar's own code in this
// process, so the checks, the ledger and the audit log are the same. The
// handler has no port or socket file: only calls that passed the checks reach it.
package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"irca/sidecar"
	"irca/sidecar/guard"
	"irca/sidecar/ingress"
)

// Config names a node and its mesh. Each field is the flag of irca sidecar that has its name.
type Config struct {
	Node      string
	Gateway   string // its URL
	DataDir   string // holds this instance's key, ledger and audit log
	JoinToken string // for the first start
	Channels  []string

	// These are for a node with a handler, which needs Listen.
	Listen         string // the address for mTLS from other nodes
	Advertise      string
	Agent          bool   // the handler serves A2A, with its card, and not MCP
	Path           string // of an MCP handler's endpoint; /mcp if empty
	MaxDelegations int    // calls that one node may have in flight here; if zero, 64 at an agent

	Logger *slog.Logger // slog.Default if nil
}

// A Node is one instance of a node. It is safe for concurrent use.
type Node struct {
	config    Config
	egress    *pairs
	transport *http.Transport

	running context.Context
	stop    context.CancelFunc
	unused  chan struct{} // holds one token, which Start or Close takes
	done    chan struct{} // closed once err is set
	err     error
}

// New returns a node that has not joined yet, so that its handler can be built around it.
func New(config Config) *Node {
	n := &Node{config: config, egress: newPairs(), unused: make(chan struct{}, 1), done: make(chan struct{})}
	n.unused <- struct{}{}
	n.transport = &http.Transport{DialContext: n.egress.dial, MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second}
	n.running, n.stop = context.WithCancel(context.Background())
	return n
}

// Start joins the mesh, and returns once the node can call and be called. ctx bounds
// only that wait. The handler is nil for a node that only calls.
func (n *Node) Start(ctx context.Context, handler http.Handler) error {
	select {
	case <-n.unused:
	default:
		return errors.New("mesh: a node can be started once")
	}
	ready := make(chan struct{})
	go func() {
		defer close(n.done)
		defer n.egress.Close()
		if err := n.run(handler, func(sidecar.Addresses) { close(ready) }); err != nil {
			n.err = fmt.Errorf("mesh: %w", err)
		}
	}()
	select {
	case <-ready:
		return nil
	case <-n.done:
		return cmp.Or(n.err, errClosed)
	case <-ctx.Done():
		return errors.Join(fmt.Errorf("mesh: waiting for the gateway and the handler: %w", ctx.Err()), n.Close())
	}
}

func (n *Node) run(handler http.Handler, ready func(sidecar.Addresses)) error {
	c := n.config
	config := sidecar.Config{
		Node: c.Node, Gateway: c.Gateway, DataDir: c.DataDir, JoinToken: c.JoinToken, Channels: c.Channels,
		Listen: c.Listen, Advertise: c.Advertise, MaxDelegations: c.MaxDelegations, EgressListener: n.egress,
		Refresh: ingress.DefaultRefresh, MaxInFlight: guard.DefaultMaxInFlight, Drain: sidecar.DefaultDrain,
		Now: time.Now, Logger: cmp.Or(c.Logger, slog.Default()).With("node", c.Node), Ready: ready,
	}
	if (handler == nil) != (c.Listen == "") {
		return errors.New("give both a handler and Config.Listen, or neither")
	}
	if handler != nil {
		upstream := newPairs()
		server := &http.Server{Handler: withCaller(handler), ErrorLog: slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn)}
		go func() { _ = server.Serve(upstream) }() // until it is closed
		defer server.Close()
		config.Dial, config.Upstream = upstream.dial, "unix:in-process:"+cmp.Or(c.Path, "/mcp")
		if c.Agent {
			config.Protocol, config.Upstream = sidecar.ProtocolA2A, "unix:in-process:/"
		}
	}
	return sidecar.Run(n.running, config)
}

// Done is closed when the node has stopped, by Close or by a failure that Close then returns.
func (n *Node) Done() <-chan struct{} { return n.done }

// Close leaves the mesh, once the calls under way have finished or had 25 seconds to.
func (n *Node) Close() error {
	n.stop()
	select {
	case <-n.unused:
		n.egress.Close()
		close(n.done)
	case <-n.done:
	}
	n.transport.CloseIdleConnections()
	return n.err
}
