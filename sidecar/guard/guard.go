// Package guard decides whether a request may reach the upstream. It knows
// nothing of HTTP, so that any proxy can put it in front of a server.
//
// Admit runs every check and consumes nothing. Dispatch then spends the token,
// claims the key, pays the rate and the approval, and writes the record.
// Only after that may a byte go upstream.
package guard

import (
	"context"
	"sync/atomic"
	"time"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/api"
	"irca/internal/audit"
	"irca/internal/inflight"
	"irca/internal/metrics"
	"irca/internal/policy"
	"irca/internal/rate"
	"irca/internal/telemetry"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/ledger"
	"irca/sidecar/mcp"
	"irca/xds"
)

const (
	// DefaultMaxInFlight is how many requests and streams one calling node may have open.
	DefaultMaxInFlight = 1024

	// catchUp is how long a request waits for state that the gateway has already sent.
	catchUp = time.Second

	// The rules for critical calls.
	maxSilence      = 5 * time.Second
	duplicateWindow = time.Minute
)

// Config is what a Guard works with.
type Config struct {
	Node, Instance, Boot string
	Channels             []string // narrows what the policy grants
	MaxInFlight          int

	Identity *identity.Source
	Gateway  api.Gateway
	State    *xds.Holder
	Audit    *audit.Log
	Ledger   *ledger.Ledger
	Metrics  *metrics.Ingress  // optional
	Tracer   *telemetry.Tracer // optional
	Now      func() time.Time
}

// A Guard is safe for concurrent use.
type Guard struct {
	Config
	Freshness Freshness

	issuer, audience, sessionAction string
	narrowed                        []string // Channels, spelt

	catalogue    atomic.Pointer[Catalogue]
	offers       atomic.Pointer[offers]
	verified     tokenCache
	spent        *ledger.Spent
	inflight     *inflight.Limiter
	userInflight *inflight.Limiter // by owner
	open         passes
	rates        rate.Limiter // of scoped calls
}

// New returns a guard with an empty catalogue.
func New(config Config) *Guard {
	domain := config.Identity.TrustDomain()
	g := &Guard{
		Config:        config,
		Freshness:     Freshness{wake: make(chan struct{}, 1)},
		issuer:        identity.ID(domain, identity.Gateway, ""),
		audience:      identity.Audience(domain, config.Node, config.Instance),
		sessionAction: wire.SessionAction(config.Node),
		narrowed:      policy.Channels(config.Channels),
		spent:         ledger.NewSpent(config.Now),
		inflight:      inflight.New(config.MaxInFlight),
		userInflight:  inflight.New(maxUserInFlight),
	}
	g.catalogue.Store(&Catalogue{})
	return g
}

// A Request is a message and the credentials that came with it.
type Request struct {
	Peer        *identity.Peer
	Token, Salt string
	Trace       telemetry.Origin // where its span begins

	Message *mcp.Message
	Resumed *Origin // of the stream that it resumes, if any

	Agent   *a2a.Request // in place of Message
	Seeking bool         // another instance may have its context
}

func (r Request) message() message {
	if r.Agent != nil {
		return agentMessage{r.Agent, r.Seeking}
	}
	return mcpMessage{r.Message}
}

// Admit returns a pass or a refusal. The pass must be closed.
func (g *Guard) Admit(ctx context.Context, r Request) (*Pass, error) {
	if !g.inflight.Enter(r.Peer.Name) {
		return nil, wire.Refuse(wire.RateLimited, "%s has %d requests open at this instance; wait for some to finish", r.Peer.Name, g.inflight.Limit())
	}
	p := &Pass{guard: g, peer: r.Peer, Token: r.Token, message: r.message(), mcp: r.Message, resumed: r.Resumed}
	if r.Resumed != nil {
		p.needs = r.Resumed.Needs
	}
	p.times.Arrived = g.Now()
	err := g.check(ctx, r, p)
	if p.observe(r.Trace); err != nil {
		defer p.Close()
		return nil, p.Refused(err)
	}
	return p, nil
}

// Denied is a refusal with what was asked for, and the claims if their signature was good.
type Denied struct {
	error
	message  message
	claims   *det.Claims
	revision uint64 // under which it was refused, if the checks came that far
}

func (d *Denied) Unwrap() error { return d.error }

func (g *Guard) check(ctx context.Context, r Request, p *Pass) (err error) {
	now, state := g.Now(), g.State.State()
	if err := g.Identity.Check(*r.Peer, now); err != nil {
		return wire.Refuse(wire.StaleState, "%v; renew it and connect again", err)
	}
	if err := g.checkParties(state, r.Peer); err != nil {
		return err
	}
	if p.Claims, err = g.verify(state, r.Token); err != nil {
		return err
	}
	if err := g.checkClaims(p.Claims, r.Peer, now); err != nil {
		return err
	}
	if err := g.admitUser(p); err != nil {
		return err
	}
	if err := g.checkAction(r, p); err != nil {
		return err
	}
	if err := g.catchUp(ctx, state, p); err != nil {
		return err
	}
	if err := p.message.findNeeds(p); err != nil {
		return err
	}
	p.tie(ctx)

	// From here on Enforce sees the pass, and the state is read after that, so
	// no change can fall between this check and the next.
	g.open.add(p)
	if latest := g.State.State(); latest.Edition != state.Edition { // the token's key may be gone
		state = latest
		if _, err := g.verify(state, r.Token); err != nil {
			return err
		}
	}
	p.revision = state.Revision
	if err := g.permitted(state, p); err != nil {
		return err
	}
	if p.Claims.Effect == wire.Critical && now.Sub(state.Heard) > maxSilence {
		return wire.Refuse(wire.StaleState, "%s is critical, and its ingress has not heard from the gateway in %v; try again later", p.Claims.Action, maxSilence)
	}
	return p.message.vet(state, p)
}

// checkAction ties the token to this message.
func (g *Guard) checkAction(r Request, p *Pass) error {
	claims, m := p.Claims, p.message
	if err := m.ungoverned(claims.Action == g.sessionAction); err != nil {
		return err
	}
	name := m.capability()
	if name == "" {
		if claims.Action != g.sessionAction {
			return wire.Refuse(wire.ParamsMismatch, "this DET permits %s, not a session; ask /authorize for one with \"node\"", claims.Action)
		}
		return nil
	}
	// Until the token is known to name this tool, nothing may depend on whether the tool exists.
	if capability, err := wire.ParseCapability(claims.Action); err != nil || capability != (wire.Capability{Node: g.Node, Name: name}) {
		return wire.Refuse(wire.ParamsMismatch, "this DET permits %s and nothing else; get one for the call that you make", claims.Action)
	}
	if claims.Binding == wire.Scoped {
		return nil
	}
	salt, err := det.ParseSalt(r.Salt)
	if err != nil {
		return wire.Refuse(wire.ParamsMismatch, "the %s header must hold the salt of the DET's params_digest", det.SaltHeader)
	}
	if det.Digest(salt, m.canonical()) != claims.ParamsDigest {
		return wire.Refuse(wire.ParamsMismatch, "the arguments are not those that this DET was issued for; get a new DET for the new arguments")
	}
	return nil
}

// catchUp waits for a state at least as new as the token, and finds the token's tool in it.
func (g *Guard) catchUp(ctx context.Context, state *xds.State, p *Pass) error {
	var current *offer
	name := p.message.capability()
	caughtUp := func(s *xds.State) bool {
		if name != "" {
			current = g.offersUnder(s).byName[name]
		}
		// Pins travel without a revision, so a first catalogue may be callable before they arrive.
		return s.Revision >= p.Claims.Revision && (len(s.Node.Pins) > 0 || s.Node.Policy == nil)
	}
	if !caughtUp(state) {
		ctx, cancel := context.WithTimeout(ctx, catchUp)
		defer cancel()
		var ok bool
		if state, ok = g.State.Await(ctx, caughtUp); !ok {
			return wire.Refuse(wire.StaleState, "the ingress is at revision %d and the DET at %d; try again in a moment", state.Revision, p.Claims.Revision)
		}
	}
	if state.Node.Policy == nil {
		return wire.Refuse(wire.PolicyDenied, "%s is no longer in the policy; ask an operator", g.Node)
	}
	if name == "" {
		return nil
	}
	if current == nil || current.Digest != p.Claims.SchemaDigest {
		return wire.Refuse(wire.SchemaChanged, "the definition of %s has changed since this DET was issued; look it up again", p.Claims.Action)
	}
	p.Tool = current.Tool
	return nil
}

// Audience names this instance, as a DET for it does.
func (g *Guard) Audience() string { return g.audience }
