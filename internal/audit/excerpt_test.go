package audit

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
)

func TestAnExcerptVerifiesAndCoversItsTime(t *testing.T) {
	bubble(t, "log and mirror", func(t *testing.T) {
		const minutes = 40
		f, m, start := newFixture(t, Config{Retention: 128 * time.Minute}), newMirror(t, Limits{Retention: 128 * time.Minute}), time.Now()
		for range minutes {
			f.add(3)
			pass(time.Minute)
			ship(t, f, m, MaxBatchBytes)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 10 {
			since := start.Add(time.Duration(random.IntN(minutes+4)-2) * time.Minute)
			until := since.Add(time.Duration(1+random.IntN(8)) * time.Minute)
			for _, dir := range []string{f.dir, m.dir} {
				var export bytes.Buffer
				check(t, ExportBetween(&export, since, until, dir))
				summaries, err := VerifyExport(bytes.NewReader(export.Bytes()))
				check(t, err)
				if s := summaries[0]; !s.Excerpt || s.Signed != s.Last || s.Records > 3*minutes/2 || s.Mirror != (dir == m.dir) {
					t.Fatalf("%v to %v: %+v, want a short excerpt that is signed to its end", since, until, s)
				}
				for _, r := range records(t, dir, Filter{Since: since, Until: until}) {
					id := fmt.Appendf(nil, `"id":%q`, r.ID)
					if !bytes.Contains(export.Bytes(), id) {
						t.Fatalf("%v to %v lacks %+v", since, until, r)
					}
					if _, err := VerifyExport(bytes.NewReader(bytes.Replace(export.Bytes(), id, []byte(`"id":"x"`), 1))); err == nil {
						t.Fatalf("the excerpt verifies with %s changed", r.ID)
					}
				}
			}
		}
	})
}

func TestAMirrorTellsOnceOfEachDivergence(t *testing.T) {
	for problem, harm := range map[string]func(*fixture){
		"cut, wiped or restored": func(f *fixture) { check(f.t, os.RemoveAll(f.dir)) },
		"found its log damaged":  func(f *fixture) { edit(f.t, lastSegment(f.t, f.dir), `"id2"`, `"id0"`) },
	} {
		eachBatchSize(t, problem, func(t *testing.T, size int) {
			f, m := newFixture(t, Config{}), newMirror(t, Limits{})
			var told []string
			m.Diverged = func(problem string) { told = append(told, problem) }
			f.add(5)
			check(t, f.Close())
			ship(t, f, m, size)
			harm(f)
			pass(time.Second)
			f.reopen()
			for range 3 {
				f.add(1)
				ship(t, f, m, size)
			}
			if len(told) != 1 || !strings.Contains(told[0], problem) {
				t.Errorf("told %q", told)
			}
		})
	}
}
