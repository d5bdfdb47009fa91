package store

import (
	"testing"
	"time"
)

func testKeyMoves(t *testing.T, s, _ *Store) {
	start := time.Now()
	for _, step := range []struct {
		why, decision, unused, proposed, want string
		after                                 time.Duration
	}{
		{why: "a key with nowhere to go is not placed", decision: "0"},
		{why: "a new key goes where it is proposed", decision: "1", proposed: "a", want: "a"},
		{why: "it moves if its one decision was unused", decision: "2", unused: "1", proposed: "b", want: "b"},
		{why: "but not if another was", decision: "3", unused: "1", proposed: "c", want: "b"},
		{why: "nor once there are two, for the first", decision: "4", unused: "2", proposed: "c", want: "b"},
		{why: "or for the latest", decision: "5", unused: "4", proposed: "c", want: "b"},
		{why: "it stays for its lifetime", decision: "6", proposed: "c", want: "b", after: PlacementLifetime},
		{why: "and is then new", decision: "7", proposed: "c", want: "c", after: PlacementLifetime + time.Second},
	} {
		use := KeyUse{Key: []byte("key"), Caller: "agent", Decision: step.decision, Unused: step.unused, Proposed: Placement{step.proposed, step.proposed}}
		if placed, err := s.Place(use, start.Add(step.after)); err != nil || placed != (Placement{step.want, step.want}) {
			t.Fatalf("%s: got %+v, %v; want %q", step.why, placed, err, step.want)
		}
	}
}

func testRivalPlacements(t *testing.T, a, b *Store) {
	if won := race(a, b, func(s *Store, rival string) bool {
		return must(s.Place(KeyUse{Key: []byte("key"), Caller: "agent", Decision: rival, Proposed: Placement{rival, rival}}, now)).Instance == rival
	}); won != 1 {
		t.Errorf("the key went to %d instances", won)
	}
}

func keysOf(t *testing.T, s *Store) (count int) {
	check(t, s.read(func(tx transaction) error {
		return tx.QueryRow(`SELECT sum(count) FROM placement_counts WHERE caller = 'agent'`).Scan(&count)
	}))
	return count
}

func testPlacementCounts(t *testing.T, a, b *Store) {
	race(a, b, func(s *Store, rival string) bool {
		return must(s.Place(KeyUse{Key: PlacementKey("agent", "bank/pay", rival), Caller: "agent", Proposed: Placement{"one", "boot"}}, now)) != Placement{}
	})
	check(t, a.Prune(now.Add(PlacementLifetime)))
	before := keysOf(t, b)
	check(t, a.Prune(now.Add(PlacementLifetime+time.Second)))
	if after := keysOf(t, b); before != rivals || after != 0 {
		t.Errorf("%d keys were counted, and %d once they had expired", before, after)
	}
}
