//go:build interop

package interop

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

// smallDisk moves a stopped process's directory onto a file system of its own,
// and returns functions that fill that and free it again.
func smallDisk(t *testing.T, dir string) (fill, free func()) {
	t.Helper()
	saved := filepath.Join(t.TempDir(), "saved")
	run(t, ".", "cp", "-a", dir, saved)
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"); err != nil {
		t.Fatalf("mount a tmpfs (run this test under `unshare -rm`, as `make interop` does): %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	run(t, ".", "cp", "-a", saved+"/.", dir)
	ballast := filepath.Join(dir, "ballast")
	return func() {
			if err := os.WriteFile(ballast, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("fill the disk: %v", err)
			}
		}, func() {
			if err := os.Remove(ballast); err != nil {
				t.Fatal(err)
			}
		}
}

func TestAFullDiskRefusesCallsAndServiceResumes(t *testing.T) {
	for _, tt := range []struct {
		whose  string
		reason wire.Reason
	}{{"ingress", wire.UpstreamUnavailable}, {"gateway", wire.GatewayUnavailable}} {
		t.Run(tt.whose, func(t *testing.T) {
			m, server := meshtest.Start(t, policy), bankServer(t)
			ingress, agent := m.Ingress("bank", "--upstream", server.URL), m.Egress("agent")
			process, dir, ready := ingress.Process, ingress.Data, meshtest.SidecarReady
			if tt.whose == "gateway" {
				process, dir, ready = m.Gateway, m.Data, meshtest.GatewayReady
			}
			process.Stop()
			fill, free := smallDisk(t, dir)
			process.Start()
			process.WaitLog(ready)
			calls := []func() meshtest.Answer{
				func() meshtest.Answer { return agent.Call("bank/score", `{}`) },
				func() meshtest.Answer { return agent.Call("bank/note", `{}`) },
				func() meshtest.Answer { return agent.CallOnce("bank/note", `{}`, wire.NewID()) },
			}
			answered := 0
			until := func(what string, ok func(meshtest.Answer) bool) {
				for _, call := range calls {
					meshtest.Eventually(t, what, func() bool {
						a := call()
						if a.OK() {
							answered++
						}
						return ok(a)
					})
				}
			}
			until("calls work", meshtest.Answer.OK)
			fill() // the files' last pages still have a little room
			until("calls are refused", func(a meshtest.Answer) bool { return a.Is(tt.reason) })
			free()
			until("calls work again", meshtest.Answer.OK)

			if ran := len(server.Calls()); ran != answered {
				t.Errorf("%d calls ran, and %d were answered", ran, answered)
			}
			for event, log := range map[audit.Event]string{audit.Granted: m.Data, audit.Dispatched: ingress.Data} {
				recorded := recordedIDs(t, filepath.Join(log, "audit"), event)
				for _, call := range server.Calls() {
					if id := call.Header.Get("Irca-Decision"); !recorded[id] {
						t.Errorf("call %s ran with no %s record", id, event)
					}
				}
			}
		})
	}
}

func recordedIDs(t *testing.T, log string, event audit.Event) map[string]bool {
	if _, err := audit.Verify(log, nil); err != nil {
		t.Error(err)
	}
	ids := map[string]bool{}
	for record, err := range audit.Records(log, audit.Filter{}) {
		if err != nil {
			t.Fatal(err)
		}
		ids[record.ID] = ids[record.ID] || record.Event == event
	}
	return ids
}
