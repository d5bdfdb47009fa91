package gateway

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"irca/gateway/store"
	"irca/internal/wire"
)

func TestALargeWitnessIsAddedTo(t *testing.T) {
	r := newRig(t)
	path := filepath.Join(r.DataDir, witnessFile)
	text := func() []byte {
		text, err := os.ReadFile(path)
		check(t, err)
		return text
	}
	change := func(path string, kind wire.Kind, name string) {
		check(t, r.operate(path, wire.RevokeRequest{Kind: kind, Name: name}, new(wire.Change)))
		check(t, r.witness.update())
	}
	describe := func(all store.Revocations) (lines []string) {
		for _, d := range all.Denials {
			lines = append(lines, fmt.Sprint(d.Denial, d.Expires.Unix(), d.Lifted))
		}
		return slices.Sorted(slices.Values(slices.Concat(lines, all.Retired, []string{fmt.Sprint(all.Revision)})))
	}
	isLevel := func() {
		t.Helper()
		read, err := readWitness(path)
		check(t, err)
		stored, err := r.store.Revocations(store.Position{})
		if check(t, err); !slices.Equal(describe(read.Revocations), describe(*stored)) || len(stored.Retired) != 1 {
			t.Error("the witness differs from the store")
		}
	}

	r.node("agent")
	var many []store.Denial
	for i := range 2 * maxSmallWitness {
		many = append(many, store.Denial{Denial: wire.Denial{Kind: wire.KindRole, Name: fmt.Sprint("r", i)}})
	}
	check(t, r.store.Change(func(c store.Change) error { return c.Deny(many...) }))
	check(t, r.witness.update())
	before := text()
	change(wire.PathRevoke, wire.KindNode, "agent")
	change(wire.PathUnrevoke, wire.KindRole, "r7")
	if isLevel(); !bytes.HasPrefix(text(), before) {
		t.Error("it was written anew")
	}

	torn := append(text(), `{"revision":99,"denials":[{"ki`...)
	check(t, os.WriteFile(path, torn, 0o600))
	isLevel()
	change(wire.PathRevoke, wire.KindRole, "r7")
	isLevel()

	change(wire.PathUnrevoke, wire.KindRole, "r8")
	check(t, r.witness.close())
	if isLevel(); !bytes.HasPrefix(text(), []byte(`{"version":1,`)) || bytes.Count(text(), []byte("\n")) != 1 {
		t.Error("a gateway that stopped left what older ones cannot read")
	}

	check(t, os.WriteFile(path, append(torn, '\n'), 0o600))
	if _, err := readWitness(path); err == nil {
		t.Error("a damaged line was skipped")
	}
}
