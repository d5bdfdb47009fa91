package store

import (
	"path/filepath"
	"testing"
)

// A database makes an empty store, and returns how a gateway opens it.
type database func(t *testing.T) (open func() *Store)

// databases has PostgreSQL too under the interop tag.
var databases = map[string]func(*testing.T) database{"sqlite": func(*testing.T) database { return inSQLite }}

func inSQLite(t *testing.T) func() *Store {
	s := must(Open(filepath.Join(t.TempDir(), FileName)))
	t.Cleanup(func() { s.Close() })
	return func() *Store { return s }
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestStore gives each test a new store, as two gateways have it.
func TestStore(t *testing.T) {
	for name, start := range databases {
		t.Run(name, func(t *testing.T) {
			empty := start(t)
			for name, test := range map[string]func(t *testing.T, a, b *Store){
				"a key moves only if its one decision was unused": testKeyMoves,
				"rivals place a key alike":                        testRivalPlacements,
				"keys are counted and pruned":                     testPlacementCounts,
				"a join token is spent once":                      testJoinToken,
				"an approval is spent once":                       testApproval,
				"a pod gets one key":                              testPods,
				"revisions take turns":                            testRevisions,
				"a reader follows the denials by edits":           testEdits,
				"a retired node stays out":                        testRetirement,
				"a restore keeps revoked pods out":                testRevivedPods,
				"a departed key can be revoked":                   testDepartedKeys,
				"registrations and pins":                          testRegistrations,
				"a backup holds every table":                      func(t *testing.T, a, _ *Store) { testBackup(t, a, empty(t)()) },
			} {
				t.Run(name, func(t *testing.T) {
					open := empty(t)
					a := open()
					check(t, a.Create([]byte("policy"), []byte("the private keys")))
					test(t, a, open())
				})
			}
		})
	}
}
