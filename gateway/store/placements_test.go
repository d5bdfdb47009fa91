package store

import (
	"path/filepath"
	"testing"
	"time"
)

func TestAKeyMovesOnlyIfItsOneDecisionWasUnused(t *testing.T) {
	s, err := Open(filepath.Join(t.TempDir(), "store.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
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
