package egress

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"irca/identity/det"
	"irca/internal/wire"
)

const (
	// A DET's times are whole seconds, so it is up to a second older than it looks.
	scopedUse     = det.Lifetime - time.Second
	scopedRefresh = det.Lifetime / 2

	maxReplicas = 8 // over which one egress spreads its scoped reads

	// maxScopes bounds what actors and purposes, which the agent chooses, add to the cache. Past it each call gets its own DET.
	maxScopes = 10_000

	// A gateway whose heartbeats have stopped is still asked, but not waited for long.
	silentAfter, silentTimeout = 5 * time.Second, time.Second
)

// A scope is what a scoped DET permits: a capability or a node's session, for one actor and purpose.
type scope struct {
	capability, node string
	behalf           wire.Behalf
}

func scopeOf(req wire.AuthorizeRequest) scope { return scope{req.Capability, req.Node, req.Behalf()} }

// scopedCache holds the scoped DETs, with which reads need no gateway.
type scopedCache struct {
	mu     sync.Mutex
	scopes map[scope]*scopedDETs
	swept  time.Time
}

type scopedDETs struct {
	held     []heldDET // at most one per instance
	replicas int
	toppedUp time.Time
}

type heldDET struct {
	*wire.Authorization
	asked    time.Time // by this clock, which need not agree with the gateway's
	revision uint64
}

// cachedDET returns a live DET that fits req, and whether it is from the current
// revision. It keeps the cache ahead of need in the background.
func (e *Egress) cachedDET(ctx context.Context, req wire.AuthorizeRequest) (_ *wire.Authorization, current bool) {
	if req.Lookup || req.Parent != "" { // a child's DET has to name its own chain
		return nil, false
	}
	now, c := e.Now(), &e.scoped
	c.mu.Lock()
	defer c.mu.Unlock()
	dets := c.scopes[scopeOf(req)]
	if dets == nil {
		return nil, false
	}
	dets.held = slices.DeleteFunc(dets.held, func(h heldDET) bool { return age(h.asked, now) >= scopedUse })
	var chosen *heldDET
	fitting := 0
	for i, h := range dets.held {
		if (req.Instance == "" || req.Instance == h.Target.Instance) && !slices.Contains(req.Avoid, h.Target.Instance) {
			if fitting++; rand.IntN(fitting) == 0 {
				chosen = &dets.held[i]
			}
		}
	}
	if chosen == nil {
		return nil, false
	}
	next := req.Behalf().Request()
	next.Capability, next.Node, next.Channels = req.Capability, req.Node, req.Channels
	switch {
	case now.Sub(dets.toppedUp) < time.Second:
	case now.Sub(chosen.asked) >= scopedRefresh:
		next.Instance = chosen.Target.Instance
		dets.toppedUp = now
		go e.topUp(ctx, next, chosen.Authorization)
	case len(dets.held) < min(dets.replicas, maxReplicas):
		for _, h := range dets.held {
			next.Avoid = append(next.Avoid, h.Target.Instance)
		}
		dets.toppedUp = now
		go e.topUp(ctx, next, nil)
	}
	return chosen.Authorization, chosen.revision == e.State.State().Revision
}

func (e *Egress) topUp(ctx context.Context, req wire.AuthorizeRequest, replaced *wire.Authorization) {
	if _, err := e.mint(context.WithoutCancel(ctx), req); replaced != nil && !wire.IsRefusal(err, wire.GatewayUnavailable) {
		e.scoped.drop(replaced)
	}
}

// mint asks the gateway for a DET, and keeps it if it is scoped.
func (e *Egress) mint(ctx context.Context, req wire.AuthorizeRequest) (*wire.Authorization, error) {
	state := e.State.State()
	held := heldDET{new(wire.Authorization), e.Now(), state.Revision}
	if held.asked.Sub(state.Heard) > silentAfter {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, silentTimeout)
		defer cancel()
	}
	err := e.ask(ctx, wire.PathAuthorize, req, held.Authorization)
	if err == nil && held.Binding == wire.Scoped && req.Parent == "" {
		e.scoped.put(scopeOf(req), held)
	}
	return held.Authorization, err
}

func (c *scopedCache) put(s scope, held heldDET) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.scopes == nil {
		c.scopes = map[scope]*scopedDETs{}
	}
	if held.asked.Sub(c.swept) > det.Lifetime {
		c.swept = held.asked
		for s, dets := range c.scopes {
			if !slices.ContainsFunc(dets.held, func(h heldDET) bool { return held.asked.Sub(h.asked) < scopedUse }) {
				delete(c.scopes, s)
			}
		}
	}
	if c.scopes[s] == nil {
		if len(c.scopes) >= maxScopes && s.behalf != (wire.Behalf{}) {
			return
		}
		c.scopes[s] = new(scopedDETs)
	}
	dets := c.scopes[s]
	dets.replicas = held.Replicas
	dets.held = append(slices.DeleteFunc(dets.held, func(h heldDET) bool {
		return h.Target.Instance == held.Target.Instance || h.revision < held.revision
	}), held)
}

// drop forgets a DET that has stopped working.
func (c *scopedCache) drop(a *wire.Authorization) {
	if a.Binding != wire.Scoped {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, dets := range c.scopes {
		dets.held = slices.DeleteFunc(dets.held, func(h heldDET) bool { return h.Authorization == a })
	}
}
