package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"irca/gateway/registry"
	"irca/gateway/state"
	"irca/identity"
	"irca/internal/api"
	"irca/internal/audit"
	"irca/internal/wire"
)

const (
	maxRequest            = 64 << 10
	maxRequestsPerCaller  = 1024
	maxUploadsPerInstance = 4 // a registration, a batch of records, and a retry of each
	bodyTimeout           = 30 * time.Second
)

// A route is one path of the JSON API.
type route struct {
	audience identity.Kind // who may call it; empty for anyone
	maxBody  int64
	serve    func(r *request, body []byte) (any, error)
}

// A request is one call of the API, answered under one revision.
type request struct {
	ctx   context.Context
	peer  identity.Peer // zero on an open route
	state *state.Snapshot
	url   *url.URL

	address string // the client's, without its port

	// For the record of a refusal: what was asked for, in which trace, and following which decision.
	subject, trace, parent string

	act act // of an operator
}

// handle adapts a typed handler. Unknown members are errors, so a misspelt
// restriction is not silently dropped.
func handle[In, Out any](serve func(*request, In) (Out, error)) func(*request, []byte) (any, error) {
	return func(r *request, body []byte) (any, error) {
		var in In
		if len(body) > 0 {
			if err := json.Unmarshal(body, &in, json.RejectUnknownMembers(true)); err != nil {
				return nil, wire.Refuse(wire.Malformed, "the body does not fit this route: %v", err).Because("the body does not fit the route")
			}
		}
		return serve(r, in)
	}
}

func (g *gateway) serveRoute(w http.ResponseWriter, hr *http.Request, routes map[string]route) {
	r := &request{ctx: hr.Context(), state: g.state.Current(), url: hr.URL}
	started := g.Now()
	answer, err := g.answer(w, hr, r, routes)
	status := http.StatusOK
	if err != nil {
		refusal := wire.AsRefusal(err, wire.GatewayUnavailable, "the gateway cannot use its store or its log; try again, and see the gateway's log if it lasts")
		if refusal.Reason == wire.GatewayUnavailable && !g.cutOff() {
			g.Logger.Error("could not serve a request", "route", hr.URL.Path, "error", err)
		}
		if refusal.Reason == wire.GatewayUnavailable && g.sharing != nil && api.Repeatable(hr.URL.Path) {
			sendElsewhere(w)
		}
		record := r.record(audit.Refused)
		record.ID, record.Capability, record.Reason, record.Detail = refusal.ID, r.subject, refusal.Reason, cmp.Or(refusal.Cause, refusal.Message)
		record.TraceID, record.Parent = r.trace, r.parent
		g.audit.Refusal(record)
		answer, status = wire.Failure{Error: refusal}, statusOf(refusal.Reason)
	}
	g.observer.report(hr, r, answer, started, g.Now().Sub(started))
	body, err := json.Marshal(answer)
	if err != nil {
		g.Logger.Error("could not encode an answer", "route", hr.URL.Path, "error", err)
		status = http.StatusInternalServerError
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // the client has gone
}

func (g *gateway) answer(w http.ResponseWriter, hr *http.Request, r *request, routes map[string]route) (any, error) {
	route, ok := routes[hr.URL.Path]
	if !ok || hr.Method != http.MethodPost && hr.Method != http.MethodGet {
		return nil, wire.Refuse(wire.NotFound, "the gateway has no such route")
	}
	if err := g.declineIfCutOff(w); err != nil {
		return nil, err
	}
	if route.audience != "" {
		var err error
		if r.peer, err = g.authenticate(hr, route.audience); err != nil {
			return nil, err
		}
	}
	r.address, _, _ = net.SplitHostPort(hr.RemoteAddr)
	caller := r.peer.ID.String()
	if route.audience == "" {
		caller = r.address
	}
	if !g.inflight.Enter(caller) {
		return nil, wire.Refuse(wire.RateLimited, "this caller has %d requests under way at the gateway; slow down", maxRequestsPerCaller)
	}
	defer g.inflight.Leave(caller)

	if route.maxBody > maxRequest {
		if !g.uploads.Enter(r.peer.Instance) {
			return nil, wire.Refuse(wire.RateLimited, "this instance has %d large requests under way; send one at a time", maxUploadsPerInstance)
		}
		defer g.uploads.Leave(r.peer.Instance)
	}

	// Once so that no body is read in vain, and again because a body can take long.
	if err := g.checkNotRevoked(hr, r); err != nil {
		return nil, err
	}
	body, err := readBody(w, hr, route.maxBody)
	if err = cmp.Or(err, g.declineIfCutOff(w), g.checkNotRevoked(hr, r)); err != nil {
		return nil, err
	}
	if r.peer.Kind == identity.Operator {
		if err := r.admitOperator(hr, body); err != nil {
			return nil, err
		}
	}
	return route.serve(r, body)
}

// checkNotRevoked sets the revision under which r is answered. A revoked instance
// may still ship its log, since its last records are the ones most wanted.
func (g *gateway) checkNotRevoked(hr *http.Request, r *request) error {
	r.state = g.state.Current()
	if r.peer.Kind == identity.Node && r.state.Denials.HasInstance(r.peer.Name, r.peer.Instance) && hr.URL.Path != wire.PathAudit {
		return wire.Refuse(wire.Revoked, "instance %s of %s is revoked; ask an operator", r.peer.Instance, r.peer.Name)
	}
	return nil
}

func readBody(w http.ResponseWriter, hr *http.Request, limit int64) ([]byte, error) {
	control := http.NewResponseController(w)
	if err := control.SetReadDeadline(time.Now().Add(bodyTimeout)); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, hr.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, wire.Refuse(wire.TooLarge, "the body is larger than this route's %d bytes", limit)
	}
	if err != nil {
		return nil, wire.Refuse(wire.Malformed, "the body did not arrive whole")
	}
	return body, control.SetReadDeadline(time.Time{})
}

// A peerCache spares each request on a connection the reading of its certificate.
type peerCache struct {
	once sync.Once
	peer identity.Peer
	err  error
}

type peerCacheKey struct{}

func withPeerCache(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, peerCacheKey{}, new(peerCache))
}

func (g *gateway) authenticate(hr *http.Request, want identity.Kind) (identity.Peer, error) {
	cache := hr.Context().Value(peerCacheKey{}).(*peerCache)
	cache.once.Do(func() { cache.peer, cache.err = identity.PeerOf(hr.TLS.PeerCertificates) })
	if cache.err != nil || cache.peer.Kind != want {
		return cache.peer, wire.Refuse(wire.PolicyDenied, "this route needs the client certificate of a %s", want)
	}
	if err := g.identity.source.Check(cache.peer, g.Now()); err != nil {
		return cache.peer, wire.Refuse(wire.StaleState, "%v; renew it and connect again", err)
	}
	return cache.peer, nil
}

// caller returns the peer with what the policy grants it, narrowed to channels if it named any.
func (r *request) caller(channels []string) registry.Caller {
	caller := registry.Caller{Node: r.peer.Name, State: r.state}
	if node, ok := r.state.Policy.Node(r.peer.Name); ok {
		caller.Grant = node.Grant.Narrow(channels)
	}
	return caller
}

func statusOf(reason wire.Reason) int {
	switch reason {
	case wire.Malformed:
		return http.StatusBadRequest
	case wire.NotFound:
		return http.StatusNotFound
	case wire.TooLarge:
		return http.StatusRequestEntityTooLarge
	case wire.RateLimited:
		return http.StatusTooManyRequests
	case wire.OutcomeUnknown:
		return http.StatusConflict
	case wire.GatewayUnavailable, wire.UpstreamUnavailable:
		return http.StatusServiceUnavailable
	}
	return http.StatusForbidden
}
