package meshtest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// EnvoyVariable names an Envoy that Mesh.Ingress is to put in front of every server at an
// http:// URL, so that the same tests can run with it and without.
const EnvoyVariable = "IRCA_TEST_ENVOY"

func envoyFor(flags []string) string {
	if at := slices.Index(flags, "--upstream"); at < 0 || !strings.HasPrefix(flags[at+1], "http://") || slices.Contains(flags, "--sse") {
		return ""
	}
	return os.Getenv(EnvoyVariable)
}

// Socket returns the address of a new Unix socket, whose path is short enough for any system.
func (m *Mesh) Socket() string {
	m.t.Helper()
	dir, err := os.MkdirTemp("", "irca-") // t.TempDir has the test's long name in it
	if err != nil {
		m.t.Fatal(err)
	}
	m.t.Cleanup(func() { os.RemoveAll(dir) })
	return "unix:" + filepath.Join(dir, "sock")
}

// SpawnEnvoy starts the Envoy at program with a bootstrap and any further flags.
func (m *Mesh) SpawnEnvoy(program, bootstrap string, flags ...string) *Process {
	m.t.Helper()
	file := filepath.Join(m.t.TempDir(), "envoy.yaml")
	if err := os.WriteFile(file, []byte(bootstrap), 0o600); err != nil {
		m.t.Fatal(err)
	}
	return Spawn(m.t, append([]string{program, "-c", file, "--concurrency", "1", "--disable-hot-restart", "--log-level", "warn"}, flags...)...)
}

// EnvoyIngress is Ingress with an Envoy, configured by the gateway, in front. The program comes first in envoy.
func (m *Mesh) EnvoyIngress(envoy []string, node string, flags ...string) *Sidecar {
	m.t.Helper()
	socket := m.Socket()
	s := m.Launch(node, "--listen", append([]string{"--ext-proc", socket}, flags...)...)
	s.Envoy = m.SpawnEnvoy(envoy[0], MustRun(m.t, "envoy-config", "--ext-proc", socket), envoy[1:]...)
	s.WaitLog(SidecarReady)
	return s
}
