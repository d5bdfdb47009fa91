package audit

import "testing"

func TestAMirrorStartsLateOnlyWhereAnotherHasTheBeginning(t *testing.T) {
	for name, lacking := range map[string]uint64{"another has it all": 0, "one line reached none": 1} {
		bubble(t, name, func(t *testing.T) {
			f, m := newFixture(t, Config{MaxBytes: 2 * minSegmentBytes}), newMirror(t, Limits{})
			f.add(100)
			check(t, f.Close())
			diverged := false
			m.Diverged = func(string) { diverged = true }
			m.StartLate(f.batch(0, MaxBatchBytes), wantSound(t, f.dir).First-1-lacking)
			ship(t, f, m, MaxBatchBytes)
			if _, err := Verify(m.dir, nil); diverged != (lacking > 0) || (err != nil) != diverged {
				t.Errorf("it diverged: %v, and verifies with %v", diverged, err)
			}
		})
	}
}
