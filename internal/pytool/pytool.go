// Package pytool finds the Python environment in which tests run independent
// clients, servers and verifiers.
package pytool

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Python returns the path of the environment's interpreter.
func Python(t testing.TB) string {
	t.Helper()
	return Program(t, "python")
}

// Program returns the path of a program in $IRCA_TEST_VENV, or else in the
// module's .venv. A missing program fails the test: a skip would pass unnoticed.
func Program(t testing.TB, name string) string {
	t.Helper()
	venv := os.Getenv("IRCA_TEST_VENV")
	if venv == "" {
		goMod, err := exec.Command("go", "env", "GOMOD").Output()
		if err != nil {
			t.Fatalf("finding the module root: %v", err)
		}
		venv = filepath.Join(filepath.Dir(strings.TrimSpace(string(goMod))), ".venv")
	}
	path, err := exec.LookPath(filepath.Join(venv, "bin", name))
	if err != nil {
		t.Fatalf("%v; run `make test`, which creates the Python environment, or set IRCA_TEST_VENV to its absolute path", err)
	}
	return path
}
