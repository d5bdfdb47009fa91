package sidecar

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	"golang.org/x/sync/errgroup"

	"irca/internal/hop"
	"irca/internal/https"
	"irca/sidecar/chain"
	"irca/sidecar/egress"
	"irca/xds"
)

type egressRole struct {
	listener net.Listener // nil if it serves only stdio
	door     egress.Door
	https    https.Source
	// ingressDrained is closed once no call to this node is running, which might call another.
	ingressDrained <-chan struct{}

	*instance
	egress  *egress.Egress
	ingress *chain.Remote // this node's, if it is another process
}

func (r *egressRole) open(config Config) (address string, err error) {
	if r.listener = config.EgressListener; config.Egress == "" {
		return "", nil
	}
	if r.listener, err = hop.Listen(config.Egress); err != nil {
		return "", fmt.Errorf("--egress: %w", err)
	}
	if address = r.listener.Addr().String(); r.listener.Addr().Network() == "unix" {
		address = config.Egress
	}
	if config.servesUsers() {
		return address, r.openToUsers(config)
	}
	r.door, err = egress.NewDoor(r.listener.Addr(), config.EgressToken)
	return address, err
}

func (r *egressRole) start(in *instance) error {
	r.instance = in
	r.egress = egress.New(egress.Config{Channels: in.Channels, Gateway: in.gateway, Identity: in.membership.Source(), State: in.state, Settled: in.Settled, Now: in.Now, Logger: in.Logger,
		Node: in.Node, IsAgent: in.Protocol == ProtocolA2A, Chains: r.parents(), Metrics: in.metrics.Egress(), Tracer: in.tracer})
	return nil
}

func (r *egressRole) run(stopping context.Context) error {
	detached := context.WithoutCancel(stopping)
	group, ctx := errgroup.WithContext(stopping)
	if r.Stdio != nil {
		group.Go(func() error {
			return cmp.Or(r.egress.ServeStdio(ctx, r.Stdio.Path, r.Stdio.In, r.Stdio.Out), errFinished)
		})
	}
	if r.listener != nil {
		server := r.egress.NewServer(r.door, r.https.TLS)
		group.Go(func() error { return server.Serve(r.listener) })
		defer r.https.Keep()()
		<-ctx.Done()
		drain, cancel := context.WithTimeout(detached, r.Drain)
		defer cancel()
		if stopping.Err() != nil {
			<-r.ingressDrained
		}
		r.egress.EndStreams()
		if server.Shutdown(drain) != nil {
			r.Logger.Warn("cut the calls that outlasted --drain")
		}
	}
	err := group.Wait()
	closing, cancel := context.WithTimeout(detached, time.Second)
	defer cancel()
	r.egress.Close(closing)
	return err
}

func (r *egressRole) ready() error { return nil }

func (r *egressRole) close() error {
	closeListener(r.listener)
	if r.ingress != nil {
		r.ingress.Close()
	}
	return nil
}

func (r *egressRole) enforce(s *xds.State) { r.egress.Enforce(s) }
func (r *egressRole) reconnected()         {}
func (r *egressRole) renewed()             { r.egress.Reconnect() }
