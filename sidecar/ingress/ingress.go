// Package ingress is the proxy in front of a server: it terminates mTLS, asks
// the guard, and relays the answer as it comes.
package ingress

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/chain"
	"irca/sidecar/guard"
	"irca/sidecar/inspect"
	"irca/sidecar/ledger"
	"irca/sidecar/mcp"
	"irca/sidecar/upstream"
	"irca/xds"
)

// DecisionHeader gives the upstream the id under which the mesh recorded a request.
const DecisionHeader = "Irca-Decision"

// Config is what an Ingress works with.
type Config struct {
	Guard    *guard.Guard
	Upstream hop.Handler
	Secret   []byte // stays the same across restarts
	Logger   *slog.Logger

	// InspectAuthorization gives the Authorization header for inspection services. It is optional.
	InspectAuthorization func() (string, error)

	// PerCaller says that each caller has a server to itself, so that two may get the same task id.
	PerCaller bool

	// Chains keeps the calls to an agent, or to a server that Delegates, as parents of their own calls. It is optional.
	Chains    *chain.Table
	Delegates bool

	// Unreachable is called when the upstream could not be reached.
	Unreachable func()
}

// An Ingress serves on the listeners given to Serve.
type Ingress struct {
	*hop.Server
	Config
	sessions  sessionSeal
	streams   streamSeal
	inspector *inspect.Client
}

// New returns an ingress that is not listening yet.
func New(config Config) *Ingress {
	in := &Ingress{Config: config, sessions: newSessionSeal(config.Secret), streams: newStreamSeal(config.Secret)}
	if g := config.Guard; config.Chains == nil {
		in.Chains = chain.NewTable(g.Instance, 0, g.State, g.Now)
	}
	in.inspector = inspect.NewClient(config.InspectAuthorization)
	in.Server = hop.NewServer(hop.ServerConfig{
		Handler:     hop.HandlerFunc(in.do),
		EndsOwnWork: true, // with the pass
		TLS:         config.Guard.Identity.ServerTLS(identity.OfKind(identity.Node)),
		MaxBody:     mcp.MaxRequest,
		TooLarge:    mcp.TooLarge,
		Logger:      config.Logger,
		Accept: func(c *hop.Conn) error {
			peer, err := identity.PeerOf(c.TLS().PeerCertificates)
			c.Peer = &peer
			return err
		},
	})
	return in
}

// Enforce cuts the requests, streams and connections that s no longer permits.
func (in *Ingress) Enforce(s *xds.State) {
	in.Guard.Enforce(s)
	in.CloseIf(func(c *hop.Conn) bool {
		peer := c.Peer.(*identity.Peer)
		return s.Denials.HasInstance(peer.Name, peer.Instance)
	})
}

func (in *Ingress) do(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	return in.ServePeer(ctx, hop.ConnOf(ctx).Peer.(*identity.Peer), req), nil
}

// ServePeer answers one request from a peer whose certificate has been verified. The response's body must be closed.
func (in *Ingress) ServePeer(ctx context.Context, peer *identity.Peer, req *hop.Request) *hop.Response {
	if strings.HasPrefix(req.Path, a2a.Path) {
		return in.doAgent(ctx, peer, req)
	}
	if in.isOwnEgress(peer, req) {
		return in.Chains.Answer(ctx, req)
	}
	message, err := mcp.ParseRequest(req)
	if err == nil {
		var resp *hop.Response
		if resp, err = in.serve(ctx, peer, req, message); err == nil {
			return resp
		}
	}
	return message.Refuse(in.Guard.Record(peer, err))
}

func (in *Ingress) serve(ctx context.Context, peer *identity.Peer, req *hop.Request, m *mcp.Message) (*hop.Response, error) {
	out := mcp.Forward(req)
	resumed, err := in.streams.open(out, peer.Name)
	if err != nil {
		return nil, err
	}
	pass, err := in.Guard.Admit(ctx, guard.Request{Peer: peer, Token: req.Header.Get(det.Header), Salt: req.Header.Get(det.SaltHeader), Message: m, Resumed: resumed, Trace: in.originOf(req.Header, m)})
	if err != nil {
		return nil, err
	}
	resp, relayed, err := in.answer(pass, peer, out, m)
	if !relayed {
		defer pass.Close()
	}
	if err != nil {
		return nil, pass.Refused(err)
	}
	// A modern call's stream has no ids, and no news but of the call.
	if relayed && (m.Version == "" || m.Method == mcp.MethodListen) {
		in.editEvents(resp, pass, peer.Name, cmp.Or(resp.Header.Get(mcp.SessionHeader), req.Header.Get(mcp.SessionHeader)))
	}
	return resp, nil
}

// answer serves an admitted request. If it relays the upstream's answer, closing that closes the pass.
func (in *Ingress) answer(pass *guard.Pass, peer *identity.Peer, out *hop.Request, m *mcp.Message) (resp *hop.Response, relayed bool, err error) {
	if err := in.sessions.open(&out.Header, pass.Owner()); err != nil {
		return nil, false, err
	}
	if m.Method == mcp.MethodOutcome {
		resp, err = lookup(pass, m)
		return resp, false, err
	}
	inspection, err := in.vet(pass, peer, out, m)
	if err == nil {
		err = in.handOn(pass, peer, out, m)
	}
	if err == nil && pass.NeedsDispatch() {
		resp, err = dispatch(pass, inspection, m)
	}
	if resp != nil || err != nil {
		return resp, false, err
	}
	if resp, err = in.ask(pass, peer, out, m); err != nil {
		return nil, false, err
	}
	resp.Body = in.watch(resp, pass, m) // first, so that the ledger has the server's own answer
	inspection.checkAnswer(resp)
	return resp, true, nil
}

// vet makes the checks that the guard cannot, since they need headers, the server or a service. It consumes nothing.
func (in *Ingress) vet(pass *guard.Pass, peer *identity.Peer, out *hop.Request, m *mcp.Message) (*inspection, error) {
	if pass.Tool != nil {
		if err := mcp.CheckMirrors(out.Header, pass.Tool.Mirrors, m.Arguments()); err != nil {
			return nil, err
		}
	}
	if m.Method == mcp.MethodCallTool && pass.Claims.Effect == wire.Critical {
		if err := in.confirm(pass, in.aside(pass, peer, out), m); err != nil {
			return nil, err
		}
	}
	inspection, err := in.inspection(pass, peer, out, m)
	if err != nil {
		return nil, err
	}
	return inspection, inspection.checkRequest()
}

// dispatch returns the answer to a call that has run before, or nil if the request is to go upstream.
func dispatch(pass *guard.Pass, inspection *inspection, m *mcp.Message) (*hop.Response, error) {
	stored, err := pass.Dispatch()
	if stored == nil {
		return nil, err
	}
	if m.ID == nil {
		return hop.Reply(http.StatusAccepted, "", nil), nil
	}
	frame, _ := jsonrpc.Scan(stored.Message)
	message := jsonrpc.AppendLine(nil, stored.Message, jsonrpc.Edit{At: frame.ID, With: m.ID})
	return hop.Reply(http.StatusOK, mcp.JSON, inspection.checkStored(message)), nil
}

// ask gets the upstream's answer, without what would tell of hidden things.
func (in *Ingress) ask(pass *guard.Pass, peer *identity.Peer, out *hop.Request, m *mcp.Message) (*hop.Response, error) {
	if m.Class() == mcp.List {
		list := &liveList{pass: pass, message: m, mayHear: in.mayHear, send: func(body []byte) (*hop.Response, error) {
			return in.relay(pass, peer, &hop.Request{Method: out.Method, Path: out.Path, Header: slices.Clone(out.Header), Body: body})
		}}
		return list.start()
	}
	resp, err := in.relay(pass, peer, out)
	if err == nil && (m.Method == mcp.MethodReadResource || m.Method == mcp.MethodSubscribe) && saysAbsent(resp) {
		resp.Body.Close()
		pass.Answered(ledger.Outcome{})
		return nil, m.NoSuchResource(m.Name, "the server says so")
	}
	return resp, err
}

func callerOf(pass *guard.Pass, peer *identity.Peer) upstream.Caller {
	return upstream.Caller{Node: peer.ID.String(), User: pass.Claims.UserName()}
}

// send tells the upstream who is calling.
func (in *Ingress) send(pass *guard.Pass, peer *identity.Peer, out *hop.Request) (*hop.Response, error) {
	if (in.Delegates || pass.Delegation != nil) && !pass.IsParent() {
		chain.Drop(out) // passed on, the caller's own could name another's call as the parent
	}
	out.Header = append(callerOf(pass, peer).AppendTo(out.Header), hop.Field{Name: DecisionHeader, Value: pass.Claims.DecisionID})
	pass.Sending()
	resp, err := in.Upstream.Do(pass.Context(), out)
	if err == nil {
		pass.Hearing()
	}
	return resp, err
}

func (in *Ingress) relay(pass *guard.Pass, peer *identity.Peer, out *hop.Request) (*hop.Response, error) {
	resp, err := in.send(pass, peer, out)
	if err != nil {
		return nil, in.failure(pass, err)
	}
	if mcp.SessionLost(out, resp) {
		pass.NotSent()
	}
	mcp.TrimResponse(resp)
	in.sessions.seal(&resp.Header, pass.Owner())
	return resp, nil
}

func (in *Ingress) failure(pass *guard.Pass, err error) error {
	notSent := errors.Is(err, hop.ErrNotSent)
	if notSent {
		pass.NotSent()
	}
	if pass.Context().Err() == nil {
		in.Logger.Warn("the upstream failed", "decision", pass.Claims.DecisionID, "error", err)
		in.Unreachable()
	}
	if err = pass.CutShort(err); !notSent && pass.Writes() {
		return wire.Refuse(wire.OutcomeUnknown, "%s got the call and gave no answer; find out whether it took effect before you repeat it", in.Guard.Node).Because(err.Error())
	}
	return wire.AsRefusal(err, wire.UpstreamUnavailable, "the server behind "+in.Guard.Node+" cannot be reached; try again later")
}

func lookup(pass *guard.Pass, m *mcp.Message) (*hop.Response, error) {
	status, err := pass.Lookup()
	if err != nil {
		return nil, err
	}
	return m.Answer(jsonrpc.Object{}.WithText("state", status.State).WithText("decision_id", status.DecisionID)), nil
}
