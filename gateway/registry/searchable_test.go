package registry

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"irca/gateway/search"
	"irca/gateway/state"
	"irca/internal/policy"
	"irca/internal/wire"
)

// Views are cached, and Visible is not.
func TestSearchesFindWhatIsVisibleAfterEveryChange(t *testing.T) {
	rng, now := rand.New(rand.NewPCG(1, 2)), time.Unix(1000, 0)
	channel := func() string { return []string{"a", "b"}[rng.IntN(2)] }
	newState := func(denials policy.Denials) *state.Snapshot {
		p, err := policy.Parse("policy", fmt.Appendf(nil,
			"trust_domain: x.example\nnodes: {one: {channels: [a, b]}, two: {channels: [%s]}, bank: {channels: [a], updates: auto, tools: {t1: {channels: [%s]}}}}", channel(), channel()))
		if err != nil {
			t.Fatal(err)
		}
		return &state.Snapshot{Policy: p, Denials: denials}
	}
	r, current := &Registry{now: func() time.Time { return now }}, newState(policy.Denials{})
	r.nodes.Store(new([]*node))
	found := 0
	for range 2000 {
		id, bank := fmt.Sprint(rng.IntN(2)), r.node("bank")
		switch rng.IntN(12) {
		case 0:
			registration := wire.Registration{Address: "bank:1", Boot: "boot"}
			for i := range rng.IntN(4) {
				registration.Tools = append(registration.Tools, wire.Tool{Definition: fmt.Appendf(nil, `{"name":"t%d","description":"tool %s"}`, i, id)})
			}
			i, err := newInstance(id, registration, bank)
			if err != nil {
				t.Fatal(err)
			}
			i.presence = newPresence(sign{at: now, boot: "boot"})
			r.publish(bank.with(i))
		case 1:
			now = now.Add(lease / 2)
		case 2:
			if i := bank.instance(id); i != nil {
				i.presence.Store(&sign{at: now, boot: "boot"})
			}
		case 3:
			current = newState(policy.Denials{})
		case 4:
			denial := []wire.Denial{{Kind: wire.KindCapability, Name: "bank/t0"}, {Kind: wire.KindInstance, Name: id, Node: "bank"}, {Kind: wire.KindChannel, Name: "a", Node: "one"}}[rng.IntN(3)]
			current = &state.Snapshot{Policy: current.Policy, Denials: policy.NewDenials(denial)}
		}
		name := []string{"one", "two"}[rng.IntN(2)]
		rules, _ := current.Policy.Node(name)
		c := Caller{Node: name, Grant: rules.Grant.Narrow([]string{channel()}[:rng.IntN(2)]), State: current}
		views, offers := r.Searchable(c, nil)
		var got []*Offer
		for _, hit := range search.Rank(search.Query{Intent: "tool", Limit: 50}, views).Hits {
			got = append(got, offers[hit.View][hit.Index])
		}
		want := r.Visible(c)
		if found += len(got); len(got) != len(want) || slices.ContainsFunc(got, func(o *Offer) bool { return !slices.Contains(want, o) }) {
			t.Fatalf("%s finds %v, and sees %v", name, got, want)
		}
	}
	if found < 500 {
		t.Errorf("only %d hits in all", found)
	}
}
