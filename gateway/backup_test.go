package gateway

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"irca/internal/datadir"
	"irca/internal/wire"
)

func TestRestoreTakesTheLatestRevocationsOfAllGateways(t *testing.T) {
	running, stopped := newRig(t), t.TempDir()
	config := RestoreConfig{DataDir: stopped, Backup: filepath.Join(t.TempDir(), "backup"), Now: time.Now}
	check(t, Backup(running.DataDir, nil, config.Backup))
	check(t, datadir.CopyFile(filepath.Join(stopped, witnessFile), filepath.Join(running.DataDir, witnessFile)))
	check(t, running.operate(wire.PathRevoke, revokeRole, new(map[string]any)))

	config.OtherDataDirs = []string{running.DataDir, newRig(t).DataDir}
	if _, err := Restore(config); err == nil || !strings.Contains(err.Error(), "another mesh") {
		t.Errorf("with another mesh's directory: %v", err)
	}
	config.OtherDataDirs = config.OtherDataDirs[:1]
	if restored, err := Restore(config); err != nil || restored.Denials != 1 {
		t.Errorf("got %+v, %v", restored, err)
	}
}

func TestRootDoesNotRestoreIntoAnotherUsersDirectory(t *testing.T) {
	dir := t.TempDir()
	if os.Geteuid() == 0 {
		check(t, os.Chown(dir, 1, 1))
	}
	if err := checkOwner(dir, 0); err == nil || !strings.Contains(err.Error(), "runuser") {
		t.Errorf("got %v", err)
	}
	check(t, checkOwner(dir, 65532)) // a pod's user does not own the top of its volume
}
