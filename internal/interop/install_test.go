//go:build interop

package interop

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestABinaryInstalledFromACloneRunsTheDemoAnywhere(t *testing.T) {
	root := strings.TrimSpace(run(t, ".", "git", "rev-parse", "--show-toplevel"))
	clone, bin := t.TempDir(), t.TempDir()
	run(t, clone, "git", "clone", "--quiet", "file://"+root, ".")
	run(t, clone, "make", "install", "GOBIN="+bin)
	run(t, bin, "rm", "-rf", clone)
	if out := run(t, t.TempDir(), filepath.Join(bin, "irca"), "demo", "--once"); !strings.Contains(out, "replayed") {
		t.Errorf("the demo printed:\n%s", out)
	}
}
