package audit

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

var faultNames = map[fault]string{lost: "lost", partial: "partial", landed: "landed"}

func TestFailedWrite(t *testing.T) {
	for fault, name := range faultNames {
		for _, ops := range [][]string{{"write"}, {"write", "truncate"}} {
			bubble(t, fmt.Sprint(name, ops), func(t *testing.T) {
				f := newFixture(t, Config{})
				f.add(2)
				f.fake.failWith(failing(fault, ops...))
				long := &Record{Event: Granted, Caller: "agent", Detail: strings.Repeat("x", maxDetail)}
				if err := f.Append(long); !errors.Is(err, syscall.ENOSPC) || f.Commit(f.record()) == nil {
					t.Fatalf("Append: %v, want a full disk, and Commit to fail", err)
				}
				pass(time.Minute)
				wantSound(t, f.dir)
				f.fake.failWith(nil)
				f.add(1)
				wantSound(t, f.dir)
				wantIDs(t, f.dir, f.ids)
			})
		}
	}
}

func TestFailedFsync(t *testing.T) {
	for fault, name := range faultNames {
		bubble(t, name, func(t *testing.T) {
			f := newFixture(t, Config{})
			check(t, f.Append(f.record()))
			f.fake.failWith(failing(fault, "sync"))
			if !errors.Is(f.Commit(f.record()), syscall.EIO) || !errors.Is(f.Append(f.record()), syscall.EIO) {
				t.Fatal("the log takes records that it cannot keep")
			}
			pass(time.Minute)
			if batch, _ := f.Batch(1, MaxBatchBytes); batch != nil {
				t.Errorf("shipped before an fsync: %s", batch)
			}
			f.fake.failWith(nil)
			pass(syncInterval)
			f.add(1)
			f.kill()
			f.fake.cutPower(t, f.dir, func(int) int { return 0 })
			wantSound(t, f.dir)
			wantIDs(t, f.dir, []string{"id1", "id2", "id4"})
		})
	}
}

func TestStalledFsyncBoundsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		w := f.writer()
		w.pending = make([]byte, maxUnsynced+1)
		if err := f.Append(f.record()); !errors.Is(err, errStalled) {
			t.Errorf("Append: %v", err)
		}
		w.pending = nil
	})
}

func TestOpenDropsATornLine(t *testing.T) {
	for name, tail := range map[string][]byte{"half": []byte(`{"seq":4,"ti`), "zeros": make([]byte, 3*maxLine)} {
		bubble(t, name, func(t *testing.T) {
			f := newFixture(t, Config{})
			f.add(2)
			f.kill()
			path := lastSegment(t, f.dir)
			writeFile(t, path, append(readFile(t, path), tail...))
			wantSound(t, f.dir)
			f.reopen()
			f.add(1)
			wantSound(t, f.dir)
			wantIDs(t, f.dir, f.ids)
			if r := records(t, f.dir, Filter{})[2]; r.Event != Recovered || !strings.Contains(r.Detail, fmt.Sprint(len(tail), " bytes")) {
				t.Errorf("got %+v, want a record of the recovery", r)
			}
		})
	}
}

func TestOpenAfterAPowerCutInRotation(t *testing.T) {
	shares := []int{0, 1, 2} // in halves, of what was not fsynced
	for _, old := range shares {
		for _, current := range shares {
			bubble(t, fmt.Sprint(old, current), func(t *testing.T) {
				f := newFixture(t, Config{})
				f.add(2)
				f.kill()
				f.reopen()
				check(t, f.Append(&Record{Event: Started}))
				f.mu.Lock()
				check(t, errors.Join(f.seal(), f.startSegment()))
				f.mu.Unlock()
				f.kill()
				keep := []int{old, current}
				f.fake.cutPower(t, f.dir, func(n int) int {
					n, keep = n*keep[0]/2, keep[1:]
					return n
				})
				f.reopen()
				f.add(1)
				wantSound(t, f.dir)
				wantIDs(t, f.dir, f.ids)
			})
		}
	}
}

func TestOpenAfterACrashInTheFirstOpen(t *testing.T) {
	f := newFixture(t, Config{})
	f.kill()
	check(t, os.Remove(filepath.Join(f.dir, headName)))
	f.reopen()
	wantSound(t, f.dir)
}

var injuries = map[string]func(t *testing.T, dir string){
	"changed record":     func(t *testing.T, dir string) { edit(t, lastSegment(t, dir), `"id2"`, `"idX"`) },
	"changed seq":        func(t *testing.T, dir string) { edit(t, lastSegment(t, dir), `"seq":3`, `"seq":99999`) },
	"changed first line": func(t *testing.T, dir string) { edit(t, lastSegment(t, dir), `{`, `[`) },
	"cut tail": func(t *testing.T, dir string) {
		path := lastSegment(t, dir)
		writeFile(t, path, bytes.Join(splitLines(readFile(t, path))[:2], nil))
	},
	"cut newline": func(t *testing.T, dir string) {
		path := lastSegment(t, dir)
		writeFile(t, path, bytes.TrimSpace(readFile(t, path)))
	},
	"emptied":      func(t *testing.T, dir string) { writeFile(t, lastSegment(t, dir), nil) },
	"no segment":   func(t *testing.T, dir string) { check(t, os.Remove(lastSegment(t, dir))) },
	"no head":      func(t *testing.T, dir string) { check(t, os.Remove(filepath.Join(dir, headName))) },
	"changed head": func(t *testing.T, dir string) { edit(t, filepath.Join(dir, headName), `"format":1`, `"format":2`) },
}

func TestOpenKeepsDamageAndServes(t *testing.T) {
	for name, injure := range injuries {
		bubble(t, name, func(t *testing.T) {
			f := newFixture(t, Config{})
			f.add(3)
			check(t, f.Close())
			injure(t, f.dir)
			evidence := map[string][]byte{}
			for _, path := range segmentPaths(t, f.dir) {
				evidence[path] = readFile(t, path)
			}
			for range 2 {
				f.reopen()
				f.add(1)
				check(t, f.Close())
			}
			for path, data := range evidence {
				if !bytes.Equal(readFile(t, path), data) {
					t.Errorf("%s was changed", path)
				}
			}
			s := wantDamage(t, f.dir, "")
			if last := s.Damage[len(s.Damage)-1]; !strings.Contains(last.Problem, "found damaged") || last.Seq != 7 || s.Signed != 13 {
				t.Errorf("want one Damaged record, at seq 7: %+v, %v", s, s.Damage)
			}

			m := newMirror(t, Limits{})
			ship(t, f, m, 1)
			if ids := storedIDs(t, m.dir); !slices.Contains(ids, "id4") || !slices.Contains(ids, "id5") {
				t.Errorf("the damage held up shipping: %v", ids)
			}
			wantDamage(t, m.dir, "")
		})
	}
}

func TestOpenRefuses(t *testing.T) {
	f := newFixture(t, Config{})
	refused := func(want string, change func(*Config)) {
		t.Helper()
		cfg := f.cfg
		change(&cfg)
		if _, err := Open(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open: %v, want %q", err, want)
		}
	}
	refused("another process", func(*Config) {})
	check(t, f.Close())
	refused("holds another log", func(c *Config) { c.Key = otherKey })
	refused("holds another log", func(c *Config) { c.Name = "gateway" })
	refused("needs a directory", func(c *Config) { c.Key = nil })
	refused("negative", func(c *Config) { c.Retention = -1 })
	wantSound(t, f.dir)

	path := lastSegment(t, f.dir)
	edit(t, path, `"format":1`, `"format":2`)
	writeFile(t, path, rechain(splitLines(readFile(t, path))))
	refused("upgrade irca", func(*Config) {})
	if _, err := Verify(f.dir, nil); !errors.Is(err, errNewer) {
		t.Errorf("Verify: %v", err)
	}
}

func TestOpenReadsOnlyTheLastSegment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{MaxBytes: smallSegments})
		f.add(30)
		check(t, f.Close())
		edit(t, segmentPaths(t, f.dir)[0], `"id2"`, `"idX"`)
		f.reopen()
		if s := wantDamage(t, f.dir, "changed"); len(s.Damage) != 1 {
			t.Errorf("%v, want Verify alone to find it", s.Damage)
		}
	})
}

// TestRandomFaults writes and ships while both disks fail and both sides crash.
func TestRandomFaults(t *testing.T) {
	for seed := range uint64(20) {
		bubble(t, fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			flaky := func() func(string, string) fault {
				random := rand.New(rand.NewPCG(random.Uint64(), 0))
				return func(string, string) fault { return fault(max(0, random.IntN(16)-12)) }
			}
			f, m := newFixture(t, Config{MaxBytes: smallSegments}), newMirror(t, Limits{MaxBytes: smallSegments})
			var committed, appended []string
			for range 250 {
				switch n := random.IntN(100); {
				case n < 30:
					if r := f.record(); f.Append(r) == nil {
						appended = append(appended, r.ID)
					}
				case n < 60:
					if r := f.record(); f.Commit(r) == nil {
						committed, appended = append(append(committed, appended...), r.ID), nil
					}
				case n < 70:
					pass(time.Duration(random.IntN(3000)) * time.Millisecond)
				case n < 84:
					batch, err := f.Batch(m.Head(), random.IntN(4000))
					check(t, err)
					if err := m.Accept(batch); err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EIO) {
						t.Fatal(err)
					}
				case n < 88:
					f.fake.failWith(flaky())
					m.fake.failWith(flaky())
				case n < 93:
					f.fake.failWith(nil)
					m.fake.failWith(nil)
				case n < 96:
					m.reopen()
				default:
					f.fake.failWith(nil)
					pass(syncInterval) // what a failed fsync lost, a new process cannot write again
					if r := f.record(); f.Append(r) == nil {
						appended = append(appended, r.ID)
					}
					f.kill()
					if n < 98 {
						f.fake.cutPower(t, f.dir, func(n int) int { return random.IntN(n + 1) })
						appended = nil
					}
					f.reopen()
				}
				synctest.Wait()
			}
			f.fake.failWith(nil)
			m.fake.failWith(nil)
			check(t, f.Close())
			ship(t, f, m, 3000)
			if s, copied := wantSound(t, f.dir), wantSound(t, m.dir); s.Signed != s.Last || copied.Signed != s.Last {
				t.Errorf("the log is %+v and the copy %+v", s, copied)
			}
			stored := storedIDs(t, f.dir)
			wantIDs(t, m.dir, stored)
			for _, id := range append(committed, appended...) {
				i := slices.Index(stored, id)
				if i < 0 {
					t.Fatalf("%s was acknowledged, and is lost or out of order", id)
				}
				stored = stored[i+1:]
			}
			if f.fake.open != 0 || m.fake.open != 0 {
				t.Error("files were left open")
			}
		})
	}
}
