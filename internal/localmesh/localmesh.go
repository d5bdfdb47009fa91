// Package localmesh runs a gateway and its sidecars on loopback, for one user of one machine.
package localmesh

import (
	"context"
	"log/slog"
	"time"

	"irca/gateway"
	"irca/identity"
	"irca/internal/wire"
	"irca/sidecar"
	"irca/sidecar/guard"
	"irca/sidecar/ingress"
)

// AnyPort is a free port on loopback.
const AnyPort = "127.0.0.1:0"

// A Mesh names a gateway, which may run in another process.
type Mesh struct {
	Dir string // the gateway's data directory
	URL string // set by StartGateway
	Now func() time.Time

	// For StartGateway.
	Search           gateway.SearchConfig
	Dashboard        bool
	MetricsTokenFile string
}

// StartGateway returns once the gateway is ready. It runs until stop is called, which is due even after an error.
func (m *Mesh) StartGateway(ctx context.Context, policyFile string, logger *slog.Logger) (stop func() error, err error) {
	var adminListen string
	if m.Dashboard {
		adminListen = AnyPort
	}
	m.URL, stop, err = launch(ctx, func(ctx context.Context, ready func(string)) error {
		return gateway.Run(ctx, gateway.Config{
			DataDir: m.Dir, PolicyFile: policyFile, Listen: AnyPort, AdminListen: adminListen, MetricsTokenFile: m.MetricsTokenFile, Search: m.Search,
			SVIDLifetime: gateway.DefaultSVIDLifetime, Now: m.Now, Logger: logger, Ready: ready,
		})
	})
	return stop, err
}

// RunSidecar is sidecar.Run for a member of this mesh, which it enrols if need
// be. An ingress gets a free port and the default limits.
func (m *Mesh) RunSidecar(ctx context.Context, config sidecar.Config) error {
	if _, err := identity.Load(config.DataDir, m.Now); err != nil {
		var token wire.JoinToken
		if err := gateway.Operate(ctx, m.Dir, m.Now, wire.PathJoinToken, wire.JoinTokenRequest{Node: config.Node, TTLSeconds: 60}, &token); err != nil {
			return err
		}
		config.JoinToken = token.Token
	}
	if config.Upstream != "" || len(config.Command) > 0 {
		config.Listen, config.Refresh, config.MaxInFlight = AnyPort, ingress.DefaultRefresh, guard.DefaultMaxInFlight
	}
	config.Gateway, config.Now = m.URL, m.Now
	return sidecar.Run(ctx, config)
}

// StartSidecar is to RunSidecar what StartGateway is to gateway.Run.
func (m *Mesh) StartSidecar(ctx context.Context, config sidecar.Config) (_ sidecar.Addresses, stop func() error, err error) {
	return launch(ctx, func(ctx context.Context, ready func(sidecar.Addresses)) error {
		config.Ready = ready
		return m.RunSidecar(ctx, config)
	})
}

// launch starts one part, and returns what it reports once it is ready. ctx bounds only that wait.
func launch[T any](ctx context.Context, run func(context.Context, func(T)) error) (reported T, stop func() error, err error) {
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	ready, done := make(chan T, 1), make(chan error, 1)
	go func() {
		defer close(done)
		done <- run(running, func(v T) { ready <- v })
	}()
	select {
	case reported = <-ready:
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return reported, func() error { cancel(); return <-done }, err
}
