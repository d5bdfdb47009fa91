package audit

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

var (
	testKey    = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))
	otherKey   = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, ed25519.SeedSize))
	testPublic = testKey.Public().(ed25519.PublicKey)
)

const testName = "bank.1"

// smallSegments as MaxBytes gives the smallest segments there are.
const smallSegments = minSegmentBytes * segmentsPerLimit

// bubble runs a test on a fake clock, which moves only when all goroutines wait.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fault is what an operation on a fakeDisk does instead of working.
type fault int

const (
	none    fault = iota
	lost          // nothing happens
	partial       // half of a write lands
	landed        // it works and reports failure
)

// A fakeDisk writes real files, fails on demand, and knows what a power cut would leave.
type fakeDisk struct {
	mu      sync.Mutex
	fail    func(op, path string) fault
	durable map[string][]byte
	dirty   map[string][][2]int64 // what was written since the last fsync
	open    int
}

func newFakeDisk() *fakeDisk {
	return &fakeDisk{durable: map[string][]byte{}, dirty: map[string][][2]int64{}}
}

func (d *fakeDisk) failWith(fail func(op, path string) fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fail = fail
}

func failing(f fault, ops ...string) func(op, path string) fault {
	return func(op, _ string) fault {
		if slices.Contains(ops, op) {
			return f
		}
		return none
	}
}

func (d *fakeDisk) fault(op, path string) fault {
	d.mu.Lock()
	fail := d.fail
	d.mu.Unlock()
	if fail == nil {
		return none
	}
	return fail(op, path)
}

func (d *fakeDisk) openFile(path string, flag int) (file, error) {
	if d.fault("open", path) != none {
		return nil, syscall.ENOSPC
	}
	f, err := realDisk(path, flag)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open++
	if flag&os.O_TRUNC != 0 {
		d.durable[path], d.dirty[path] = nil, nil
	}
	return &fakeFile{f, d, path}, nil
}

type fakeFile struct {
	file
	disk *fakeDisk
	path string
}

func (f *fakeFile) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.disk.open--
	return f.file.Close()
}

func (f *fakeFile) WriteAt(b []byte, offset int64) (int, error) {
	fault := f.disk.fault("write", f.path)
	switch fault {
	case lost:
		b = nil
	case partial:
		b = b[:len(b)/2]
	}
	n, err := f.file.WriteAt(b, offset)
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.disk.dirty[f.path] = append(f.disk.dirty[f.path], [2]int64{offset, offset + int64(n)})
	if fault != none {
		return n, syscall.ENOSPC
	}
	return n, err
}

func (f *fakeFile) Truncate(size int64) error {
	if f.disk.fault("truncate", f.path) != none {
		return syscall.EIO
	}
	return f.file.Truncate(size)
}

// Sync forgets the dirty ranges even when it fails, as Linux does.
func (f *fakeFile) Sync() error {
	fault := f.disk.fault("sync", f.path)
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	dirty := f.disk.dirty[f.path]
	delete(f.disk.dirty, f.path)
	if data, err := os.ReadFile(f.path); err == nil && (fault == none || fault == landed) {
		durable := make([]byte, len(data))
		copy(durable, f.disk.durable[f.path])
		for _, r := range dirty {
			if end := min(r[1], int64(len(data))); r[0] < end {
				copy(durable[r[0]:], data[r[0]:end])
			}
		}
		f.disk.durable[f.path] = durable
	}
	if fault != none {
		return syscall.EIO
	}
	return nil
}

// cutPower leaves each segment with what was fsynced, and keep(n) of the n bytes after that.
func (d *fakeDisk) cutPower(t *testing.T, dir string, keep func(n int) int) {
	t.Helper()
	for _, path := range segmentPaths(t, dir) {
		data, durable := readFile(t, path), d.durable[path]
		rest := data[min(len(durable), len(data)):]
		d.durable[path], d.dirty[path] = slices.Concat(durable, rest[:keep(len(rest))]), nil
		writeFile(t, path, d.durable[path])
	}
}

// A fixture is a log under test.
type fixture struct {
	*Log
	t    *testing.T
	cfg  Config
	fake *fakeDisk
	ids  []string // of the records that add wrote
	next int
}

func newFixture(t *testing.T, cfg Config) *fixture {
	t.Helper()
	cfg.Dir, cfg.Name, cfg.Key = filepath.Join(t.TempDir(), "audit"), testName, testKey
	f := &fixture{t: t, cfg: cfg, fake: newFakeDisk()}
	f.reopen()
	t.Cleanup(func() { f.Close() })
	return f
}

func (f *fixture) reopen() {
	f.t.Helper()
	l, err := open(f.cfg, f.fake.openFile)
	check(f.t, err)
	f.Log = l
}

// kill stops the log as the death of its process would.
func (f *fixture) kill() {
	f.closeOnce.Do(func() {
		close(f.stop)
		<-f.stopped
		f.closeFiles()
	})
}

func (f *fixture) record() *Record {
	f.next++
	return &Record{Event: Granted, ID: "id" + strconv.Itoa(f.next), Caller: "agent"}
}

// add commits n records.
func (f *fixture) add(n int) {
	f.t.Helper()
	for range n {
		r := f.record()
		check(f.t, f.Commit(r))
		f.ids = append(f.ids, r.ID)
		synctest.Wait()
	}
}

func records(t testing.TB, dir string, filter Filter) []Record {
	t.Helper()
	var all []Record
	for r, err := range Records(dir, filter) {
		check(t, err)
		all = append(all, r)
	}
	return all
}

func storedIDs(t testing.TB, dir string) []string {
	t.Helper()
	var ids []string
	for _, r := range records(t, dir, Filter{Caller: "agent"}) {
		ids = append(ids, r.ID)
	}
	return ids
}

func wantIDs(t testing.TB, dir string, want []string) {
	t.Helper()
	if got := storedIDs(t, dir); !slices.Equal(got, want) {
		t.Fatalf("the log has\n%v, want\n%v", got, want)
	}
}

func wantSound(t testing.TB, dir string) Summary {
	t.Helper()
	s, err := Verify(dir, testPublic)
	check(t, err)
	return s
}

func wantDamage(t testing.TB, dir, problem string) Summary {
	t.Helper()
	s, err := Verify(dir, testPublic)
	if d, ok := errors.AsType[*Damage](err); !ok || !strings.Contains(d.Problem, problem) {
		t.Fatalf("Verify: %v, want damage with %q", err, problem)
	}
	return s
}

func segmentPaths(t testing.TB, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	check(t, err)
	return paths
}

func lastSegment(t testing.TB, dir string) string {
	t.Helper()
	return slices.Max(segmentPaths(t, dir))
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func writeFile(t testing.TB, path string, data []byte) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600) // O_TRUNC would make ext4 flush
	check(t, err)
	_, err = f.Write(data)
	check(t, errors.Join(err, f.Truncate(int64(len(data))), f.Close()))
}

func splitLines(data []byte) [][]byte { return slices.Collect(bytes.Lines(data)) }

// edit replaces the first from in a file.
func edit(t testing.TB, path, from, to string) {
	t.Helper()
	data := readFile(t, path)
	if !bytes.Contains(data, []byte(from)) {
		t.Fatalf("%s has no %s", path, from)
	}
	writeFile(t, path, bytes.Replace(data, []byte(from), []byte(to), 1))
}

func copyDir(t testing.TB, from, to string) {
	t.Helper()
	check(t, os.RemoveAll(to))
	check(t, os.CopyFS(to, os.DirFS(from)))
}

func dirSize(t testing.TB, dir string) (size int) {
	t.Helper()
	for _, path := range segmentPaths(t, dir) {
		size += len(readFile(t, path))
	}
	return size
}

// rechain gives lines the hashes that fit, as a forger without the key would.
func rechain(lines [][]byte) []byte {
	var out []byte
	k := origin()
	for _, raw := range lines {
		l, _ := parseLine(raw)
		body := bytes.Clone(l.body)
		if _, after, ok := bytes.Cut(body, []byte(`"prev":"`)); ok {
			copy(after, k.hash[:])
		}
		k = k.next(body)
		out = appendEnd(append(out, body...), k)
	}
	return out
}

func place(d *Damage) string {
	return fmt.Sprintf("%s:%d seq %d", filepath.Base(d.File), d.Line, d.Seq)
}
