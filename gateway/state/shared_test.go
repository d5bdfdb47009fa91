//go:build interop

package state

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"irca/gateway/store"
	"irca/internal/postgres/pgtest"
)

func TestGatewaysMakeOneMeshAndRotateItOnce(t *testing.T) {
	database := store.Database{URL: pgtest.Start(t).NewDatabase(t), Keys: must(store.ParseKeys(strings.Repeat("A", 43) + "="))}
	now := time.Now()
	var states [4]*State
	all := func(do func(i int)) {
		var group sync.WaitGroup
		for i := range states {
			group.Go(func() { do(i) })
		}
		group.Wait()
	}
	all(func(i int) {
		s := must(store.OpenShared(database, time.Minute))
		t.Cleanup(func() { s.Close() })
		states[i] = must(Open(s, file(granting), func() time.Time { return now }))
	})
	now = now.Add(RotationInterval)
	var rotations atomic.Int64
	all(func(i int) {
		if must(states[i].RotateIfDue()) != nil {
			rotations.Add(1)
		}
	})
	for _, s := range states {
		if current := s.Current(); rotations.Load() != 1 || current.Revision != 2 || !current.Keys.DET.Equal(states[0].Current().Keys.DET) {
			t.Errorf("after %d rotations a gateway is at revision %d, or has other keys", rotations.Load(), current.Revision)
		}
	}
}
