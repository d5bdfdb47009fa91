package evidence

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"irca/internal/audit"
)

func TestABatchMeantForAnotherGatewayLeavesNoGap(t *testing.T) {
	r := newRig(t, audit.Limits{})
	r.write(r.sidecar, audit.Record{Event: audit.Started})
	check(t, r.sidecar.Close()) // which ends the log with a checkpoint, where a gap could start
	after, moved := r.sidecar.Synced()-1, r.sender
	batch, err := r.sidecar.Batch(after, 4<<10)
	check(t, err)
	moved.After = &after
	if head, err := r.Accept(moved, batch); head != 0 || err != nil {
		t.Fatalf("got %d, %v; want the log asked for from its start", head, err)
	}
	check(t, r.ship())
	logs, err := Open(r.data)
	check(t, err)
	if report := logs.Verify(Trust{}); !report.OK || len(report.Logs) != 2 {
		t.Errorf("got %+v", report)
	}
}

func TestTendIndexesAndSavesHeadsThatWerePutOff(t *testing.T) {
	r := newRig(t, audit.Limits{})
	mirror := filepath.Join(r.Dir, audit.InstanceName(r.sender.Node, r.sender.Instance))
	r.write(r.sidecar, audit.Record{Event: audit.Started})
	check(t, r.ship())
	check(t, r.Tend(t.Context()))
	head := func() string {
		text, err := os.ReadFile(filepath.Join(mirror, "head.json"))
		check(t, err)
		return string(text)
	}
	first := head()
	for range 100 {
		check(t, r.sidecar.Append(&audit.Record{Event: audit.Refused, Detail: strings.Repeat("x", 1000)}))
	}
	check(t, r.sidecar.Close())
	r.heads.Store(headsPerTurn)
	if check(t, r.ship()); head() != first {
		t.Error("a busy gateway saved the head at once")
	}
	for range headTurns {
		check(t, r.Tend(t.Context()))
	}
	if _, err := os.Stat(filepath.Join(mirror, "00000001.index")); err != nil || head() == first {
		t.Errorf("the head is behind, or the index is missing: %v", err)
	}
	logs, err := Open(r.data)
	check(t, err)
	if report := logs.Verify(Trust{}); !report.OK {
		t.Errorf("got %+v", report)
	}
}
