// Package gateway is the control plane: enrolment, the registry, discovery,
// the minting of DETs and xDS, on one port. No call's payload passes through it.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"irca/gateway/evidence"
	"irca/gateway/mint"
	"irca/gateway/registry"
	"irca/gateway/state"
	"irca/gateway/store"
	"irca/identity"
	"irca/internal/admin"
	"irca/internal/audit"
	"irca/internal/datadir"
	"irca/internal/inflight"
	"irca/xds"
	xdsserver "irca/xds/server"
)

// Limits on a certificate's life.
const (
	DefaultSVIDLifetime = time.Hour
	MinSVIDLifetime     = 4 * time.Second
)

// Config configures Run.
type Config struct {
	DataDir      string
	PolicyFile   string
	Listen       string
	AdminListen  string   // optional
	Hosts        []string // further names for the gateway's certificate
	SVIDLifetime time.Duration

	AuditRetention time.Duration // zero for the default
	AuditMaxBytes  int64         // zero for the default

	Now    func() time.Time
	Logger *slog.Logger
	Ready  func(url string) // optional
}

type gateway struct {
	Config
	store      *store.Store
	state      *state.State
	registry   *registry.Registry
	mint       *mint.Mint
	audit      *audit.Log
	mirrors    *evidence.Mirrors
	xds        *xdsserver.Server
	identity   *ownIdentity
	policyFile *policyWatcher
	inflight   *inflight.Limiter
	witness    *witnessWriter
}

// Run serves until ctx ends.
func Run(ctx context.Context, config Config) (err error) {
	if config.SVIDLifetime < MinSVIDLifetime || config.SVIDLifetime > state.MaxSVIDLifetime {
		return fmt.Errorf("--svid-ttl must be between %v and %v", MinSVIDLifetime, state.MaxSVIDLifetime)
	}
	file, err := readPolicy(config.PolicyFile)
	if err != nil {
		return err
	}
	lock, err := datadir.Lock(config.DataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer listener.Close()

	g := &gateway{Config: config, inflight: inflight.New(maxRequestsPerCaller)}
	defer func() { err = errors.Join(err, g.close()) }()
	if err := g.open(file, listener.Addr().(*net.TCPAddr)); err != nil {
		return err
	}
	return g.serve(ctx, listener)
}

func (g *gateway) open(file state.PolicyFile, address *net.TCPAddr) (err error) {
	if g.store, err = store.Open(filepath.Join(g.DataDir, store.FileName)); err != nil {
		return err
	}
	if err := checkNotRolledBack(g.DataDir, g.store); err != nil {
		return err
	}
	if g.state, err = state.Open(g.store, file, g.Now); err != nil {
		return err
	}
	g.audit, err = audit.Open(audit.Config{
		Dir: AuditDir(g.DataDir), Name: audit.GatewayName, Key: g.state.Current().Keys.Audit,
		Retention: g.AuditRetention, MaxBytes: g.AuditMaxBytes, Now: g.Now, Logger: g.Logger,
	})
	if err != nil {
		return err
	}
	g.mirrors = &evidence.Mirrors{
		Dir: AuditDir(g.DataDir), Audit: g.audit, Logger: g.Logger,
		Limits: audit.Limits{Retention: g.AuditRetention, MaxBytes: g.AuditMaxBytes, Now: g.Now},
	}
	started := g.state.Current()
	if err := g.audit.Commit(&audit.Record{Event: audit.Started, Revision: started.Revision, PolicyDigest: started.Policy.Digest}); err != nil {
		return err
	}
	g.policyFile = &policyWatcher{path: g.PolicyFile, state: g.state, audit: g.audit, logger: g.Logger}
	if err := g.policyFile.apply(file); err != nil {
		return fmt.Errorf("%s: %w", g.PolicyFile, err)
	}
	if err := g.rotateIfDue(); err != nil {
		return err
	}
	if g.registry, err = registry.Open(g.store, g.Now); err != nil {
		return err
	}
	if g.identity, err = newOwnIdentity(g.Config, address, g.state); err != nil {
		return err
	}
	g.mint = &mint.Mint{Registry: g.registry, Store: g.store, Audit: g.audit, Now: g.Now}
	g.xds = xdsserver.New(views{g})
	g.state.OnChange(func(*state.Snapshot) {
		if err := g.identity.renew(); err != nil {
			g.Logger.Error("could not renew the gateway's certificate", "error", err)
		}
		g.xds.Changed()
	})
	g.witness = &witnessWriter{dir: g.DataDir, store: g.store, mesh: identity.PinOf(started.Keys.Root.Cert)}
	return g.witness.update()
}

// AuditDir returns where a gateway keeps its own log.
func AuditDir(dataDir string) string { return audit.Dir(dataDir) }

func (g *gateway) close() (err error) {
	if g.audit != nil {
		err = g.audit.Close()
	}
	if g.store != nil {
		err = errors.Join(err, g.store.Close())
	}
	return err
}

func (g *gateway) serve(ctx context.Context, listener net.Listener) error {
	stopProbes, err := admin.Start(g.AdminListen, g.ready, g.Logger)
	if err != nil {
		return err
	}
	defer stopProbes()

	handler, endStreams := g.handler()
	server := &http.Server{
		Handler:           handler,
		TLSConfig:         g.identity.source.ServerTLSAllowingAnonymous(identity.OfKind(identity.Node, identity.Operator)),
		ConnContext:       withPeerCache,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: 30 * time.Second, WriteByteTimeout: 30 * time.Second},
		ErrorLog:          slog.NewLogLogger(g.Logger.Handler(), slog.LevelDebug),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	for _, chore := range g.chores() {
		group.Go(func() error { chore.repeat(ctx, g.Logger); return nil })
	}
	g.Logger.Info("gateway is ready", "url", g.identity.url, "trust_domain", g.identity.source.TrustDomain(), "revision", g.state.Current().Revision)
	if g.Ready != nil {
		g.Ready(g.identity.url)
	}

	<-ctx.Done()
	listener.Close() // first, or sidecars would reconnect to a gateway that is leaving
	endStreams()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		server.Close()
	}
	if err := group.Wait(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

func (g *gateway) ready() error {
	if age := g.state.Age(); age > 3*xds.HeartbeatInterval {
		return fmt.Errorf("the store was last read %v ago", age.Round(time.Second))
	}
	return nil
}
