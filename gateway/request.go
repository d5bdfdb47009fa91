package gateway

import (
	"cmp"
	"context"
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
	"irca/internal/hop"
	"irca/internal/wire"
)

const (
	maxRequest            = 64 << 10 // and no less, since hop screens only what is larger
	maxRequestsPerCaller  = 1024
	maxUploadsPerInstance = 4 // a registration, a batch of records, and a retry of each
)

// A route is one path of the JSON API.
type route struct {
	audience identity.Kind // who may call it; empty for anyone
	maxBody  int
	serve    func(r *request, body []byte) (any, error)
}

// A request is one call of the API, answered under one revision.
type request struct {
	ctx     context.Context
	peer    identity.Peer // zero on an open route
	state   *state.Snapshot
	url     *url.URL
	header  hop.Header
	started time.Time

	route     route
	address   string // the client's, without its port
	elsewhere bool   // another gateway may be asked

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

// A client is the other end of a connection to the API.
type client struct {
	address string
	peer    identity.Peer // zero if it has no certificate
	arrived func()        // gives back the room that a large body held on its way; may be nil
}

func (g *gateway) apiServer() *hop.Server {
	routes := g.routes()
	return hop.NewServer(hop.ServerConfig{
		Accept: func(conn *hop.Conn) error {
			c := &client{peer: takePeer(conn.TLS().PeerCertificates)}
			c.address, _, _ = net.SplitHostPort(conn.RemoteAddr().String())
			conn.Peer = c
			return nil
		},
		Screen: func(ctx context.Context, head *hop.Request) *hop.Response { return g.screen(ctx, head, routes) },
		Handler: hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
			return g.serveRoute(ctx, req, routes), nil
		}),
		BodyTimeout: 30 * time.Second,
		IdleBuffer:  1 << 10, // a request for a DET fits
		Logger:      g.Logger,
	})
}

func clientOf(ctx context.Context) *client { return hop.ConnOf(ctx).Peer.(*client) }

// screen admits a large request before its body, so that none is read in vain. Its ctx is the connection's.
func (g *gateway) screen(ctx context.Context, head *hop.Request, routes map[string]route) *hop.Response {
	r, err := g.admitRequest(ctx, head, routes)
	if err != nil {
		return g.respond(r, nil, err)
	}
	leave := sync.OnceFunc(func() { g.leave(r) })
	stop := context.AfterFunc(ctx, leave)
	clientOf(ctx).arrived = func() { stop(); leave() }
	hop.ConnOf(ctx).LimitBody(r.route.maxBody, func() *hop.Response {
		leave()
		return g.respond(r, nil, wire.Refuse(wire.TooLarge, "the body is larger than this route's %d bytes", r.route.maxBody))
	})
	return nil
}

// serveRoute admits a request also if screen has, because a body can take long.
func (g *gateway) serveRoute(ctx context.Context, req *hop.Request, routes map[string]route) *hop.Response {
	if c := clientOf(ctx); c.arrived != nil {
		c.arrived()
		c.arrived = nil
	}
	r, err := g.admitRequest(ctx, req, routes)
	if err != nil {
		return g.respond(r, nil, err)
	}
	defer g.leave(r)
	if r.peer.Kind == identity.Operator {
		if err := r.admitOperator(req.Body); err != nil {
			return g.respond(r, nil, err)
		}
	}
	answer, err := r.route.serve(r, req.Body)
	return g.respond(r, answer, err)
}

// admitRequest makes the checks that need no body. Unless it returns an error, leave must follow.
func (g *gateway) admitRequest(ctx context.Context, head *hop.Request, routes map[string]route) (r *request, err error) {
	c := clientOf(ctx)
	r = &request{ctx: ctx, state: g.state.Current(), header: head.Header, started: g.Now(), address: c.address}
	if r.url, err = url.ParseRequestURI(head.Path); err != nil {
		r.url = new(url.URL)
	}
	var ok bool
	if r.route, ok = routes[r.url.Path]; !ok || head.Method != http.MethodPost && head.Method != http.MethodGet {
		return r, wire.Refuse(wire.NotFound, "the gateway has no such route")
	}
	if r.elsewhere = g.cutOff(); r.elsewhere {
		return r, wire.Refuse(wire.GatewayUnavailable, "this gateway has lost its database, so nothing was done; try again, or try another").Because(errCutOff.Error())
	}
	if r.route.audience != "" {
		r.peer = c.peer
		if err := g.authenticate(r); err != nil {
			return r, err
		}
	}
	if !g.inflight.Enter(r.asker()) {
		return r, wire.Refuse(wire.RateLimited, "this caller has %d requests under way at the gateway; slow down", maxRequestsPerCaller)
	}
	if r.route.maxBody > maxRequest && !g.uploads.Enter(r.peer.Instance) {
		g.inflight.Leave(r.asker())
		return r, wire.Refuse(wire.RateLimited, "this instance has %d large requests under way; send one at a time", maxUploadsPerInstance)
	}
	return r, nil
}

func (g *gateway) leave(r *request) {
	g.inflight.Leave(r.asker())
	if r.route.maxBody > maxRequest {
		g.uploads.Leave(r.peer.Instance)
	}
}

// asker names whom a request counts against.
func (r *request) asker() string { return cmp.Or(r.peer.ID.String(), r.address) }

// authenticate lets a revoked instance ship its log, since its last records are the ones most wanted.
func (g *gateway) authenticate(r *request) error {
	if r.peer.Kind != r.route.audience {
		return wire.Refuse(wire.PolicyDenied, "this route needs a client certificate of the kind %s", r.route.audience)
	}
	if err := g.identity.source.Check(r.peer, r.started); err != nil {
		return wire.Refuse(wire.StaleState, "%v; renew it and connect again", err)
	}
	if r.peer.Kind == identity.Node && r.state.Denials.HasInstance(r.peer.Name, r.peer.Instance) && r.url.Path != wire.PathAudit {
		return wire.Refuse(wire.Revoked, "instance %s of %s is revoked; ask an operator", r.peer.Instance, r.peer.Name)
	}
	return nil
}

// respond gives the answer or, if there is an error, records and gives a refusal.
func (g *gateway) respond(r *request, answer any, err error) *hop.Response {
	status := http.StatusOK
	if err != nil {
		refusal := g.refuse(r, err)
		answer, status = wire.Failure{Error: refusal}, statusOf(refusal.Reason)
	}
	now := g.Now()
	g.observer.report(r, answer, now.Sub(r.started))
	body, err := json.Marshal(answer)
	if err != nil {
		g.Logger.Error("could not encode an answer", "route", r.url.Path, "error", err)
		status = http.StatusInternalServerError
	}
	resp := hop.Reply(status, "application/json", append(body, '\n'))
	resp.Header.Set("Date", now.UTC().Format(http.TimeFormat)) // by which `irca check` compares clocks
	if r.elsewhere {
		resp.Header.Set(api.ElsewhereHeader, "1")
		hop.ConnOf(r.ctx).CloseAfterResponse() // so that a balancer can choose anew
	}
	return resp
}

func (g *gateway) refuse(r *request, err error) *wire.Refusal {
	refusal := wire.AsRefusal(err, wire.GatewayUnavailable, "the gateway cannot use its store or its log; try again, and see the gateway's log if it lasts")
	if refusal.Reason == wire.GatewayUnavailable {
		if !g.cutOff() {
			g.Logger.Error("could not serve a request", "route", r.url.Path, "error", err)
		}
		r.elsewhere = r.elsewhere || g.sharing != nil && api.Repeatable(r.url.Path)
	}
	record := r.record(audit.Refused)
	record.ID, record.Capability, record.Reason, record.Detail = refusal.ID, r.subject, refusal.Reason, cmp.Or(refusal.Cause, refusal.Message)
	record.TraceID, record.Parent = r.trace, r.parent
	g.audit.Refusal(record)
	return refusal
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
