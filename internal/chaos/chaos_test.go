package chaos

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"irca/gateway"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the faults, their order and the requests")
	writes = flag.Int("writes", 2000, "the least number of writes")
	kills  = flag.Int("kills", killsPerRound, "the least number of kill -9")
)

// The ways in which the mesh can break its word.
const (
	ranTwice      = "writes that ran twice"
	ranUnrecorded = "effects without a granted and a dispatched record"
	ranRefused    = "effects of requests that were told nothing ran"
	untraced      = "effects that name no request"
	wrongResult   = "results that were not their write's"
	damagedLog    = "logs that do not verify"
)

func TestNoEffectTwiceUnderFaults(t *testing.T) {
	t.Parallel()
	began := time.Now()
	w := newWorld(t, *seed, meshtest.Binary())
	w.run(*writes, *kills)
	broken := w.judge()
	t.Logf("seed %d took %v", *seed, time.Since(began).Round(time.Second))
	for promise, cases := range broken {
		t.Errorf("%d %s, such as %s", len(cases), promise, cases[0])
	}
	if made, acknowledged := int(w.agents.writes.Load()), len(w.agents.acknowledged); w.kills < *kills || acknowledged < made*2/3 {
		t.Errorf("%d kills and %d of %d writes acknowledged prove too little", w.kills, acknowledged, made)
	}
}

func TestTheRunReportsDuplicatesWithoutTheClaim(t *testing.T) {
	t.Parallel()
	w := newWorld(t, *seed, buildWithoutClaim(t))
	w.run(500, killsPerRound)
	if len(w.judge()[ranTwice]) == 0 {
		t.Error("the run passed a ledger that lets every call through")
	}
}

// buildWithoutClaim builds an irca whose ledger gives every call a ticket.
func buildWithoutClaim(t *testing.T) string {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	original, err := filepath.Abs("../../sidecar/ledger/claim.go")
	must(err)
	source, err := os.ReadFile(original)
	must(err)
	before, after, found := strings.Cut(string(source), "l.claim(c, h)")
	if !found {
		t.Fatalf("%s no longer has the call that this test removes", original)
	}
	dir := t.TempDir()
	mutant, overlay, binary := filepath.Join(dir, "claim.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "irca")
	must(os.WriteFile(mutant, []byte(before+"l.issue(c, hashClaim(Claim{Key: Key{IdempotencyKey: wire.NewID()}})), (*record)(nil), error(nil)"+after), 0o600))
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{original: mutant}})
	must(err)
	must(os.WriteFile(overlay, replacements, 0o600))
	build := exec.Command("go", "build", "-overlay", overlay, "-o", binary, "irca/cmd/irca")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

// judge stops the mesh, logs what happened, and returns the cases of each broken promise.
func (w *world) judge() map[string][]string {
	for _, e := range w.egresses {
		e.Stop()
	}
	for _, r := range w.replicas {
		r.Stop()
	}
	w.Gateway.Stop()

	broken := map[string][]string{}
	note := func(promise string, which any) { broken[promise] = append(broken[promise], fmt.Sprintf("%+v", which)) }
	granted, dispatched := map[string]bool{}, map[string]bool{}
	collect := func(dir string, event audit.Event, ids map[string]bool) {
		for record, err := range audit.Records(dir, audit.Filter{}) {
			if err != nil || record.Event == audit.Damaged {
				note(damagedLog, []any{dir, record.Detail, err})
			} else if record.Event == event {
				ids[record.ID] = true
			}
		}
	}
	collect(gateway.AuditDir(w.Data), audit.Granted, granted)
	for _, r := range slices.Concat(w.replicas, w.replaced) {
		collect(filepath.Join(r.Data, "audit"), audit.Dispatched, dispatched)
	}
	logs := w.logs()
	for _, dir := range logs {
		if _, err := audit.Verify(dir, nil); err != nil {
			note(damagedLog, err)
		}
	}

	effects, ran := w.server.all(), map[int]int{}
	for _, e := range effects {
		if ran[e.write]++; ran[e.write] == 2 {
			note(ranTwice, e)
		}
		if !granted[e.decision] || !dispatched[e.decision] {
			note(ranUnrecorded, e)
		}
		if reason, refused := w.agents.refused[e.request]; refused && reason != wire.OutcomeUnknown {
			note(ranRefused, []any{e, reason})
		}
		if e.request == "" {
			note(untraced, e)
		}
	}
	repeats := 0
	for write, results := range w.agents.acknowledged {
		repeats += len(results) - 1
		if slices.ContainsFunc(results, func(n int) bool { return n < 0 || effects[n].write != write }) {
			note(wrongResult, write)
		}
	}
	refusals := map[wire.Reason]int{}
	for _, reason := range w.agents.refused {
		refusals[reason]++
	}

	w.t.Logf("%d writes in %d requests: %d effects, %d writes acknowledged, %d repeats answered",
		w.agents.writes.Load(), w.agents.requests.Load(), len(effects), len(w.agents.acknowledged), repeats)
	w.t.Logf("refusals: %v", refusals)
	w.t.Logf("%d kill -9 among these faults: %v", w.kills, w.faults)
	w.t.Logf("%d logs checked", len(logs))
	for _, promise := range []string{ranTwice, ranUnrecorded, ranRefused, wrongResult, damagedLog} {
		w.t.Logf("%d %s", len(broken[promise]), promise)
	}
	return broken
}

// logs returns the directory of every audit log in the mesh, the gateway's mirrors included.
func (w *world) logs() (dirs []string) {
	err := filepath.WalkDir(filepath.Dir(w.Data), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "head.json" {
			dirs = append(dirs, filepath.Dir(path))
		}
		return err
	})
	if least := 1 + len(w.replicas) + len(w.replaced); err != nil || len(dirs) < least {
		w.t.Fatalf("found %d logs, want at least %d (error: %v)", len(dirs), least, err)
	}
	return dirs
}
