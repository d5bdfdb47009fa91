package xds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/go-json-experiment/json"

	"irca/identity/det"
	"irca/internal/policy"
	"irca/internal/wire"
)

// A State is what a sidecar knows at one moment. It never changes, and the zero
// State allows nothing.
type State struct {
	Revision     uint64
	Heard        time.Time // when the gateway last vouched for it
	Keys         det.Keys
	OldestIssuer int64
	Node         Node
	Denials      policy.Denials

	// MissedDenials is set in the first state after a silence so long that a
	// denial could have come and gone. Streams that it would have cut may be open.
	MissedDenials bool

	// Edition differs whenever anything but Heard does, so it can key a cache.
	Edition uint64
}

// apply returns the state after a response. What it does not understand is an
// error: a restriction that was skipped would be a permission.
func (s State) apply(resp *discovery.DeltaDiscoveryResponse, now time.Time) (*State, error) {
	revision, silence := s.Revision, now.Round(0).Sub(s.Heard) // by the wall clock, which counts sleep
	changed := len(resp.GetRemovedResources()) > 0 ||
		slices.ContainsFunc(resp.GetResources(), func(r *discovery.Resource) bool { return r.GetName() != HeartbeatName })
	denials := s.Denials.Draft()
	for _, name := range resp.GetRemovedResources() {
		denials.Delete(denialNamed(name))
	}
	for _, resource := range resp.GetResources() {
		name := resource.GetName()
		if d := denialNamed(name); d.Kind == policy.KindTrust || slices.Contains(wire.Kinds(), d.Kind) {
			denials.Set(d, struct{}{})
		} else if err := s.set(name, resource.GetResource().GetValue(), now); err != nil {
			return nil, fmt.Errorf("resource %s: %w", name, err)
		}
	}
	s.Denials.Map = denials.Map
	s.MissedDenials = revision > 0 && s.Revision != revision && silence > DenialLifetime-det.Skew
	if changed || s.Revision != revision {
		s.Edition++
	}
	return &s, nil
}

func (s *State) set(name string, body []byte, now time.Time) (err error) {
	decode := func(v any) error { return json.Unmarshal(body, v, json.RejectUnknownMembers(true)) }
	switch name {
	case HeartbeatName:
		var beat Heartbeat
		err = decode(&beat)
		s.Revision, s.Heard = beat.Revision, now.Add(-time.Duration(beat.AgeMillis)*time.Millisecond)
	case KeysName:
		var keys Keys
		if err = decode(&keys); err == nil {
			s.OldestIssuer = keys.OldestIssuer
			s.Keys, err = det.NewKeys(keys.DET...)
		}
	case NodeName:
		s.Node = Node{}
		err = decode(&s.Node)
	default:
		err = errors.New("unknown to this sidecar: upgrade it")
	}
	return err
}

// DenialName returns the resource name of a denial, which says all of it.
func DenialName(d wire.Denial) string {
	return DenialPrefix + string(d.Kind) + "/" + d.Node + "/" + d.Name
}

func denialNamed(name string) wire.Denial {
	name, ok := strings.CutPrefix(name, DenialPrefix)
	if !ok {
		return wire.Denial{}
	}
	kind, rest, _ := strings.Cut(name, "/")
	node, rest, _ := strings.Cut(rest, "/")
	return wire.Denial{Kind: wire.Kind(kind), Node: node, Name: rest}
}

// A Holder publishes the current State to any number of readers.
type Holder struct{ current atomic.Pointer[held] }

type held struct {
	state    *State
	replaced chan struct{}
}

// NewHolder returns a holder of the zero State.
func NewHolder() *Holder {
	h := &Holder{}
	h.current.Store(&held{&State{}, make(chan struct{})})
	return h
}

// State returns the current state.
func (h *Holder) State() *State { return h.current.Load().state }

// Set replaces the state.
func (h *Holder) Set(s *State) { close(h.current.Swap(&held{s, make(chan struct{})}).replaced) }

// Await returns the first state that satisfies ok, or the latest and false once ctx ends.
func (h *Holder) Await(ctx context.Context, ok func(*State) bool) (*State, bool) {
	for {
		current := h.current.Load()
		if ok(current.state) {
			return current.state, true
		}
		select {
		case <-current.replaced:
		case <-ctx.Done():
			return current.state, false
		}
	}
}
