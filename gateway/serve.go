package gateway

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"irca/identity"
	"irca/xds"
)

const (
	idleTimeout = 2 * time.Minute

	// xdsWriteBuffer is small because a change has every stream take one at the same moment.
	xdsWriteBuffer = 2 << 10
)

func (g *gateway) serve(ctx context.Context, listener net.Listener) error {
	stopProbes, err := g.serveAdmin(ctx)
	if err != nil {
		return err
	}
	defer stopProbes()

	port := openPort(ctx, listener, g.identity.source.ServerTLSAllowingAnonymous(identity.OfKind(identity.Node, identity.Operator)), g.Logger)
	api, ads := g.apiServer(), g.xdsServer()
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { _ = api.Serve(port.api) }) // a lane fails only when ctx ends
	group.Go(func() { _ = ads.Serve(port.grpc) })
	group.Go(func() { g.finder.run(ctx) })
	for _, chore := range g.chores(ctx) {
		group.Go(func() { chore.repeat(ctx, g.Logger) })
	}
	g.Logger.Info("gateway is ready", "url", g.identity.url, "trust_domain", g.identity.source.TrustDomain(), "revision", g.state.Current().Revision)
	if g.Ready != nil {
		g.Ready(g.identity.url)
	}

	<-ctx.Done()
	ads.Stop()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = api.Shutdown(grace) // it cuts what takes longer
	return nil
}

func (g *gateway) xdsServer() *grpc.Server {
	server := grpc.NewServer(
		grpc.Creds(handshaken{credentials.NewTLS(nil)}),
		grpc.StreamInterceptor(g.whileLevel),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: 30 * time.Second}),
		grpc.MaxConcurrentStreams(8),
		grpc.MaxRecvMsgSize(xds.MaxMessage),
		grpc.ReadBufferSize(0), // TLS buffers already
		grpc.WriteBufferSize(xdsWriteBuffer),
		grpc.StaticStreamWindowSize(xds.Window),
		grpc.StaticConnWindowSize(xds.Window))
	discovery.RegisterAggregatedDiscoveryServiceServer(server, g.xds)
	return server
}

func (g *gateway) ready() error {
	if g.cutOff() {
		return errCutOff
	}
	if age := g.state.Age(); age > 3*xds.HeartbeatInterval {
		return fmt.Errorf("the store was last read %v ago", age.Round(time.Second))
	}
	return nil
}
