// Package egress is the local agent's door to the mesh: MCP and A2A endpoints
// behind which it discovers, gets DETs and calls other nodes over mTLS.
package egress

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"irca/identity"
	"irca/internal/api"
	"irca/internal/hop"
	"irca/internal/inflight"
	"irca/internal/metrics"
	"irca/internal/telemetry"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/chain"
	"irca/sidecar/mcp"
	"irca/xds"
)

// The paths that an egress serves, besides /mcp/NODE.
const (
	PathTools = "/mcp"     // find_tools and call_tool
	PathAll   = "/mcp/all" // every visible tool
)

// IdempotencyHeader gives a call's idempotency key where the call has no argument for it.
const IdempotencyHeader = "Idempotency-Key"

// gatewayTimeout is how long a call waits for a gateway that is silent rather than gone.
const gatewayTimeout = 5 * time.Second

// Config is what an Egress works with.
type Config struct {
	Channels []string // narrows what the policy grants
	Gateway  api.Gateway
	Identity *identity.Source
	State    *xds.Holder
	Now      func() time.Time
	Logger   *slog.Logger
	Metrics  *metrics.Egress   // optional
	Tracer   *telemetry.Tracer // optional

	Node    string
	IsAgent bool         // the node is an A2A agent
	Chains  chain.Finder // of the calls that the node serves; nil if it has no ingress

	// Settled, if set, holds requests to the gateway until it is closed, so that
	// a first list has the servers that are about to start.
	Settled <-chan struct{}
}

// An Egress is safe for concurrent use.
type Egress struct {
	Config
	peers       peers
	scoped      scopedCache
	disclosures disclosures
	sessions    sessions
	running     running
	lastList    atomic.Pointer[toolList]
	changes     changes

	userRequests *inflight.Limiter

	levels     levels
	questions  questions
	lastToken  atomic.Uint64
	sseClients sync.Map // of sseClient, by its bridge's id

	streams    context.Context // of the streams that belong to no call
	endStreams context.CancelFunc
}

// New returns an egress, which serves through Handler or ServeStdio.
func New(config Config) *Egress {
	e := &Egress{Config: config, peers: peers{identity: config.Identity, state: config.State}, userRequests: inflight.New(maxUserRequests)}
	e.sessions.open = map[party]*conversation{}
	e.questions.open = map[string]*question{}
	e.streams, e.endStreams = context.WithCancel(context.Background())
	return e
}

// EndStreams cuts the streams that belong to no call, which would never end by themselves.
func (e *Egress) EndStreams() { e.endStreams() }

// Reconnect makes later calls use new connections, and so the current SVID.
func (e *Egress) Reconnect() { e.peers.reconnect() }

// Enforce cuts the connections to instances that s says are revoked.
func (e *Egress) Enforce(s *xds.State) {
	e.peers.closeIf(func(p peer) bool { return s.Denials.HasInstance(p.node, p.instance) })
}

// Close ends the egress's sessions and connections.
func (e *Egress) Close(ctx context.Context) {
	e.endStreams()
	e.sessions.closeIf(ctx, func(*conversation) bool { return true })
	e.peers.closeIf(func(peer) bool { return true })
}

// A request is one message from the local agent.
type request struct {
	*mcp.Message
	http    *hop.Request
	pipe    string      // the id of the bridge that it came through, if any
	behalf  wire.Behalf // what every DET for it says
	trace   chain.Context
	parents chain.Parents
	stdio   bool // its headers were made from the message, and so lack what only a schema can tell
}

// CheckPath reports whether path is an MCP endpoint of an egress.
func CheckPath(path string) error {
	if node, ok := strings.CutPrefix(path, PathTools+"/"); path != PathTools && (!ok || wire.CheckName(node) != nil) {
		return fmt.Errorf("%.100q is not an endpoint: use %s, %s or %[2]s/NODE", path, PathTools, PathAll)
	}
	return nil
}

// refuseAny refuses a request that has not been parsed, in its own protocol.
func refuseAny(req *hop.Request, refusal error) *hop.Response {
	if node, ok := agentAt(req.Path); ok {
		r, _ := a2a.Parse(req, PathAgents+node)
		return r.Refuse(refusal)
	}
	m, _ := mcp.ParseRequest(req)
	return m.Refuse(refusal)
}

func (e *Egress) route(ctx context.Context, req *hop.Request, pipe string) *hop.Response {
	if strings.HasPrefix(req.Path, PathAgents) {
		return e.serveAgent(ctx, req)
	}
	path, query, _ := strings.Cut(req.Path, "?")
	path = strings.TrimSuffix(path, "/")
	if err := CheckPath(path); err != nil {
		return hop.Text(http.StatusNotFound, err.Error())
	}
	if pipe == "" && opensSSE(req) {
		return e.openSSE(ctx, path, req.Header)
	}
	if pipe == "" && query != "" {
		if resp := e.postSSE(ctx, req, path, query); resp != nil {
			return resp
		}
	}
	m, err := mcp.ParseRequest(req)
	if err == nil {
		err = m.Ungoverned()
	}
	r := request{Message: m, http: req, pipe: pipe, stdio: pipe != ""}
	wellFormed := err == nil
	if err == nil {
		r.behalf, err = behalfOf(ctx, req.Header)
	}
	if r.behalf.User {
		r = r.withoutTrace()
	}
	if err == nil {
		err = e.findChain(ctx, &r)
	}
	var resp *hop.Response
	switch refusal, refused := errors.AsType[*wire.Refusal](err); {
	case refused && wellFormed && path == PathTools && m.Method == mcp.MethodCallTool && m.IsRequest():
		return m.Answer(refusalResult(refusal))
	case err != nil:
		if members, isBatch := membersOf(req.Body); isBatch && !isFault(err) {
			resp, err = e.serveBatch(ctx, r, members)
		}
	case m.Method == mcp.MethodOutcome:
		resp, err = e.outcome(ctx, r, path)
	case path == PathTools:
		resp, err = e.serveLocal(ctx, r, meshTools{e})
	case path == PathAll:
		resp, err = e.serveLocal(ctx, r, allTools{e})
	default:
		resp, err = e.serveNode(ctx, r, strings.TrimPrefix(path, PathTools+"/"))
	}
	if err != nil {
		return m.Refuse(err)
	}
	return resp
}

// ask calls the gateway. Every error is a refusal.
func (e *Egress) ask(ctx context.Context, path string, in, out any) error {
	if e.Settled != nil {
		select {
		case <-e.Settled:
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(ctx, gatewayTimeout)
	defer cancel()
	err := e.Gateway.Post(ctx, path, in, out)
	if _, refused := errors.AsType[*wire.Refusal](err); err == nil || refused {
		return err
	}
	e.Logger.Debug("the gateway did not answer", "route", path, "error", err)
	return wire.AsRefusal(err, wire.GatewayUnavailable, "the gateway cannot be reached, so nothing was done; try again later")
}
