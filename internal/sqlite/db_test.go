package sqlite

import (
	"database/sql"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	schema   = []string{`CREATE TABLE t (n INTEGER PRIMARY KEY, pad BLOB); -- a comment`}
	errFault = errors.New("fault")
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openAt(t testing.TB, path string, migrations []string) *DB {
	t.Helper()
	db, err := Open(path, migrations)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func openTemp(t testing.TB) *DB { return openAt(t, filepath.Join(t.TempDir(), "db"), schema) }

func exec(query string, args ...any) func(*Tx) error {
	return func(tx *Tx) error {
		_, err := tx.Exec(query, args...)
		return err
	}
}

func insert(n int) func(*Tx) error { return exec(`INSERT INTO t (n) VALUES (?)`, n) }

func wantRows(t *testing.T, db *DB, want ...int) {
	t.Helper()
	var got []int
	must(t, db.Read(func(tx *Tx) error {
		return tx.Each(`SELECT n FROM t ORDER BY n`, func(row Scanner) error {
			got = append(got, 0)
			return row.Scan(&got[len(got)-1])
		})
	}))
	if !slices.Equal(got, want) {
		t.Fatalf("rows %v, want %v", got, want)
	}
}

func wantPrivate(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if info.Size() == 0 || info.Mode().Perm() != 0o600 {
		t.Errorf("%s has %d bytes and mode %v", path, info.Size(), info.Mode())
	}
}

// together runs fns, in order, in one group.
func together(db *DB, fns ...func(*Tx) error) []error {
	errs := make([]error, len(fns))
	started, queued := make(chan struct{}), make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		errs[0] = db.Write(func(tx *Tx) error {
			close(started)
			<-queued
			return fns[0](tx)
		})
	})
	<-started
	for i := 1; i < len(fns); i++ {
		wg.Go(func() { errs[i] = db.Write(fns[i]) })
		for len(db.writes) < i {
			runtime.Gosched()
		}
	}
	close(queued)
	wg.Wait()
	return errs
}

func TestAnyPathGivesPrivateFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"a b?mode=ro#c%41é", ":memory:", "file:x"} {
		db := openAt(t, name, schema)
		must(t, db.Write(insert(1)))
		must(t, db.Backup(name+".bak"))
		for _, suffix := range []string{"", "-wal", ".bak"} {
			wantPrivate(t, name+suffix)
		}
		wantRows(t, openAt(t, name+".bak", schema), 1)
		if db.Backup(name) == nil {
			t.Error("a backup replaced an existing file")
		}
		wantRows(t, db, 1)
	}
}

func TestWritesAreSynced(t *testing.T) {
	db := openTemp(t)
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "fullfsync": "1"} {
		var got string
		must(t, db.Write(func(tx *Tx) error { return tx.QueryRow("PRAGMA " + pragma).Scan(&got) }))
		if got != want {
			t.Errorf("%s is %s, want %s", pragma, got, want)
		}
	}
}

func TestMigrations(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	if _, err := Open(path, []string{schema[0], `INSERT INTO t (n) VALUES (1); nonsense`}); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Fatalf("a broken migration: %v", err)
	}
	for range 2 {
		db := openAt(t, path, []string{schema[0], `INSERT INTO t (n) VALUES (2)`})
		wantRows(t, db, 2)
		must(t, db.Close())
	}
	if _, err := Open(path, schema); err == nil || !strings.Contains(err.Error(), "upgrade irca") {
		t.Fatalf("a newer file: %v", err)
	}
}

func TestOtherFileIsRefusedAndKept(t *testing.T) {
	path, text := filepath.Join(t.TempDir(), "db"), strings.Repeat("some notes\n", 100)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	if _, err := Open(path, schema); err == nil || !strings.Contains(err.Error(), "not a database") {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(path); string(got) != text {
		t.Error("the file changed")
	}
}

func TestGroupSharesACommitAndNotItsErrors(t *testing.T) {
	db, commits := openTemp(t), 0
	db.Intercept(func(commit func() error) error { commits++; return commit() })
	random := rand.New(rand.NewPCG(1, 2))
	var fns []func(*Tx) error
	var wantErrs []error
	var kept []int
	for n := range 100 {
		result := errFault
		if random.IntN(2) == 0 {
			result, kept = nil, append(kept, n)
		}
		wantErrs = append(wantErrs, result)
		fns = append(fns, func(tx *Tx) error {
			if err := insert(n)(tx); err != nil {
				return err
			}
			return result
		})
	}
	if errs := together(db, fns...); !slices.Equal(errs, wantErrs) || commits != 1 {
		t.Errorf("%d commits, errors %v", commits, errs)
	}
	wantRows(t, db, kept...)
}

func TestIntercept(t *testing.T) {
	db := openTemp(t)
	db.Intercept(func(func() error) error { return errFault })
	lost := db.Write(insert(1))
	db.Intercept(func(commit func() error) error { return errors.Join(commit(), errFault) })
	landed := db.Write(insert(2))
	if !errors.Is(lost, errFault) || !errors.Is(landed, errFault) {
		t.Error(lost, landed)
	}
	db.Intercept(nil)
	must(t, db.Write(insert(3)))
	wantRows(t, db, 2, 3)
}

func TestFullDisk(t *testing.T) {
	db := openTemp(t)
	must(t, db.Write(exec(`PRAGMA max_page_count = 8`)))
	large := exec(`INSERT INTO t VALUES (2, zeroblob(100000))`)
	careless := func(tx *Tx) error {
		_ = large(tx)
		_ = insert(3)(tx)
		return nil
	}
	errs := together(db, insert(1), careless, insert(4))
	if errs[0] == nil || errs[1] == nil || !strings.Contains(errs[1].Error(), "full") || errs[2] != nil {
		t.Fatal(errs)
	}
	wantRows(t, db, 4)
	must(t, db.Write(exec(`PRAGMA max_page_count = 1000`)))
	must(t, db.Write(large))
	wantRows(t, db, 2, 4)
}

func TestReadIsASnapshot(t *testing.T) {
	db := openTemp(t)
	must(t, db.Read(func(tx *Tx) error {
		for n := range 2 {
			if err := tx.QueryRow(`SELECT n FROM t`).Scan(new(int)); !errors.Is(err, sql.ErrNoRows) {
				t.Errorf("read %d: %v", n, err)
			}
			must(t, db.Write(insert(n)))
		}
		return nil
	}))
	if db.Read(insert(2)) == nil {
		t.Error("a Read wrote")
	}
	wantRows(t, db, 0, 1)
}

func TestQueryNestsInItself(t *testing.T) {
	db, pairs := openTemp(t), 0
	must(t, db.Write(exec(`INSERT INTO t (n) VALUES (1), (2), (3)`)))
	must(t, db.Read(func(tx *Tx) error {
		return tx.Each(`SELECT n FROM t`, func(Scanner) error {
			return tx.Each(`SELECT n FROM t`, func(Scanner) error { pairs++; return nil })
		})
	}))
	if pairs != 9 {
		t.Errorf("%d pairs, want 9", pairs)
	}
}

func TestCloseKeepsWhatWasAcknowledged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db := openAt(t, path, schema)
	errs := make([]error, 50)
	var wg sync.WaitGroup
	for n := range errs {
		wg.Go(func() { errs[n] = db.Write(insert(n)) })
	}
	runtime.Gosched()
	must(t, db.Close())
	wg.Wait()
	var want []int
	for n, err := range errs {
		if err == nil {
			want = append(want, n)
		}
	}
	wantRows(t, openAt(t, path, schema), want...)
	if err := db.Write(insert(99)); !errors.Is(err, errClosed) {
		t.Errorf("Write after Close: %v", err)
	}
}
