package gateway

import (
	"cmp"
	"context"
	"errors"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"irca/gateway/dashboard"
	"irca/gateway/evidence"
	"irca/identity"
	"irca/internal/admin"
	"irca/internal/https"
	"irca/internal/policy"
	"irca/internal/wire"
)

// serveAdmin serves the probes and the dashboard, if there is an --admin-listen.
func (g *gateway) serveAdmin(ctx context.Context) (stop func(), _ error) {
	if g.AdminListen == "" {
		return func() {}, nil
	}
	dataDir, err := filepath.Abs(g.DataDir)
	if err != nil {
		return nil, err
	}
	listener, err := admin.Listen(g.AdminListen)
	if err != nil {
		return nil, err
	}
	certificate, err := https.Open(g.AdminHTTPS, listener.Addr(), g.DataDir, g.Now, g.Logger)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	g.adminURL = browserURL(listener.Addr(), certificate)
	if domain := g.AdminHTTPS.ACME.Domain; domain != "" { // whose port 443 leads here, whatever the listener's is
		g.adminURL = "https://" + domain
	}
	pages := dashboard.New(dashboard.Config{
		State: g.state.Current, Registry: g.registry, Feed: g.mirrors.Feed, DataDir: dataDir, Now: g.Now, Logger: g.Logger,
		Status: g.briefStatus, Undecided: g.undecided,
		Admit: func(v *dashboard.Visit) error { return g.admitVisitor(requestOf(v)) },
		Why: func(v *dashboard.Visit, id string) (*evidence.Explanation, error) {
			r := requestOf(v)
			r.subject = wire.PathWhy + " " + id
			return g.why(r, wire.WhyRequest{ID: id})
		},
	})
	stopServing := admin.Serve(listener, admin.Config{Ready: g.ready, Metrics: g.observer.registry, Pages: pages, TLS: certificate.TLS, Logger: g.Logger})
	stopRenewing := certificate.Keep()
	ctx, cancel := context.WithCancel(ctx)
	var metering sync.WaitGroup
	metering.Go(func() { pages.Run(ctx) })
	return func() {
		cancel()
		stopRenewing()
		stopServing()
		metering.Wait()
	}, nil
}

// browserURL names loopback for a listener on every interface, since plain HTTP should not leave the host.
func browserURL(listening net.Addr, certificate https.Source) string {
	address, ok := listening.(*net.TCPAddr)
	if !ok {
		return ""
	}
	if address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	if certificate.TLS == nil {
		return "http://" + address.String()
	}
	host := net.JoinHostPort(cmp.Or(certificate.Name, address.IP.String()), strconv.Itoa(address.Port))
	return "https://" + strings.TrimSuffix(host, ":443")
}

// requestOf returns a visit as a request by the operator whose link it has.
func requestOf(v *dashboard.Visit) *request {
	return &request{ctx: v.Context, state: v.State, peer: identity.Peer{Kind: identity.Operator, Name: v.Operator, Instance: v.Key}}
}

func (g *gateway) admitVisitor(r *request) error {
	if err := g.ready(); err != nil { // it could not know of a revocation
		return err
	}
	if r.peer.IsLocalOperator() {
		return nil
	}
	if err := r.checkNamedOperator(); err != nil {
		return err
	}
	return r.demand(policy.View)
}

func (g *gateway) link(r *request, in wire.LinkRequest) (*wire.Link, error) {
	if g.AdminListen == "" {
		return nil, wire.Refuse(wire.NotFound, "this gateway serves no dashboard: start it with --admin-listen, or irca up with --dashboard")
	}
	if in.TTLSeconds < 1 || in.TTLSeconds > int64(dashboard.MaxLinkLifetime/time.Second) {
		return nil, wire.Refuse(wire.Malformed, "a link's life must be between 1s and %v", dashboard.MaxLinkLifetime)
	}
	credential := dashboard.Credential{Operator: r.peer.Name, Key: r.peer.Instance, Expires: g.Now().Add(time.Duration(in.TTLSeconds) * time.Second).Truncate(time.Second)}
	return &wire.Link{URL: g.adminURL, Token: credential.Seal(r.state.Keys.Challenge), ExpiresAt: credential.Expires}, g.viewed(r)
}
