package ledger

import (
	"path/filepath"
	"testing"

	"irca/internal/sqlite"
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

	err = l.db.Write(func(tx *sqlite.Tx) error {
		_, err := tx.Exec(`UPDATE tasks SET seq = ? WHERE task = ? AND caller = ?`, MaxTasks, hash("private"), hash("b"))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	add("one too many", "b", false)
	expect("reused", "b", false)
	expect("private", "b", true)
	expect("private", "a", true)
}
