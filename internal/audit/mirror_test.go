package audit

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type mirrorFixture struct {
	*Mirror
	t    *testing.T
	fake *fakeDisk
}

func newMirror(t *testing.T, limits Limits) *mirrorFixture {
	t.Helper()
	m := &mirrorFixture{&Mirror{dir: filepath.Join(t.TempDir(), "mirror"), limits: limits}, t, newFakeDisk()}
	m.reopen()
	return m
}

func (m *mirrorFixture) reopen() {
	m.t.Helper()
	mirror, err := OpenMirror(m.dir, testName, testPublic, m.limits)
	check(m.t, err)
	m.Mirror, mirror.disk = mirror, m.fake.openFile
}

// ship is the sender's loop. It runs until there is nothing to send.
func ship(t *testing.T, f *fixture, m *mirrorFixture, maxBytes int) {
	t.Helper()
	for range 2000 {
		batch := f.batch(m.Head(), maxBytes)
		if batch == nil {
			return
		}
		if err := m.Accept(batch); !errors.Is(err, ErrResend) {
			check(t, err)
		}
	}
	t.Fatal("shipping does not end")
}

func (f *fixture) batch(after uint64, maxBytes int) []byte {
	f.t.Helper()
	batch, err := f.Batch(after, maxBytes)
	check(f.t, err)
	return batch
}

// eachBatchSize runs a test with batches of one line, of a few, and of a whole segment.
func eachBatchSize(t *testing.T, name string, test func(t *testing.T, size int)) {
	for _, size := range []int{1, 1000, MaxBatchBytes} {
		bubble(t, fmt.Sprint(name, "/", size), func(t *testing.T) { test(t, size) })
	}
}

func TestBatchGivesTheExactLines(t *testing.T) {
	for _, maxBytes := range []int64{0, smallSegments} {
		bubble(t, fmt.Sprint(maxBytes), func(t *testing.T) {
			f := newFixture(t, Config{MaxBytes: maxBytes})
			f.add(200)
			var lines [][]byte
			for _, path := range segmentPaths(t, f.dir) {
				lines = append(lines, splitLines(readFile(t, path))...)
			}
			check(t, f.Append(f.record()))
			for after := range lines {
				batch := f.batch(uint64(after), 1000)
				if len(batch) == 0 || len(batch) > 1000 || !bytes.HasPrefix(bytes.Join(lines[after:], nil), batch) {
					t.Fatalf("after %d: %s", after, batch)
				}
			}
			if batch := f.batch(uint64(len(lines)), 1000); batch != nil {
				t.Errorf("shipped before an fsync: %s", batch)
			}
		})
	}
}

func TestMirrorToleratesRepeatsAndOverlaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, m := newFixture(t, Config{}), newMirror(t, Limits{MaxBytes: smallSegments})
		for range 20 {
			f.add(4)
			pass(checkpointInterval)
			batch := f.batch(max(m.Head(), 3)-3, MaxBatchBytes)
			check(t, m.Accept(batch))
			check(t, m.Accept(batch))
		}
		check(t, m.Accept(f.batch(7, 1000)))
		m.reopen()
		if s := wantSound(t, m.dir); !s.Mirror || s.Signed != wantSound(t, f.dir).Last || m.Head() != s.Last || len(m.segments) < 2 {
			t.Errorf("%+v, head %d", s, m.Head())
		}
		wantIDs(t, m.dir, f.ids)
	})
}

func TestMirrorRefusesBadBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, m := newFixture(t, Config{}), newMirror(t, Limits{})
		check(t, m.Accept(f.batch(0, 1)))
		f.add(2)
		check(t, f.Close())
		batch := f.batch(1, MaxBatchBytes)
		refused := func(batch []byte) {
			t.Helper()
			if m.Accept(batch) == nil || m.tip.seq != 1 {
				t.Fatalf("accepted %.2000s", batch)
			}
		}
		for i := range batch {
			batch[i] ^= 1
			refused(batch)
			batch[i] ^= 1
		}
		refused(batch[:len(batch)-1])
		refused(make([]byte, MaxBatchBytes+1))
		whole := f.batch(0, MaxBatchBytes)
		refused(rechain(splitLines(bytes.Replace(whole, []byte("id1"), []byte("idX"), 1))))
		refused(rechain(splitLines(bytes.Replace(whole, []byte(`"id1"`), []byte("id1"), 1))[:2]))
		for _, id := range []identity{{"gateway", testPublic}, {testName, otherKey.Public().(ed25519.PublicKey)}} {
			other, err := OpenMirror(t.TempDir(), id.name, id.key, Limits{})
			if err != nil || other.Accept(whole) == nil {
				t.Errorf("a mirror of %v accepted the log: %v", id, err)
			}
			if _, err := OpenMirror(m.dir, id.name, id.key, Limits{}); !errors.Is(err, ErrOtherLog) {
				t.Errorf("OpenMirror: %v", err)
			}
		}
		for _, dir := range []string{t.TempDir(), f.dir} {
			if _, err := OpenMirror(dir, "", nil, Limits{}); err == nil {
				t.Errorf("%s was opened as a mirror", dir)
			}
		}
		if err := m.Accept(f.batch(2, MaxBatchBytes)); !errors.Is(err, ErrResend) || m.Head() != 1 {
			t.Errorf("a batch from further on: %v, head %d", err, m.Head())
		}
		ship(t, f, m, 1)
		wantSound(t, m.dir)
		wantIDs(t, m.dir, f.ids)
	})
}

func TestMirrorBoundsAHostileSender(t *testing.T) {
	f, m := newFixture(t, Config{}), newMirror(t, Limits{})
	check(t, m.Accept(f.batch(0, 1)))
	check(t, f.Commit(f.record()))
	check(t, f.Close())
	m.segments[0].size = 1 << 30
	if err := m.Accept(f.batch(1, 1)); err == nil || !strings.Contains(err.Error(), "without a checkpoint") {
		t.Errorf("Accept: %v", err)
	}
	m.reopen()
	m.segments = slices.Repeat(m.segments, 2*maxExtraSegments)
	m.cursor = 0
	if err := m.Accept(f.batch(2, 1)); err == nil || !strings.Contains(err.Error(), "too many forks") {
		t.Errorf("Accept: %v", err)
	}
}

func TestMirrorRecoversFromACrash(t *testing.T) {
	for name, crash := range map[string]func(t *testing.T, dir string, oldHead []byte){
		"torn line": func(t *testing.T, dir string, _ []byte) {
			path := lastSegment(t, dir)
			writeFile(t, path, append(readFile(t, path), strings.Repeat("x", 2000)...))
		},
		"old head": func(t *testing.T, dir string, oldHead []byte) { writeFile(t, filepath.Join(dir, headName), oldHead) },
		"no head":  func(t *testing.T, dir string, _ []byte) { check(t, os.Remove(filepath.Join(dir, headName))) },
	} {
		bubble(t, name, func(t *testing.T) {
			f, m := newFixture(t, Config{MaxBytes: smallSegments}), newMirror(t, Limits{MaxBytes: smallSegments})
			ship(t, f, m, 1000)
			oldHead := readFile(t, filepath.Join(m.dir, headName))
			f.add(30)
			ship(t, f, m, 1000)
			crash(t, m.dir, oldHead)
			m.reopen()
			wantSound(t, m.dir)
			f.add(1)
			ship(t, f, m, 1000)
			wantIDs(t, m.dir, f.ids)
			m.limits.MaxBytes = 1
			check(t, m.Prune())
			wantSound(t, m.dir)
		})
	}
}

func TestMirrorStartsOverWhenItsFilesAreRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, m := newFixture(t, Config{}), newMirror(t, Limits{})
		ship(t, f, m, 1000)
		check(t, os.RemoveAll(m.dir))
		f.add(1)
		if err := m.Accept(f.batch(m.Head(), 1000)); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Accept: %v", err)
		}
		ship(t, f, m, 1000)
		wantSound(t, m.dir)
		wantIDs(t, m.dir, f.ids)
	})
}

// wantBreak demands one finding, at the start of a segment, and a copy that is signed to the end.
func wantBreak(t *testing.T, f *fixture, m *mirrorFixture, problem string) {
	t.Helper()
	s := wantDamage(t, m.dir, problem)
	if len(s.Damage) != 1 || s.Damage[0].Line != 1 || s.Signed != wantSound(t, f.dir).Last {
		t.Fatalf("%+v, %v", s, s.Damage)
	}
}

func TestMirrorShowsAGap(t *testing.T) {
	for _, shipped := range []int{0, 3} {
		eachBatchSize(t, fmt.Sprint(shipped, " shipped"), func(t *testing.T, size int) {
			f, m := newFixture(t, Config{MaxBytes: 2 * minSegmentBytes}), newMirror(t, Limits{})
			if f.add(shipped); shipped > 0 {
				ship(t, f, m, size)
			}
			f.add(100)
			check(t, f.Close())
			ship(t, f, m, size)
			wantBreak(t, f, m, "never received")
			wantIDs(t, m.dir, slices.Concat(f.ids[:shipped], storedIDs(t, f.dir)))
		})
	}
}

func TestMirrorShowsAFork(t *testing.T) {
	// The source comes back behind the mirror, or has overtaken it.
	for _, written := range []int{1, 40} {
		for _, wiped := range []bool{false, true} {
			eachBatchSize(t, fmt.Sprint("written ", written, " wiped ", wiped), func(t *testing.T, size int) {
				f, m, backup := newFixture(t, Config{MaxBytes: smallSegments}), newMirror(t, Limits{}), t.TempDir()
				if f.add(30); !wiped {
					copyDir(t, f.dir, backup)
				}
				f.add(10)
				check(t, f.Close())
				ship(t, f, m, size)

				pass(time.Second)
				copyDir(t, backup, f.dir)
				f.reopen()
				f.add(written)
				ship(t, f, m, size)
				m.reopen()
				f.add(2)
				check(t, f.Close())
				ship(t, f, m, size)
				wantBreak(t, f, m, "rolled back or replaced")
				wantIDs(t, m.dir, f.ids)

				m.cursor = 0
				ship(t, f, m, size)
				wantIDs(t, m.dir, f.ids)

				check(t, os.Remove(segmentPaths(t, m.dir)[0]))
				wantDamage(t, m.dir, "segment is missing")
			})
		}
	}
}

func TestMirrorShowsAForkBetweenCheckpoints(t *testing.T) {
	eachBatchSize(t, "", func(t *testing.T, size int) {
		// Two logs that start alike stand for one machine, restored with its memory.
		before, after, m := newFixture(t, Config{}), newFixture(t, Config{}), newMirror(t, Limits{})
		before.add(4)
		ship(t, before, m, size)
		after.add(2)
		after.next = 100
		after.add(5)
		pass(checkpointInterval)
		after.add(2)
		check(t, after.Close())
		ship(t, after, m, size)
		wantBreak(t, after, m, "")
		wantIDs(t, m.dir, append(before.ids, "id106", "id107"))
	})
}

func TestMirrorPruning(t *testing.T) {
	eachBatchSize(t, "by size", func(t *testing.T, size int) {
		f, m := newFixture(t, Config{MaxBytes: smallSegments}), newMirror(t, Limits{MaxBytes: 3 * minSegmentBytes})
		for range 20 {
			f.add(6)
			pass(checkpointInterval)
			ship(t, f, m, size)
		}
		kept := storedIDs(t, m.dir)
		if s := wantSound(t, m.dir); s.First == 1 || dirSize(t, m.dir) > 3*minSegmentBytes {
			t.Errorf("%+v", s)
		}
		m.cursor = 0 // a replay does not bring back what was pruned
		ship(t, f, m, size)
		wantSound(t, m.dir)
		wantIDs(t, m.dir, kept)

		check(t, f.Close()) // but a new log's low numbers are news
		check(t, os.RemoveAll(f.dir))
		f.reopen()
		f.add(1)
		ship(t, f, m, size)
		if s := wantDamage(t, m.dir, "replaced"); s.Last != 2 {
			t.Errorf("%+v", s)
		}
	})
	bubble(t, "by age", func(t *testing.T) {
		f, m := newFixture(t, Config{}), newMirror(t, Limits{Retention: time.Minute})
		for range 5 {
			f.add(1)
			pass(25 * time.Second)
			ship(t, f, m, MaxBatchBytes)
		}
		wantSound(t, m.dir)
		wantIDs(t, m.dir, f.ids[2:])

		pass(2 * time.Minute)
		gone, err := OpenMirror(m.dir, "", nil, m.limits)
		check(t, err)
		check(t, gone.Prune())
		if _, err := os.Stat(m.dir); !errors.Is(err, fs.ErrNotExist) || gone.Head() != 0 {
			t.Errorf("the copy outlived its retention: %v", err)
		}
		m.Mirror = gone
		ship(t, f, m, MaxBatchBytes)
		wantSound(t, m.dir)
	})
}
