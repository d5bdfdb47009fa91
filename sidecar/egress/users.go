package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"irca/internal/hop"
	"irca/internal/wire"
	"irca/sidecar/chain"
	"irca/sidecar/mcp"
	"irca/sidecar/oauth"
)

const (
	// maxUserRequests is how many requests and streams one user may have open at an egress.
	maxUserRequests = 64

	// callGrace is how long a call may outlast its token. To cut one sooner would leave its outcome unknown.
	callGrace = wire.RunOn
)

// NewUserDoor returns the door of an egress that serves the users whom resource admits.
func NewUserDoor(address net.Addr, resource *oauth.Resource, isHTTPS bool) (Door, error) {
	if tcp, isTCP := address.(*net.TCPAddr); !isHTTPS && isTCP && !tcp.IP.IsLoopback() {
		return Door{}, errors.New("tokens would cross the network in the clear: give --acme-domain, or --https-cert and --https-key, or listen on 127.0.0.1 or unix:PATH behind your own proxy")
	}
	if isHTTPS && !strings.HasPrefix(resource.URL(), "https:") {
		return Door{}, errors.New("this egress speaks HTTPS, so --public-url must start with https://")
	}
	return Door{resource: resource, isProxied: !isHTTPS}, nil
}

// A visitor is the sender of a request from outside. The zero visitor is the local agent.
type visitor struct {
	oauth.User
	publicURL string
}

// The visitor travels in the context, so that what a bridge makes of a request has the same one.
type visitorKey struct{}

func visitorOf(ctx context.Context) visitor {
	v, _ := ctx.Value(visitorKey{}).(visitor)
	return v
}

// admitUser returns the sender of req, or else the answer to it.
func (d Door) admitUser(ctx context.Context, req *hop.Request) (visitor, *hop.Response) {
	public := d.resource.URL()
	scheme, _, _ := strings.Cut(public, ":")
	if oauth.Origin(scheme+"://"+req.Host) != public && (!d.isProxied || !isLoopback("//"+req.Host)) {
		return visitor{}, hop.Text(http.StatusForbidden, "the Host header must be that of "+public)
	}
	if origin := req.Header.Get("Origin"); origin != "" && oauth.Origin(origin) != public {
		return visitor{}, hop.Text(http.StatusForbidden, foreignOrigin)
	}
	user, resp := d.resource.Admit(ctx, req, endpointOf)
	if resp != nil {
		return visitor{}, resp
	}
	// With a trace of its choosing, a user could have a node take its work for another user's.
	req.Header.Delete(chain.ParentKey)
	req.Header.Delete(chain.StateKey)
	return visitor{*user, public}, nil
}

// screen returns what keeps strangers from filling the memory with bodies, or nil if the door is not for users.
func (d Door) screen() func(context.Context, *hop.Request) *hop.Response {
	if d.resource == nil {
		return nil
	}
	return func(ctx context.Context, head *hop.Request) *hop.Response {
		_, refusal := d.admitUser(ctx, &hop.Request{Method: head.Method, Path: head.Path, Host: head.Host, Header: slices.Clone(head.Header)})
		return refusal
	}
}

// endpointOf returns the endpoint that serves path, or "".
func endpointOf(path string) string {
	if node, ok := agentAt(path); ok {
		return PathAgents + node
	}
	if path = strings.TrimSuffix(path, "/"); CheckPath(path) == nil {
		return path
	}
	return ""
}

func (e *Egress) serveUser(ctx context.Context, door Door, req *hop.Request) *hop.Response {
	v, refusal := door.admitUser(ctx, req)
	if refusal != nil {
		return refusal
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, visitorKey{}, v), v.Until.Add(callGrace).Sub(e.Now()))
	resp := e.serve(ctx, req, "")
	if resp.Body = (afterClose{resp.Body, cancel}); mcp.IsEventStream(resp) {
		resp.Body = expiring{resp.Body}
	}
	return resp
}

// An expiring stream ends, and does not break off, when its token's time is up.
type expiring struct{ io.ReadCloser }

func (s expiring) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	if errors.Is(err, context.DeadlineExceeded) {
		err = io.EOF
	}
	return n, err
}

// serve counts a user's requests here and not at the door, since a batch or an HTTP+SSE stream holds many.
func (e *Egress) serve(ctx context.Context, req *hop.Request, pipe string) *hop.Response {
	user := visitorOf(ctx).Subject
	if user == "" {
		return e.route(ctx, req, pipe)
	}
	share := e.userRequests.EnterShare(user, func() bool {
		m, err := mcp.ParseRequest(req)
		return err == nil && m.WindsDown()
	})
	if share == "" {
		return refuseAny(req, wire.Refuse(wire.RateLimited, "you have %d requests open at this egress; wait for some to finish", maxUserRequests))
	}
	resp := e.route(ctx, req, pipe)
	resp.Body = afterClose{resp.Body, sync.OnceFunc(func() { e.userRequests.Leave(share) })}
	return resp
}

// withoutTrace is what admitUser does to the headers, for _meta.
func (r request) withoutTrace() request {
	if !r.Meta().Get(chain.ParentKey).Exists() && !r.Meta().Get(chain.StateKey).Exists() {
		return r
	}
	return r.withMeta(without(r.Meta(), chain.ParentKey, chain.StateKey))
}
