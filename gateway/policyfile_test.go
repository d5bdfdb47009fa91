//go:build interop

package gateway

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"irca/gateway/state"
	"irca/gateway/store"
	"irca/internal/postgres/pgtest"
)

func TestASupersededFileIsNoProblemOnceItIsBackInForce(t *testing.T) {
	g := newRig(t)
	keys, err := store.ParseKeys(strings.Repeat("A", 43) + "=")
	check(t, err)
	s, err := store.OpenShared(store.Database{URL: pgtest.Start(t).NewDatabase(t), Keys: keys}, time.Minute)
	check(t, err)
	defer s.Close()
	old, err := readPolicy(g.PolicyFile)
	check(t, err)
	shared, err := state.Open(s, old, time.Now)
	check(t, err)

	path := filepath.Join(t.TempDir(), "policy.yaml")
	check(t, os.WriteFile(path, []byte("trust_domain: test\nnodes: {agent: {channels: [b]}}"), 0o600))
	later, err := readPolicy(path)
	check(t, err)
	_, err = shared.SetPolicy(later)
	check(t, err)

	w := &policyWatcher{path: g.PolicyFile, state: shared, audit: g.audit, logger: g.Logger}
	problem := func() string {
		for range 2 {
			check(t, w.poll())
		}
		return *w.problem.Load()
	}
	if problem() == "" {
		t.Fatal("the old file was taken")
	}
	old.Replaces = later.Policy.Digest
	_, err = shared.SetPolicy(old) // at a gateway that saw the edit taken back
	if check(t, err); problem() != "" {
		t.Error(problem())
	}
}
