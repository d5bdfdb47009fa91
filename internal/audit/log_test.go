package audit

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"irca/internal/wire"
)

// TestFormatIsAsSpecified checks a log by the package comment alone.
func TestFormatIsAsSpecified(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{MaxBytes: smallSegments})
		f.add(40)
		check(t, f.Close())
		prev, seq, last := strings.Repeat("0", 64), 0, ""
		for _, path := range segmentPaths(t, f.dir) {
			lines := splitLines(readFile(t, path))
			for i, raw := range lines {
				var l struct {
					Seq, Format, First          int
					Event, Log, Prev, Sig, Hash string
					Key                         string `json:"public_key"`
				}
				check(t, json.Unmarshal(raw, &l))
				body, _, _ := strings.Cut(string(raw), `,"hash":"`)
				if seq++; l.Seq != seq || l.Hash != fmt.Sprintf("%x", sha256.Sum256([]byte(prev+body))) {
					t.Fatalf("not chained: %s", raw)
				}
				if i == 0 || i == len(lines)-1 {
					signed, _, _ := strings.Cut(body, `,"sig":"`)
					sig, _ := hex.DecodeString(l.Sig)
					if l.Event != "checkpoint" || l.Format != 1 || l.Log != testName || l.First != 1 || l.Prev != prev ||
						l.Key != hex.EncodeToString(testPublic) || !ed25519.Verify(testPublic, []byte("irca audit checkpoint\n"+signed), sig) {
						t.Fatalf("not a checkpoint: %s", raw)
					}
				}
				prev, last = l.Hash, string(raw)
			}
		}
		if head := readFile(t, filepath.Join(f.dir, "head.json")); string(head) != last || len(segmentPaths(t, f.dir)) < 2 {
			t.Errorf("the head is %s, want the last line of several segments", head)
		}
	})
}

// filled returns a record with every field set, its strings to text(field name).
func filled(text func(name string) string) Record {
	r := Record{Revision: 7, Count: 9, User: true}
	for field, value := range reflect.ValueOf(&r).Elem().Fields() {
		if value.Kind() == reflect.String {
			value.SetString(text(field.Name))
		} else if value.IsZero() && field.Name != "Seq" && field.Name != "Time" {
			panic("set " + field.Name)
		}
	}
	return r
}

func TestEveryFieldIsKeptAsText(t *testing.T) {
	f := newFixture(t, Config{})
	r := filled(func(name string) string { return name + "\",\"hash\":\"\\\n\x00é" })
	check(t, f.Append(&r))
	if got := records(t, f.dir, Filter{}); len(got) != 1 || got[0] != r || r.Seq != 2 || r.Time.IsZero() {
		t.Errorf("got %+v, want %+v", got, r)
	}
	wantSound(t, f.dir)
}

func TestLongAndInvalidStringsAreBounded(t *testing.T) {
	f := newFixture(t, Config{})
	for _, unit := range []string{"\x00", "\xff", "\x80", "é", "😀"} {
		r := filled(func(string) string { return strings.Repeat(unit, 1<<16) })
		check(t, f.Append(&r))
		got := records(t, f.dir, Filter{Caller: r.Caller, ID: r.ID})
		if len(got) == 0 || !strings.HasSuffix(got[0].Detail, strings.ToValidUTF8(unit, "\uFFFD")+"…") {
			t.Errorf("%q: got %+v", unit, got)
		}
	}
	wantSound(t, f.dir)
}

func TestAppendRefuses(t *testing.T) {
	f := newFixture(t, Config{})
	for _, event := range []Event{"", checkpointEvent, Damaged} {
		if f.Append(&Record{Event: event}) == nil {
			t.Errorf("the event %q was recorded", event)
		}
	}
	check(t, f.Close())
	if !errors.Is(f.Append(f.record()), errClosed) || !errors.Is(f.Commit(f.record()), errClosed) || f.fake.open != 0 {
		t.Error("the log is still open")
	}
}

func TestRecordsAreSyncedAndSignedInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		check(t, f.Append(f.record()))
		pass(time.Second)
		f.fake.mu.Lock()
		if !bytes.Contains(f.fake.durable[lastSegment(t, f.dir)], []byte(`"id1"`)) {
			t.Error("not fsynced after a second")
		}
		f.fake.mu.Unlock()
		pass(time.Minute)
		if s := wantSound(t, f.dir); s.Signed != 3 || s.Last != 3 {
			t.Errorf("%+v, want one checkpoint after the record", s)
		}
		for range maxUnsigned + 1 {
			check(t, f.Append(f.record()))
		}
		if s := wantSound(t, f.dir); s.Signed != s.Last-1 {
			t.Errorf("%+v, want a checkpoint before the last record", s)
		}
	})
}

func TestCommitsShareAnFsyncThatAppendsDoNotWaitFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		release := make(chan struct{})
		var syncs, returned atomic.Int32
		f.fake.failWith(func(op, _ string) fault {
			if op == "sync" {
				syncs.Add(1)
				<-release
			}
			return none
		})
		for range 32 {
			go func() {
				if f.Commit(&Record{Event: Dispatched}) == nil {
					returned.Add(1)
				}
			}()
			synctest.Wait()
		}
		check(t, f.Append(f.record()))
		if returned.Load() != 0 {
			t.Error("a commit returned before its fsync")
		}
		close(release)
		synctest.Wait()
		if returned.Load() != 32 || syncs.Load() != 2 {
			t.Errorf("%d commits took %d fsyncs, want 32 and 2", returned.Load(), syncs.Load())
		}
	})
}

func TestReadersSeeALiveLogAsSound(t *testing.T) {
	f := newFixture(t, Config{MaxBytes: 4 * minSegmentBytes})
	var wg sync.WaitGroup
	var writing atomic.Int32
	for range 4 {
		writing.Add(1)
		wg.Go(func() {
			defer writing.Add(-1)
			for range 150 {
				if err := errors.Join(f.Append(&Record{Event: Granted}), f.Commit(&Record{Event: Granted})); err != nil {
					t.Error(err)
				}
			}
		})
	}
	defer wg.Wait()
	for writing.Load() > 0 {
		wantSound(t, f.dir)
		_, err := VerifyExport(bytes.NewReader(export(t, f.dir)))
		check(t, err)
	}
}

func TestPruning(t *testing.T) {
	bubble(t, "by size", func(t *testing.T) {
		f := newFixture(t, Config{MaxBytes: 4 * minSegmentBytes})
		f.add(300)
		check(t, f.Close())
		f.reopen()
		pass(checkpointInterval)
		if s, size := wantSound(t, f.dir), dirSize(t, f.dir); s.First == 1 || size > 4*minSegmentBytes || size < 2*minSegmentBytes {
			t.Errorf("%d bytes, %+v", size, s)
		}
		wantIDs(t, f.dir, f.ids[len(f.ids)-len(storedIDs(t, f.dir)):])

		check(t, f.Close())
		check(t, os.Remove(segmentPaths(t, f.dir)[0]))
		wantDamage(t, f.dir, "removed")
		f.reopen()
		wantDamage(t, f.dir, "removed")
	})
	bubble(t, "by age, across a restart", func(t *testing.T) {
		var days atomic.Int64
		f := newFixture(t, Config{Now: func() time.Time { return time.Now().AddDate(0, 0, int(days.Load())) }})
		for range 12 {
			f.add(1)
			days.Add(10)
			pass(checkpointInterval)
			check(t, f.Close())
			f.reopen()
		}
		wantSound(t, f.dir)
		wantIDs(t, f.dir, f.ids[3:])
	})
}

func TestRefusalFloodIsAggregated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		for range 3 {
			for range 5000 {
				f.Refusal(&Record{ID: "flood", Caller: "loud", Reason: wire.NotFound})
			}
			f.Refusal(&Record{ID: "other", Caller: "loud", Reason: wire.Revoked})
			f.Refusal(&Record{ID: "other", Caller: "quiet", Reason: wire.NotFound})
			pass(floodInterval)
		}
		for id, want := range map[string]int{"other": 6, "flood": floodBurst + 2*floodRefill, "": 6 + floodBurst + 2*floodRefill + 3} {
			if got := len(records(t, f.dir, Filter{ID: id, Events: []Event{Refused}})); got != want {
				t.Errorf("%d records with the id %q, want %d", got, id, want)
			}
		}
		pass(floodBurst / floodRefill * floodInterval)
		if len(f.floods) != 0 {
			t.Error("quiet callers are remembered")
		}

		for i := range 2 * maxFloods {
			f.Refusal(&Record{Caller: fmt.Sprint(i), Reason: wire.NotFound})
		}
		if len(f.floods) > maxFloods+1 {
			t.Errorf("%d callers are remembered", len(f.floods))
		}
		f.fake.failWith(failing(lost, "write"))
		f.Refusal(&Record{Caller: "0", Reason: wire.NotFound})
		f.fake.failWith(nil)
		check(t, f.Close())
		total := 0
		for _, r := range records(t, f.dir, Filter{}) {
			total += max(r.Count, 1)
		}
		if want := 3*5002 + 2*maxFloods + 1; total != want {
			t.Errorf("the log accounts for %d refusals, want %d", total, want)
		}
	})
}

func TestFilters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := newFixture(t, Config{}), time.Now()
		for _, r := range []Record{
			{Event: Granted, ID: "x", Caller: "a", Capability: "bank/pay"},
			{Event: Dispatched, DET: "x", Caller: "ab", SchemaDigest: "s"},
			{Event: Refused, TraceID: "x", Caller: "a"},
			{Event: Completed, Outcome: "refused", Key: "x", Purpose: `,"caller":"a"`, Detail: `","id":"x",`},
		} {
			r.Count = 1 + int(time.Since(start)/time.Minute)
			check(t, f.Append(&r))
			pass(time.Minute)
		}
		for filter, want := range map[*Filter][]int{
			{}:        {1, 2, 3, 4},
			{ID: "x"}: {1, 2, 3},
			{AnyID: map[string]bool{"x": true, "y": true}}: {1, 2, 3, 4},
			{AnyID: map[string]bool{"a": true, "s": true}}: nil,
			{Caller: "a"}:                       {1, 3},
			{Caller: "b"}:                       nil,
			{Capability: "bank/pay"}:            {1},
			{SchemaDigest: "s"}:                 {2},
			{Events: []Event{Refused, Granted}}: {1, 3},
			{ID: "x", Caller: "ab"}:             {2},
			{Since: start.Add(time.Minute), Until: start.Add(3 * time.Minute)}: {2, 3},
		} {
			var got []int
			for _, r := range records(t, f.dir, *filter) {
				got = append(got, r.Count)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%+v: got %v, want %v", filter, got, want)
			}
		}

		edit(t, lastSegment(t, f.dir), `"id":"x"`, `"id":"x`)
		var errs []bool
		for _, err := range Records(f.dir, Filter{}) {
			errs = append(errs, err != nil)
		}
		if !slices.Equal(errs, []bool{true, false, false, false}) {
			t.Errorf("errors: %v, want one and then the other records", errs)
		}
	})
}
