package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"irca/internal/audit"
	"irca/internal/metrics"
	"irca/sidecar/guard"
	"irca/sidecar/ingress"
	"irca/sidecar/ledger"
	"irca/sidecar/upstream"
	"irca/xds"
)

// lastCalls is how long a draining ingress still accepts, for DETs minted just before it deregistered.
const lastCalls = 300 * time.Millisecond

type ingressRole struct {
	listener net.Listener
	address  string
	upstream upstream.Upstream
	closers  []io.Closer
	drained  chan<- struct{}
	envoy    *envoyFront // nil without --ext-proc

	inspectBearer func() (string, error)

	*instance
	ingress   *ingress.Ingress
	front     front
	registrar *ingress.Registrar
	shipper   *shipper
}

func (r *ingressRole) open(config Config, gateway string) (address string, err error) {
	if r.inspectBearer, err = upstream.Bearer(config.InspectBearerFile); err != nil {
		return "", fmt.Errorf("--inspect-bearer-file: %w", err)
	}
	if r.upstream, err = config.OpenUpstream(); err != nil {
		return "", err
	}
	r.closers = append(r.closers, r.upstream)
	if config.ExtProc != "" {
		return r.openForEnvoy(config, gateway)
	}
	if r.listener, err = net.Listen("tcp", config.Listen); err != nil {
		return "", fmt.Errorf("--listen: %w", err)
	}
	r.address, err = config.advertised(r.listener.Addr().(*net.TCPAddr), gateway)
	return r.address, err
}

func (r *ingressRole) start(in *instance) error {
	r.instance = in
	id, key := in.membership.Instance(), in.membership.Key()
	log, err := audit.Open(audit.Config{
		Dir: audit.Dir(in.DataDir), Name: audit.InstanceName(in.Node, id), Key: key,
		Retention: in.AuditRetention, MaxBytes: in.AuditMaxBytes, Now: in.Now, Logger: in.Logger,
	})
	if errors.Is(err, audit.ErrOtherLog) {
		return fmt.Errorf("%s is the audit log of an earlier key than the one now in --data: move it elsewhere to keep it as evidence, and start again", audit.Dir(in.DataDir))
	} else if err != nil {
		return err
	}
	r.shipper = startShipper(log, in.gateway, in.Logger)
	r.closers = append(r.closers, r.shipper)
	if err := log.Commit(&audit.Record{Event: audit.Started, Instance: id, Detail: "boot " + in.boot}); err != nil {
		return err
	}
	book, err := ledger.Open(ledger.Config{Path: filepath.Join(in.DataDir, "ledger.db"), Boot: in.boot, Now: in.Now, Logger: in.Logger})
	if err != nil {
		return err
	}
	r.closers = append(r.closers, book)

	g := guard.New(guard.Config{
		Node: in.Node, Instance: id, Boot: in.boot, Channels: in.Channels, MaxInFlight: in.MaxInFlight,
		Identity: in.membership.Source(), Gateway: in.gateway, State: in.state, Audit: log, Ledger: book, Now: in.Now,
		Metrics: in.metrics.Ingress(metrics.Backlogs{Ledger: book.Backlog, Audit: r.shipper.backlog}), Tracer: in.tracer,
	})
	r.registrar = ingress.NewRegistrar(ingress.RegistrarConfig{Guard: g, Upstream: r.upstream, Reachable: r.reachable, Gateway: in.gateway, Key: key, Address: r.address, Source: in.Source, Refresh: in.Refresh, Logger: in.Logger})
	r.ingress = ingress.New(ingress.Config{Guard: g, Upstream: r.upstream, Secret: key.Seed(), InspectAuthorization: r.inspectBearer, PerCaller: len(in.Command) > 0, Logger: in.Logger, Unreachable: r.registrar.Check,
		Chains: in.calls(), Delegates: in.Delegates || in.hasEgress()})
	r.chooseFront()
	return nil
}

func (r *ingressRole) run(ctx context.Context) error {
	defer close(r.drained)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.front.Serve(r.listener) })
	r.registrar.Run(ctx) // which deregisters, so the drain starts with no new calls coming

	time.Sleep(min(lastCalls, r.Drain))
	r.ingress.Guard.EndStreams()
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.Drain)
	defer cancel()
	if r.front.Shutdown(drain) != nil {
		r.Logger.Warn("cut the calls that outlasted --drain")
	}
	return group.Wait()
}

func (r *ingressRole) ready() error { return r.registrar.Ready() }

func (r *ingressRole) close() (err error) {
	closeListener(r.listener)
	for _, closer := range slices.Backward(r.closers) {
		err = errors.Join(err, closer.Close())
	}
	return err
}

func (r *ingressRole) reconnected() {
	r.registrar.Resend()
	r.shipper.recheck()
}

func (r *ingressRole) enforce(s *xds.State) { r.ingress.Enforce(s) }

func (r *ingressRole) renewed() {
	if r.envoy != nil {
		r.envoy.Renewed()
	}
}
