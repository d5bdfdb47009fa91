package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/pytool"
)

func TestTheFastMCPExampleWorksAsWritten(t *testing.T) {
	t.Parallel()
	clone := t.TempDir()
	for _, name := range []string{"bank.py", "policy.yaml"} {
		copyExampleFile(t, clone, filepath.Join("examples", "fastmcp", name))
	}
	readme, err := os.ReadFile("../../examples/fastmcp/README.md")
	if err != nil {
		t.Fatal(err)
	}
	var ports []string
	for _, port := range []string{"8000", "8470", "8471", "8472"} {
		_, free, _ := net.SplitHostPort(meshtest.FreeAddress(t))
		ports = append(ports, port, free)
	}
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(strings.NewReplacer(ports...).Replace(string(readme)), -1)
	if len(blocks) != 3 {
		t.Fatalf("the README has %d blocks of commands, want one each to start, call and stop", len(blocks))
	}

	// The shell waits where the reader would, until it gets SIGUSR1.
	script := fmt.Sprintf(`trap 'kill $(jobs -p) 2>/dev/null' EXIT
trap 'ready=1' USR1
cd "$1"; PATH=$2:$3:$PATH
%s
until [ "$ready" ]; do sleep 0.05; done
{ %s } >"$1/output" 2>&1
%s`, blocks[0][1], blocks[1][1], blocks[2][1])
	shell := meshtest.Spawn(t, "bash", "-c", script, "bash", clone, filepath.Dir(meshtest.Binary()), filepath.Dir(pytool.Program(t, "fastmcp")))
	t.Cleanup(func() {
		shell.Signal(syscall.SIGTERM) // so that it ends its jobs if the test has failed
		shell.Wait()
	})
	meshtest.Eventually(t, "both sidecars are ready", func() bool { return strings.Count(shell.Log(), meshtest.SidecarReady) == 2 })
	shell.Signal(syscall.SIGUSR1)
	shell.Wait()

	output, _ := os.ReadFile(filepath.Join(clone, "output"))
	if want := `(?s)^verdict: match\n[^\n]*\n[^\n]*bank/fetch_score.*\n745\n120500\n120500\n[^\n]*not_found`; !regexp.MustCompile(want).Match(output) {
		t.Errorf("the calls printed\n%s\nwant %s", output, want)
	}
}

func copyExampleFile(t *testing.T, clone, path string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", path))
	if err == nil {
		err = os.MkdirAll(filepath.Join(clone, filepath.Dir(path)), 0o700)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(clone, path), text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}
