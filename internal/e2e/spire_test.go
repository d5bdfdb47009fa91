package e2e

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"irca/identity"
	"irca/identity/platform"
	"irca/internal/meshtest"
)

var spireDir = flag.String("spire", "", "`directory` with spire-server and spire-agent, to use in place of the tests' own Workload API")

const spireServerConfig = `
server {
	trust_domain = "` + workloadDomain + `"
	bind_address = "127.0.0.1"
	bind_port = %[2]s
	socket_path = "%[1]s/admin"
	data_dir = "%[1]s"
	default_jwt_svid_ttl = "10s"
	experimental { cache_reload_interval = "500ms" }
}
plugins {
	DataStore "sql" { plugin_data { database_type = "sqlite3" connection_string = "%[1]s/db" } }
	KeyManager "memory" { plugin_data {} }
	NodeAttestor "join_token" { plugin_data {} }
}`

const spireAgentConfig = `
agent {
	trust_domain = "` + workloadDomain + `"
	server_address = "127.0.0.1"
	server_port = %[2]s
	trust_bundle_path = "%[1]s/bundle"
	socket_path = "%[1]s/api"
	data_dir = "%[1]s"
	experimental { sync_interval = "500ms" }
}
plugins {
	KeyManager "memory" { plugin_data {} }
	NodeAttestor "join_token" { plugin_data {} }
	WorkloadAttestor "unix" { plugin_data {} }
}`

// spire runs an agent for each workload, since all of a test's processes have one user.
type spire struct {
	t         *testing.T
	dir, port string
	agents    map[string]string // their SPIFFE IDs, by their workloads'
}

func startSPIRE(t *testing.T) *spire {
	s := &spire{t: t, dir: socketDir(t), agents: map[string]string{}}
	_, s.port, _ = net.SplitHostPort(meshtest.FreeAddress(t))
	s.spawn("spire-server", s.dir, spireServerConfig).WaitLog("Starting Server APIs")
	meshtest.Eventually(t, "SPIRE is healthy", func() bool { return s.command("healthcheck").Run() == nil })
	return s
}

func (s *spire) write(path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s *spire) spawn(program, dir, config string, flags ...string) *meshtest.Process {
	s.write(filepath.Join(dir, "config"), fmt.Sprintf(config, dir, s.port))
	return meshtest.Spawn(s.t, append([]string{filepath.Join(*spireDir, program), "run", "-config", filepath.Join(dir, "config")}, flags...)...)
}

func (s *spire) command(args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(*spireDir, "spire-server"), append(args, "-socketPath", filepath.Join(s.dir, "admin"))...)
}

// ask runs a command of the server, and returns what pattern captures of its output.
func (s *spire) ask(pattern string, args ...string) string {
	out, err := s.command(args...).CombinedOutput()
	found := regexp.MustCompile(pattern).FindSubmatch(out)
	if err != nil || found == nil {
		s.t.Fatalf("spire-server %q: %v\n%s", args, err, out)
	}
	return string(found[len(found)-1])
}

func (s *spire) register(id string) string {
	dir, token := socketDir(s.t), s.ask(`Token: (\S+)`, "token", "generate")
	s.agents[id] = "spiffe://" + workloadDomain + "/spire/agent/join_token/" + token
	s.addEntry(id)
	s.write(filepath.Join(dir, "bundle"), s.ask(`(?s).+`, "bundle", "show"))
	s.spawn("spire-agent", dir, spireAgentConfig, "-joinToken", token)
	socket := filepath.Join(dir, "api")
	api, err := platform.NewWorkloadAPI(socket)
	if err != nil {
		s.t.Fatal(err)
	}
	meshtest.Eventually(s.t, "the agent knows "+id, func() bool {
		_, err := api.Voucher(s.t.Context(), identity.Pin{})
		return err == nil
	})
	return socket
}

func (s *spire) addEntry(id string) {
	s.ask("", "entry", "create", "-spiffeID", id, "-parentID", s.agents[id], "-selector", fmt.Sprint("unix:uid:", os.Getuid()))
}

func (s *spire) unregister(id string) func() {
	s.ask("", "entry", "delete", "-entryID", s.ask(`Entry ID\s*: (\S+)`, "entry", "show", "-spiffeID", id))
	return func() { s.addEntry(id) }
}

func (s *spire) rotate() {
	const authority = `Authority ID: (\S+)`
	old := s.ask(authority, "localauthority", "jwt", "show")
	s.ask("", "localauthority", "jwt", "activate", "-authorityID", s.ask(authority, "localauthority", "jwt", "prepare"))
	s.ask("", "localauthority", "jwt", "taint", "-authorityID", old)
	s.ask("", "localauthority", "jwt", "revoke", "-authorityID", old)
}
