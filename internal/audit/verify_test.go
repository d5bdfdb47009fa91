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
)

// smallLog returns a closed log of three segments.
func smallLog(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "audit")
	l, err := open(Config{Dir: dir, Name: testName, Key: testKey}, newFakeDisk().openFile)
	check(t, err)
	for i := range 4 {
		if i >= 2 {
			l.mu.Lock()
			check(t, l.startSegment())
			l.mu.Unlock()
		}
		check(t, l.Append(&Record{Event: Granted, ID: fmt.Sprint("id", i), Caller: "agent"}))
	}
	check(t, l.Close())
	return dir
}

// eachLine calls tamper for each line of a small log. Its argument try stores
// other lines in the segment, and demands a report at this line.
func eachLine(t *testing.T, tamper func(lines [][]byte, i int, try func(...[]byte))) {
	dir, seq := smallLog(t), uint64(0)
	for n, path := range segmentPaths(t, dir) {
		original := readFile(t, path)
		lines := splitLines(original)
		for i := range lines {
			seq++
			want := place(&Damage{File: path, Line: i + 1, Seq: seq})
			// Lines gone from a segment's end look like lines gone from the next one's start.
			next := place(&Damage{File: segmentName(n + 2), Line: 1, Seq: seq})
			tamper(lines, i, func(lines ...[]byte) {
				data := bytes.Join(lines, nil)
				writeFile(t, path, data)
				_, err := Verify(dir, nil)
				d, ok := errors.AsType[*Damage](err)
				if !ok || place(d) != want && (len(splitLines(data)) > i || place(d) != next) {
					t.Fatalf("Verify: %v, want damage at %s in\n%s", err, want, data)
				}
			})
		}
		writeFile(t, path, original)
	}
	wantSound(t, dir)
}

func TestRecordShowsEditsAndTruncation(t *testing.T) {
	t.Run("changed byte", func(t *testing.T) {
		t.Parallel()
		eachLine(t, func(lines [][]byte, i int, try func(...[]byte)) {
			for j := range lines[i] {
				bit := byte(1) << (j % 8)
				lines[i][j] ^= bit
				try(lines...)
				lines[i][j] ^= bit
			}
		})
	})
	t.Run("removed line", func(t *testing.T) {
		eachLine(t, func(lines [][]byte, i int, try func(...[]byte)) {
			try(slices.Delete(slices.Clone(lines), i, i+1)...)
		})
	})
	t.Run("swapped lines", func(t *testing.T) {
		eachLine(t, func(lines [][]byte, i int, try func(...[]byte)) {
			for j := i + 1; j < len(lines); j++ {
				swapped := slices.Clone(lines)
				swapped[i], swapped[j] = lines[j], lines[i]
				try(swapped...)
			}
		})
	})
	t.Run("repeated line", func(t *testing.T) {
		eachLine(t, func(lines [][]byte, i int, try func(...[]byte)) {
			if i > 0 {
				try(slices.Insert(slices.Clone(lines), i, lines[i-1])...)
			}
		})
	})
	t.Run("cut tail", func(t *testing.T) {
		eachLine(t, func(lines [][]byte, i int, try func(...[]byte)) {
			for _, n := range []int{0, 1, len(lines[i]) - 1} {
				try(append(slices.Clone(lines[:i]), lines[i][:n])...)
			}
		})
	})
	t.Run("missing segment", func(t *testing.T) {
		for i, want := range []string{"00000002.jsonl:1 seq 1", "00000003.jsonl:1 seq 4", "00000002.jsonl:3 seq 6"} {
			dir := smallLog(t)
			check(t, os.Remove(segmentPaths(t, dir)[i]))
			if s := wantDamage(t, dir, ""); len(s.Damage) != 1 || place(s.Damage[0]) != want {
				t.Errorf("%v, want damage at %s", s.Damage, want)
			}
		}
	})
	t.Run("changed head", func(t *testing.T) {
		t.Parallel()
		path := filepath.Join(smallLog(t), headName)
		data := readFile(t, path)
		for i := range data {
			data[i] ^= 1
			writeFile(t, path, data)
			data[i] ^= 1
			if s := wantDamage(t, filepath.Dir(path), ""); s.Damage[0].File != path {
				t.Fatalf("byte %d: %v", i, s.Damage)
			}
		}
	})
	t.Run("recomputed hashes", func(t *testing.T) {
		dir := smallLog(t)
		paths := segmentPaths(t, dir)
		edit(t, paths[0], "id1", "idX")
		writeFile(t, paths[0], rechain(splitLines(readFile(t, paths[0]))))
		wantDamage(t, dir, "signs other lines")
		writeFile(t, paths[0], rechain(splitLines(slices.Concat(readFile(t, paths[0]), readFile(t, paths[1]), readFile(t, paths[2])))))
		check(t, errors.Join(os.Remove(paths[1]), os.Remove(paths[2])))
		wantDamage(t, dir, "signature is wrong")
	})
}

func TestVerifySummary(t *testing.T) {
	dir := smallLog(t)
	s, err := Verify(dir, nil)
	if err != nil || s.Name != testName || !s.Key.Equal(testPublic) || s.First != 1 || s.Last != 8 || s.Signed != 8 || s.Records != 4 || s.Mirror {
		t.Errorf("%+v, %v", s, err)
	}
	for _, key := range []ed25519.PublicKey{otherKey.Public().(ed25519.PublicKey), {}} {
		if s, err := Verify(dir, key); err == nil || s.Signed != 0 {
			t.Errorf("with the key %x: %+v, %v", key, s, err)
		}
	}
	if _, err := Verify(t.TempDir(), nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty directory: %v", err)
	}
	edit(t, segmentPaths(t, dir)[0], "id0", "idX")
	edit(t, lastSegment(t, dir), "id3", strings.Repeat("x", 2*maxLine))
	if s := wantDamage(t, dir, "changed"); len(s.Damage) != 2 || s.Damage[1].Seq != 7 {
		t.Errorf("%v, want both changes", s.Damage)
	}
}

func export(t testing.TB, dirs ...string) []byte {
	t.Helper()
	var b bytes.Buffer
	check(t, Export(&b, dirs...))
	return b.Bytes()
}

func TestExport(t *testing.T) {
	f, m := newFixture(t, Config{}), newMirror(t, Limits{})
	check(t, f.Commit(f.record()))
	ship(t, f, m, MaxBatchBytes)
	data := export(t, smallLog(t), m.dir)
	s, err := VerifyExport(bytes.NewReader(data))
	if err != nil || len(s) != 2 || s[0].Signed != 8 || !s[1].Mirror || s[1].Records != 1 || !s[1].Key.Equal(testPublic) {
		t.Fatalf("%+v, %v", s, err)
	}
	damaged := func(data []byte) Damage {
		t.Helper()
		_, err := VerifyExport(bytes.NewReader(data))
		d, ok := errors.AsType[*Damage](err)
		if !ok {
			t.Fatalf("VerifyExport: %v, want damage in\n%s", err, data)
		}
		return *d
	}
	lines := splitLines(data)
	for i := range lines {
		damaged(bytes.Join(lines[:i], nil))
		damaged(append(bytes.Join(lines[:i], nil), lines[i][:len(lines[i])/2]...))
		damaged(bytes.Join(slices.Delete(slices.Clone(lines), i, i+1), nil))
	}
	damaged(slices.Concat(data, data))
	if d := damaged(bytes.Replace(data, []byte("id2"), []byte("idX"), 1)); d.Error() != "audit/00000002.jsonl:2: seq 5: the line was changed" {
		t.Error(d)
	}
	if d := damaged(bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))); !strings.Contains(d.Problem, "line ends") {
		t.Error(d)
	}
	if _, err := VerifyExport(strings.NewReader(`{"export":"start","format":2}` + "\n")); !errors.Is(err, errNewer) {
		t.Errorf("a newer export: %v", err)
	}
	for name, injure := range injuries {
		if name != "changed record" && name != "changed seq" { // those lines are in earlier segments here
			dir := smallLog(t)
			injure(t, dir)
			damaged(export(t, dir))
		}
	}
}

// FuzzReader gives every reader the same bytes. None may crash, and nothing may
// verify as signed by the log's key except what the log wrote.
func FuzzReader(f *testing.F) {
	source := smallLog(f)
	var original []byte
	for _, path := range segmentPaths(f, source) {
		original = append(original, readFile(f, path)...)
	}
	headFile := readFile(f, filepath.Join(source, headName))
	f.Add(original, headFile)
	f.Add(export(f, source), fmt.Appendf(bytes.Clone(headFile), mirrorNote, 1))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data, headFile []byte) {
		writeFile(t, segmentPath(dir, 1), data)
		writeFile(t, filepath.Join(dir, headName), headFile)
		s, err := Verify(dir, testPublic)
		for r, recordErr := range Records(dir, Filter{}) {
			if err == nil && r.Seq < s.Signed && recordErr == nil && (r.Event != Granted || r.Caller != "agent" || len(r.ID) != 3) {
				t.Errorf("a forged record verifies: %+v", r)
			}
		}
		if _, exportErr := VerifyExport(bytes.NewReader(export(t, dir))); err == nil && exportErr != nil {
			t.Errorf("the log verifies and its export does not: %v", exportErr)
		}
		_, _ = VerifyExport(bytes.NewReader(data))
		m := newMirror(t, Limits{})
		if m.Accept(data) == nil && m.tip.seq > 0 && m.segments[0].first == 1 {
			if _, err := Verify(m.dir, testPublic); err != nil && !strings.Contains(err.Error(), "found damaged") {
				t.Errorf("a mirror stored what does not verify: %v", err)
			}
		}
	})
}
