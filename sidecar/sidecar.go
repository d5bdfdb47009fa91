// Package sidecar runs one instance of a node: its identity and state, an
// ingress for its server, and an egress for its agent.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"irca/identity"
	"irca/internal/admin"
	"irca/internal/api"
	"irca/internal/datadir"
	"irca/internal/metrics"
	"irca/internal/telemetry"
	"irca/internal/wire"
	"irca/sidecar/chain"
	"irca/xds"
)

// A role is one of a sidecar's two jobs.
type role interface {
	// start is called once the instance has enrolled, and before any state arrives.
	start(*instance) error
	// run serves until ctx ends, and returns when its work is drained.
	run(ctx context.Context) error
	ready() error
	close() error

	enforce(*xds.State) // the state has changed
	reconnected()       // to the gateway
	renewed()           // the SVID
}

// An instance is what the roles share.
type instance struct {
	Config
	membership *membership
	gateway    *api.Client
	state      *xds.Holder
	boot       string
	metrics    *metrics.Registry
	tracer     *telemetry.Tracer
	chains     *chain.Table // see calls
}

// errFinished from a role stops the sidecar without an error.
var errFinished = errors.New("the client has closed its pipe")

// Run serves until ctx ends, and then lets the calls under way finish.
func Run(ctx context.Context, config Config) (err error) {
	if err := config.Validate(); err != nil {
		return err
	}
	gateway, err := api.Address(config.Gateway)
	if err != nil {
		return fmt.Errorf("--gateway: %w", err)
	}
	lock, err := datadir.Lock(config.DataDir)
	if err != nil {
		return err
	}
	defer lock.Close()

	registry, err := metrics.New(config.MetricsTokenFile)
	if err != nil {
		return err
	}
	tracer := telemetry.Open(ctx, config.Node, config.Logger)
	defer tracer.Close()

	// Whatever can be wrong locally shows before a join token is spent.
	roles, addresses, err := openRoles(config, gateway)
	var in *instance
	defer func() {
		for _, r := range roles {
			err = errors.Join(err, r.close())
		}
		if in != nil {
			in.gateway.Close() // last, because an ingress ships its log as it closes
		}
	}()
	if err != nil {
		return err
	}
	var started atomic.Bool
	ready := func() error {
		if !started.Load() {
			return errors.New("waiting for the gateway")
		}
		return firstError(roles, role.ready)
	}
	if config.AdminListen != "" {
		listener, err := admin.Listen(config.AdminListen)
		if err != nil {
			return err
		}
		addresses.Admin = listener.Addr().String()
		defer admin.Serve(listener, admin.Config{Ready: ready, Metrics: registry, Logger: config.Logger})()
	}

	if in, err = join(ctx, config, gateway); err != nil {
		return ignoreCancelled(ctx, err)
	}
	in.observe(registry, tracer)
	if err := firstError(roles, func(r role) error { return r.start(in) }); err != nil {
		return err
	}
	defer in.follow(ctx, gateway, roles)()
	if _, ok := in.state.Await(ctx, func(s *xds.State) bool { return s.Revision > 0 }); !ok {
		return nil
	}
	started.Store(true)

	group, ctx := errgroup.WithContext(ctx)
	for _, r := range roles {
		group.Go(func() error { return r.run(ctx) })
	}
	group.Go(func() error { in.announce(ctx, ready, addresses); return nil })
	if err := group.Wait(); !errors.Is(err, errFinished) {
		return err
	}
	return nil
}

func openRoles(config Config, gateway string) (roles []role, addresses Addresses, err error) {
	drained := make(chan struct{})
	if config.Listen == "" {
		close(drained)
	} else {
		r := &ingressRole{drained: drained}
		roles = append(roles, r)
		if addresses.Ingress, err = r.open(config, gateway); err != nil {
			return roles, addresses, err
		}
	}
	if config.hasEgress() {
		r := &egressRole{ingressDrained: drained}
		roles = append(roles, r)
		addresses.Egress, err = r.open(config)
	}
	return roles, addresses, err
}

func join(ctx context.Context, config Config, gateway string) (*instance, error) {
	enroller, err := identity.NewEnroller(identity.EnrolConfig{Dir: config.DataDir, Node: config.Node, Gateway: gateway, JoinToken: config.JoinToken, Attested: config.Attested, Now: config.Now})
	if err != nil {
		return nil, err
	}
	m := &membership{Enroller: enroller, logger: config.Logger}
	if err := m.join(ctx); err != nil {
		return nil, err
	}
	client := api.NewClient(gateway, m.Source().ClientTLS(identity.OfKind(identity.Gateway)))
	return &instance{Config: config, membership: m, gateway: client, state: xds.NewHolder(), boot: wire.NewID()}, nil
}

// follow keeps the SVID and the state current until stop is called, which is
// after ctx ends: revocation has to reach the calls that are draining, too.
func (in *instance) follow(ctx context.Context, gateway string, roles []role) (stop func()) {
	each := func(do func(role)) func() {
		return func() {
			for _, r := range roles {
				do(r)
			}
		}
	}
	source := in.membership.Source()
	var edition uint64
	client := &xds.Client{
		Address: gateway, TLS: source.ClientTLS(identity.OfKind(identity.Gateway)),
		Boot: in.boot, Holder: in.state, Now: in.Now, Logger: in.Logger,
		Connected: each(role.reconnected),
		Rejected:  func() { in.membership.rejected.Store(true) },
		Applied: func(s *xds.State) {
			if s.Edition != edition {
				edition = s.Edition
				source.RetireIssuersBefore(s.OldestIssuer)
				each(func(r role) { r.enforce(s) })()
			}
		},
	}
	detached := context.WithoutCancel(ctx)
	following, cancel := context.WithCancel(detached)
	var group sync.WaitGroup
	group.Go(func() { client.Run(following) })
	group.Go(func() {
		in.membership.renew(following, func() {
			in.gateway.Reconnect()
			each(role.renewed)()
		})
	})
	return func() {
		cancel()
		group.Wait()
		ctx, cancel := context.WithTimeout(detached, time.Second)
		defer cancel()
		_ = in.gateway.Post(ctx, wire.PathDeregister, wire.Deregistration{Leaving: true}, &wire.Empty{}) // or else the lease runs out
	}
}

// announce says once that the sidecar is ready.
func (in *instance) announce(ctx context.Context, ready func() error, addresses Addresses) {
	if node := in.state.State().Node.Policy; node != nil {
		for _, claimed := range in.Channels {
			if !slices.Contains(node.Reach(), wire.Channel(claimed)) {
				in.Logger.Warn("the policy does not grant this node a channel that it claims, so the claim gives it nothing", "channel", claimed)
			}
		}
	}
	for ready() != nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
	attributes := []any{"instance", in.membership.Instance()}
	if addresses.Ingress != "" {
		attributes = append(attributes, "ingress", addresses.Ingress)
	}
	if addresses.Egress != "" {
		attributes = append(attributes, "egress", addresses.Egress)
	}
	if in.Logger.Info("sidecar is ready", attributes...); in.Ready != nil {
		in.Ready(addresses)
	}
	// Only now is the server known to be up.
	if exposure, err := in.Exposure(ctx); exposure != nil {
		in.Logger.Warn(exposure.Problem, "fix", exposure.Fix)
	} else if err != nil {
		in.Logger.Debug("cannot tell whether callers can reach the server around the sidecar", "error", err)
	}
}

func firstError(roles []role, do func(role) error) error {
	for _, r := range roles {
		if err := do(r); err != nil {
			return err
		}
	}
	return nil
}

func ignoreCancelled(ctx context.Context, err error) error {
	if errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func closeListener(l net.Listener) {
	if l != nil {
		l.Close() // its server may have already
	}
}
