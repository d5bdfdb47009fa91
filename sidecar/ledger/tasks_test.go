package ledger

import (
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

func TestWhoseATaskIs(t *testing.T) {
	l, err := Open(Config{Path: filepath.Join(t.TempDir(), "ledger.db"), Boot: "1"})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	add := func(id, caller string, private bool) {
		t.Helper()
		if err := l.AddTask(Task{ID: id, Caller: caller, Capability: "tool of " + caller, Private: private}); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(id, caller string, owned bool) {
		t.Helper()
		if got, err := l.TaskOf(caller, id); err != nil || owned && got != "tool of "+caller || !owned && got != "" {
			t.Errorf("task %s of %s: got %q, %v", id, caller, got, err)
		}
	}
	add("reused", "a", false)
	expect("reused", "b", false)
	add("reused", "b", false)
	expect("reused", "a", false)
	expect("reused", "b", true)

	add("private", "a", true)
	add("private", "b", true)
	expect("private", "a", true)

	l.maxTasks = 3
	for range 10 {
		add("in use", "b", false)
	}
	expect("reused", "b", true)
	add("one too many", "b", false)
	expect("reused", "b", false)
	expect("private", "b", true)
	expect("private", "a", true)
}

func TestKeepLeavesAnIDWithItsFirstOwner(t *testing.T) {
	l, err := Open(Config{Path: filepath.Join(t.TempDir(), "ledger.db"), Boot: "boot"})
	if err != nil {
		t.Fatal(err)
	}
	var owners atomic.Int32
	var callers sync.WaitGroup
	for i := range 16 {
		callers.Go(func() {
			caller, want := strconv.Itoa(i), Another
			owned, err := l.Keep(Task{ID: caller, Caller: caller}, Task{ID: "context", Caller: caller}, Task{ID: "after", Caller: caller})
			if owned != 1 {
				owners.Add(1)
				want = Caller
			}
			if holder, _ := l.HolderOf(caller, "context"); err != nil || holder != want {
				t.Errorf("caller %s sees holder %d, want %d: %v", caller, holder, want, err)
			}
		})
	}
	callers.Wait()
	if holder, _ := l.HolderOf("0", "unused"); owners.Load() != 1 || holder != Nobody {
		t.Errorf("%d owners, and an unused id has holder %d", owners.Load(), holder)
	}
	l.Close()
	if owned, err := l.Keep(Task{ID: "new", Caller: "0"}); owned != 0 || err == nil {
		t.Errorf("a closed ledger: %d, %v", owned, err)
	}
}
