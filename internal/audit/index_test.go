package audit

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// indexedLog returns a closed log of several blocks in one segment, with all but its end indexed.
func indexedLog(t *testing.T) (dir string, all []Record) {
	dir = t.TempDir()
	random, now := rand.New(rand.NewPCG(1, 2)), new(atomic.Int64)
	l, err := Open(Config{Dir: dir, Name: testName, Key: testKey, Now: func() time.Time { return time.UnixMilli(1e12 + now.Load()) }})
	check(t, err)
	const n = 1300
	for i := range n {
		r := Record{
			Event: Dispatched, ID: fmt.Sprintf("%x", i), Caller: `a":"b\` + strconv.Itoa(i/400), Capability: "bank/" + strconv.Itoa(random.IntN(300)),
			Detail: strings.Repeat(`x`, random.IntN(maxDetail)) + `","id":"0"`,
		}
		if i%500 == 0 {
			r.Event, r.Parent = Refused, "1"
		}
		now.Add(random.Int64N(900) - 300) // back, too
		check(t, l.Append(&r))
		if all = append(all, r); i == n/2 || i == n-20 {
			_, err := Index(t.Context(), dir, 1)
			check(t, err)
		}
	}
	check(t, l.Close())
	for i := range all {
		all[i].Detail = clip(all[i].Detail, maxDetail)
	}
	return dir, all
}

func keptBlocks(t *testing.T, dir string, f Filter) (kept, all int) {
	s, err := openSegmentAt(dir, 1)
	check(t, err)
	defer s.Close()
	blocks, _ := s.blocks(dir, newSearch(dir, f).mayMatch)
	all = len(blocks)
	return len(slices.DeleteFunc(blocks, func(b block) bool { return !b.kept })), all
}

func TestIndex(t *testing.T) {
	dir, all := indexedLog(t)
	path, index := segmentPath(dir, 1), indexPath(dir, 1)
	lines, entries := readFile(t, path), readFile(t, index)
	run := func(name string, test func(t *testing.T)) {
		t.Run(name, test)
		writeFile(t, path, lines)
		writeFile(t, index, entries)
	}
	wantAll := func(t *testing.T) {
		t.Helper()
		for _, r := range []Record{all[0], all[len(all)/2], all[len(all)-1]} {
			if got := records(t, dir, Filter{ID: r.ID}); len(got) != 1 || got[0] != r {
				t.Fatalf("record %s: %v", r.ID, got)
			}
		}
		wantSound(t, dir)
	}

	run("finds what a scan would", func(t *testing.T) {
		a, b := all[500], all[520]
		for i, c := range []struct {
			Filter
			match func(Record) bool
		}{
			{Filter{ID: a.ID}, func(r Record) bool { return r.ID == a.ID }},
			{Filter{AnyID: map[string]bool{"1": true, "ffff": true}, Until: a.Time}, func(r Record) bool { return (r.ID == "1" || r.Parent == "1") && r.Time.Before(a.Time) }},
			{Filter{Caller: a.Caller, Capability: a.Capability, Since: a.Time}, func(r Record) bool {
				return r.Caller == a.Caller && r.Capability == a.Capability && !r.Time.Before(a.Time)
			}},
			{Filter{Events: []Event{Refused, Revoked}}, func(r Record) bool { return r.Event == Refused }},
			{Filter{Since: a.Time, Until: b.Time}, func(r Record) bool { return !r.Time.Before(a.Time) && r.Time.Before(b.Time) }},
		} {
			want := slices.DeleteFunc(slices.Clone(all), func(r Record) bool { return !c.match(r) })
			if got := records(t, dir, c.Filter); len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("filter %d: %d records, want %d", i, len(got), len(want))
			}
			if kept, blocks := keptBlocks(t, dir, c.Filter); kept == blocks {
				t.Errorf("filter %d reads all %d blocks", i, blocks)
			}
		}
	})
	run("a crash or another version spoils it", func(t *testing.T) {
		newer := entry(entries)
		clear(newer[filterAt:])
		newer.set(0, indexVersion+1)
		newer.set(sumAt, int64(checksum(newer[:sumAt])))
		holed := slices.Clone(entries)
		clear(holed[filterAt:sumAt])
		for _, spoilt := range [][]byte{entries[:entryBytes+100], holed, newer[:]} {
			writeFile(t, index, spoilt)
			wantAll(t)
			_, err := Index(t.Context(), dir, 1)
			check(t, err)
			if kept, blocks := keptBlocks(t, dir, Filter{ID: "ffff"}); kept > 0 || blocks < 3 {
				t.Errorf("once mended, it has %d blocks, and keeps %d", blocks, kept)
			}
		}
	})
	run("it is of other lines", func(t *testing.T) {
		writeFile(t, path, lines[bytes.IndexByte(lines, '\n')+1:])
		if _, blocks := keptBlocks(t, dir, Filter{}); blocks > 0 {
			t.Errorf("%d blocks are used", blocks)
		}
	})
	run("verify reports one that hides records", func(t *testing.T) {
		forged := entry(entries)
		clear(forged[filterAt:])
		forged.set(sumAt, int64(checksum(forged[:sumAt])))
		writeFile(t, index, slices.Concat(forged[:], entries[entryBytes:]))
		wantDamage(t, dir, "index")
	})
	run("damage keeps its line number", func(t *testing.T) {
		damaged := splitLines(slices.Clone(lines))
		damaged[900] = append(bytes.Repeat([]byte("x"), 3*maxLine), '\n')
		damaged[901] = bytes.Replace(damaged[901], []byte(`"id":"`), []byte(`"id"::`), 1)
		writeFile(t, path, bytes.Join(damaged, nil))
		for range 2 {
			var places []int
			for _, err := range Records(dir, Filter{Since: all[880].Time}) {
				if d, ok := errors.AsType[*Damage](err); ok {
					places = append(places, d.Line)
				}
			}
			if !slices.Equal(places, []int{901, 902}) {
				t.Errorf("damage at lines %v", places)
			}
			_, err := Index(t.Context(), dir, 1)
			check(t, err)
		}
	})
	run("it goes with its segment", func(t *testing.T) {
		check(t, removeSegments(dir, []segment{{number: 1}}))
		if _, err := os.Stat(index); err == nil {
			t.Error("it stayed")
		}
	})
}

// FuzzValues holds what lets a search pass over a block: each member that a line's bytes show is among its values.
func FuzzValues(f *testing.F) {
	f.Add(`{"a":":"`, "b", `:":"`)
	f.Add(`{"seq":1,"x":"\""`, `q"r`, `}`)
	f.Fuzz(func(t *testing.T, before, value, after string) {
		text := append(appendString([]byte(before+`,"id":`), value, maxField), after...)
		for v := range values(text) {
			if checksum(v) == valueSum(value) {
				return
			}
		}
		t.Errorf("%s lacks %q", text, value)
	})
}
