package mint

import (
	"maps"
	"slices"
	"sync"
	"time"

	"irca/gateway/registry"
	"irca/identity/det"
	"irca/internal/wire"
)

// twinWindow is a ledger's minute for identical calls, after the last moment at which a DET can be used.
const twinWindow = time.Minute + det.Lifetime + det.Skew

// twins keeps a caller's critical calls without a key on one instance, since only the
// ledger that saw a call can refuse its twin. A restart of the gateway forgets them.
type twins struct {
	mu    sync.Mutex
	homes map[string]home // by placement key
	swept time.Time
}

type home struct {
	instance, decision string
	until, before      time.Time // with that decision, and without it
}

// release takes back a decision that had no effect.
func (t *twins) release(key []byte, decision string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.undo(key, decision)
}

func (t *twins) undo(key []byte, decision string) {
	if h := t.homes[string(key)]; decision != "" && decision == h.decision {
		h.until = h.before
		t.homes[string(key)] = h
	}
}

func (t *twins) route(key []byte, req wire.AuthorizeRequest, routes []registry.Route, decision string, now time.Time) (*registry.Route, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.swept) > twinWindow {
		t.swept = now
		maps.DeleteFunc(t.homes, func(_ string, h home) bool { return now.After(h.until) })
	}
	if t.homes == nil {
		t.homes = map[string]home{}
	}
	t.undo(key, req.Unused)
	h, allowed := t.homes[string(key)], allowedBy(req, routes)
	isHome := func(r registry.Route) bool { return r.Target.Instance == h.instance }
	at := slices.IndexFunc(allowed, isHome)
	var route registry.Route
	switch live := now.Before(h.until); {
	case len(allowed) == 0:
		return pick(req, routes)
	case live && at < 0 && req.Instance != "" && slices.ContainsFunc(routes, isHome):
		// A session cannot move to the calls' home. Refused, it would starve for as long as others keep calling there.
		return pick(req, routes)
	case live && at < 0:
		return nil, wire.Refuse(wire.OutcomeUnknown, "the instance that got your last critical call to %s cannot be reached, so no other can tell whether this one repeats it; "+
			"find out whether that call took effect, then wait two minutes or give this call an idempotency key", req.Capability)
	case live:
		route = allowed[at]
	default:
		route = rendezvous(key, allowed)
	}
	t.homes[string(key)] = home{route.Target.Instance, decision, now.Add(twinWindow), h.until}
	return &route, nil
}
