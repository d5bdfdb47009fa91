package mint

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"irca/gateway/registry"
	"irca/gateway/store"
	"irca/identity/det"
	"irca/internal/wire"
)

// twinWindow is a ledger's minute for identical calls, after the last moment at which a DET can be used.
const twinWindow = time.Minute + det.Lifetime + det.Skew

// twins keeps a caller's critical calls without a key on one instance, since only the
// ledger that saw a call can refuse its twin. A lone gateway forgets them when it restarts.
type twins struct {
	mu    sync.Mutex
	homes map[string]home // by placement key, unless the store is shared
	swept time.Time
}

type home struct {
	Instance, Decision string
	Until, Before      time.Time // with that decision, and without it
}

// edit changes the home of a key while no other request does. The change counts even if it ends in a refusal.
func (t *twins) edit(s *store.Store, key []byte, now time.Time, change func(*home)) error {
	if s.Shared() {
		return s.EditNote("home "+string(key), func(saved []byte) (_ []byte, _ time.Time, err error) {
			var h home
			if saved != nil {
				if err := json.Unmarshal(saved, &h); err != nil {
					return nil, now, err
				}
			}
			change(&h)
			saved, err = json.Marshal(h)
			return saved, h.Until, err
		})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.swept) > twinWindow {
		t.swept = now
		maps.DeleteFunc(t.homes, func(_ string, h home) bool { return now.After(h.Until) })
	}
	if t.homes == nil {
		t.homes = map[string]home{}
	}
	h := t.homes[string(key)]
	change(&h)
	t.homes[string(key)] = h
	return nil
}

// release takes back a decision that had no effect.
func (t *twins) release(s *store.Store, key []byte, decision string, now time.Time) error {
	return t.edit(s, key, now, func(h *home) { h.undo(decision) })
}

func (h *home) undo(decision string) {
	if decision != "" && decision == h.Decision {
		h.Until = h.Before
	}
}

func (t *twins) route(s *store.Store, key []byte, req wire.AuthorizeRequest, routes []registry.Route, decision string, now time.Time) (route *registry.Route, refusal error) {
	if err := t.edit(s, key, now, func(h *home) { route, refusal = h.route(key, req, routes, decision, now) }); err != nil {
		return nil, err
	}
	return route, refusal
}

func (h *home) route(key []byte, req wire.AuthorizeRequest, routes []registry.Route, decision string, now time.Time) (*registry.Route, error) {
	h.undo(req.Unused)
	allowed := allowedBy(req, routes)
	isHome := func(r registry.Route) bool { return r.Target.Instance == h.Instance }
	at := slices.IndexFunc(allowed, isHome)
	var route registry.Route
	switch live := now.Before(h.Until); {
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
	*h = home{route.Target.Instance, decision, now.Add(twinWindow), h.Until}
	return &route, nil
}
