// Package extproc runs the ingress for an Envoy that does the proxying.
//
// Envoy streams each request here, where it is held whole and answered as the ingress
// answers any other. When the ingress turns to its server, Through hands the request back
// to Envoy and reads the server's response from the same stream. On a Unix socket the
// package also gives Envoy its certificates, and its configuration from the gateway.
package extproc

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	sds "github.com/envoyproxy/go-control-plane/envoy/service/secret/v3"
	"google.golang.org/grpc"

	"irca/identity"
	"irca/internal/hop"
	"irca/xds"
	"irca/xds/envoy"
)

// unwindTime is how long Shutdown waits for handlers that it has cancelled.
const unwindTime = time.Second

// streamWorkers is how many goroutines wait for requests, and so have their stacks grown. More start as needed.
const streamWorkers = 64

// Config is what a Server works with.
type Config struct {
	// Answer is the ingress, whose server is reached by Through.
	Answer   func(context.Context, *identity.Peer, *hop.Request) *hop.Response
	Identity *identity.Source
	Logger   *slog.Logger

	Gateway    string // as in xds.Client
	GatewayTLS *tls.Config
	Site       envoy.Site

	// Changed is called when an Envoy comes or goes.
	Changed func()
}

// A Server is all that an Envoy asks of its sidecar.
type Server struct {
	discovery.UnimplementedAggregatedDiscoveryServiceServer
	sds.UnimplementedSecretDiscoveryServiceServer
	Config

	grpc     *grpc.Server
	stopping context.Context // ends when Shutdown begins
	stop     context.CancelFunc
	renewal  atomic.Pointer[chan struct{}] // closed when the SVID is replaced
	relays   atomic.Uint32                 // so far, by which gateways take turns
	peers    peers
}

// New returns a server that is not listening yet.
func New(config Config) *Server {
	s := &Server{Config: config, grpc: grpc.NewServer(grpc.NumStreamWorkers(streamWorkers),
		grpc.MaxRecvMsgSize(xds.MaxMessage), grpc.StaticStreamWindowSize(xds.Window), grpc.StaticConnWindowSize(xds.Window))}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.renewal.Store(new(make(chan struct{})))
	return s
}

// Serve accepts on one listener until Shutdown. It believes whoever connects.
func (s *Server) Serve(l net.Listener) error {
	extproc.RegisterExternalProcessorServer(s.grpc, s)
	if l.Addr().Network() == "unix" { // any local user can reach a port
		sds.RegisterSecretDiscoveryServiceServer(s.grpc, s)
		discovery.RegisterAggregatedDiscoveryServiceServer(s.grpc, s)
	}
	failed := make(chan error, 1)
	go func() { failed <- s.grpc.Serve(l) }() // which would wait for every handler
	select {
	case err := <-failed:
		return err
	case <-s.stopping.Done():
		return nil
	}
}

// Shutdown stops accepting and waits for the requests under way. If ctx ends first, it cuts them and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop()
	done := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	}
	go s.grpc.Stop()
	select {
	case <-done:
	case <-time.After(unwindTime):
	}
	return ctx.Err()
}

// untilStopping is for the streams that would never end by themselves.
func (s *Server) untilStopping(stream context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(stream)
	release := context.AfterFunc(s.stopping, func() { cancel(nil) })
	return ctx, func(cause error) {
		release()
		cancel(cause)
	}
}
