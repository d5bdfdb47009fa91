package evidence

import (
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
