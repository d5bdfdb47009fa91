// Package gateway is the control plane: enrolment, the registry, discovery,
// the minting of DETs and xDS, on one port. No call's payload passes through it.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"irca/gateway/approval"
	"irca/gateway/evidence"
	"irca/gateway/mint"
	"irca/gateway/registry"
	"irca/gateway/state"
	"irca/gateway/store"
	"irca/internal/audit"
	"irca/internal/datadir"
	"irca/internal/https"
	"irca/internal/inflight"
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
	Database     *store.Database // nil for a store in DataDir
	PolicyFile   string
	Listen       string
	AdminListen  string       // optional
	AdminHTTPS   https.Config // optional: the certificate of AdminListen
	Hosts        []string     // further names for the gateway's certificate
	SVIDLifetime time.Duration
	Search       SearchConfig
	Platforms    Platforms

	MetricsTokenFile string // optional: has the token of the scrapers that get names

	ChainLifetime    time.Duration     // zero for the default
	ApprovalLifetime time.Duration     // zero for the default
	ApprovalWebhook  *approval.Webhook // optional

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
	finder     *finder
	mint       *mint.Mint
	approvals  *approval.Desk
	audit      *audit.Log
	mirrors    *evidence.Mirrors
	xds        *xdsserver.Server
	identity   *ownIdentity
	policyFile *policyWatcher
	inflight   *inflight.Limiter // of requests, by caller
	uploads    *inflight.Limiter // of large ones, by instance
	attesting  *inflight.Limiter // of questions to the Platforms, by pool
	askers     *inflight.Limiter // of the same, by pool and address
	witness    *witnessWriter
	observer   *observer
	sharing    *sharing // nil for a lone gateway
	adminURL   string   // empty unless a browser could reach --admin-listen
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

	g := &gateway{Config: config}
	if g.observer, err = newObserver(ctx, config); err != nil {
		return err
	}
	defer g.observer.tracer.Close()
	defer func() { err = errors.Join(err, g.close()) }()
	if err := g.open(file, listener.Addr().(*net.TCPAddr)); err != nil {
		return err
	}
	return g.serve(ctx, listener)
}

func (g *gateway) open(file state.PolicyFile, address *net.TCPAddr) (err error) {
	g.inflight, g.uploads = inflight.New(maxRequestsPerCaller), inflight.New(maxUploadsPerInstance)
	g.attesting, g.askers = inflight.New(maxPlatformCalls), inflight.New(maxPlatformCallsPerAddress)
	if g.store, err = openStore(g.DataDir, g.Database); err != nil {
		return err
	}
	witnessed, err := checkNotRolledBack(g.DataDir, g.store)
	if err != nil {
		return err
	}
	if g.state, err = state.Open(g.store, file, g.Now); err != nil {
		return err
	}
	if g.witness, err = openWitness(g.DataDir, witnessed, g.store, g.state.Current()); err != nil {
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
	g.openFeed()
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
	g.finder = newFinder(g.Search, g.registry, g.state, g.DataDir, g.Logger)
	if g.identity, err = newOwnIdentity(g.Config, address, g.state); err != nil {
		return err
	}
	g.approvals = &approval.Desk{Store: g.store, Audit: g.audit, Lifetime: g.ApprovalLifetime, Webhook: g.ApprovalWebhook, Now: g.Now}
	g.mint = &mint.Mint{Registry: g.registry, Store: g.store, Approvals: g.approvals, Audit: g.audit, Now: g.Now, ChainLifetime: g.ChainLifetime}
	g.xds = xdsserver.New(&views{g: g})
	g.observer.watch(g)
	g.state.OnChange(func(*state.Snapshot) {
		g.observer.revised.Store(g.Now().UnixNano())
		if err := g.identity.renew(); err != nil {
			g.Logger.Error("could not renew the gateway's certificate", "error", err)
		}
		g.xds.Changed()
	})
	if g.store.Shared() {
		if err := g.share(address); err != nil {
			return err
		}
	}
	return g.witness.update()
}

// AuditDir returns where a gateway keeps its own log.
func AuditDir(dataDir string) string { return audit.Dir(dataDir) }

func (g *gateway) close() (err error) {
	if g.mirrors != nil {
		err = g.mirrors.Close()
	}
	if g.witness != nil {
		err = errors.Join(err, g.witness.close())
	}
	if g.audit != nil {
		err = errors.Join(err, g.audit.Close())
	}
	if g.store != nil {
		err = errors.Join(err, g.store.Close())
	}
	return err
}
