package gateway

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"

	"irca/gateway/state"
	"irca/identity"
	"irca/internal/policy"
	"irca/internal/wire"
	"irca/xds"
	xdsserver "irca/xds/server"
)

// knowledge is what a sidecar has from the views that it was sent.
type knowledge struct {
	keys    *xds.Keys
	node    *xds.Node
	denials map[wire.Denial]bool
}

func (k knowledge) with(t *testing.T, view xdsserver.View) knowledge {
	next := knowledge{cmp.Or(view.Keys, k.keys), cmp.Or(view.Node, k.node), map[wire.Denial]bool{}}
	maps.Copy(next.denials, k.denials)
	for _, d := range view.Lifted {
		if delete(next.denials, d); !k.denials[d] {
			t.Errorf("%v is lifted, and was never sent", d)
		}
	}
	for _, d := range view.Denied {
		if next.denials[d] = true; k.denials[d] {
			t.Errorf("%v is sent twice", d)
		}
	}
	return next
}

func TestChangesAddUpToTheWholeView(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	setPolicy := func(channels string) {
		text := fmt.Appendf(nil, "trust_domain: test\nnodes: {agent: {channels: [%s], roles: [r]}, bank: {channels: [a]}, far: {channels: [b]}}", channels)
		parsed, err := policy.Parse("policy", text)
		check(t, err)
		_, err = r.state.SetPolicy(state.PolicyFile{Text: text, Policy: parsed})
		check(t, err)
	}
	setPolicy("a")
	type stream struct {
		peer identity.Peer
		next func() xdsserver.View
		has  knowledge
	}
	source := &views{g: r.gateway}
	targets := []wire.Denial{
		{Kind: wire.KindDET, Name: "1"}, {Kind: wire.KindDET, Name: "2"}, {Kind: wire.KindNode, Name: "agent"},
		{Kind: wire.KindChannel, Name: "a"}, {Kind: wire.KindChannel, Name: "b"}, {Kind: wire.KindCapability, Name: "bank/pay"},
	}
	var streams []*stream
	for _, name := range []string{"agent", "bank", "far"} {
		e := r.enroller(name)
		check(t, e.Enrol(t.Context()))
		peer := identity.Peer{Name: name, Instance: e.Instance()}
		streams, targets = append(streams, &stream{peer: peer, next: source.Follow(peer)}), append(targets, wire.Denial{Kind: wire.KindInstance, Name: peer.Instance})
	}
	bank, sent := r.node("bank"), 0
	for step := range 150 {
		var err error
		switch d := targets[random.IntN(len(targets))]; {
		case step == 20:
			err = bank(wire.PathRegister, registration, new(wire.Registered))
			setPolicy("a, b")
		case step%50 == 0:
			_, err = r.state.Rotate(false)
		case step%9 == 0:
			setPolicy([]string{"a", "b", "a, b"}[random.IntN(3)])
		case random.IntN(2) == 0:
			_, _, err = r.state.Revoke(d.Kind, d.Name)
		default:
			_, _, _ = r.state.Unrevoke(d.Kind, d.Name, func(wire.Denial) error { return nil }) // it may not be revoked
		}
		check(t, err)
		for _, s := range streams {
			if random.IntN(3) == 0 { // a slow sidecar skips revisions
				continue
			}
			s.has = s.has.with(t, s.next())
			if whole := (knowledge{}).with(t, source.Follow(s.peer)()); !reflect.DeepEqual(s.has, whole) {
				t.Fatalf("step %d: %s has %+v, and a new stream gets %+v", step, s.peer.Name, s.has, whole)
			}
			sent += len(s.has.denials)
		}
	}
	if sent == 0 {
		t.Error("no denial was ever sent")
	}
}
