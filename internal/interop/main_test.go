//go:build interop

// Package interop holds the tests that need more than Go and Python. Run them with `make interop`.
package interop

import (
	"os/exec"
	"testing"

	"irca/internal/meshtest"
)

func TestMain(m *testing.M) { meshtest.Main(m) }

// run runs a program in dir, which has to succeed, and returns its output.
func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}
