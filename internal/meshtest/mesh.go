package meshtest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"irca/gateway"
	"irca/internal/policy"
	"irca/internal/wire"
)

// What a process logs once it is ready.
const (
	GatewayReady = "gateway is ready"
	SidecarReady = "sidecar is ready"
)

// A Mesh is a gateway and the sidecars started on it.
type Mesh struct {
	Gateway    *Process
	Address    string // the gateway's host:port
	Data       string // the gateway's --data
	PolicyFile string

	t        testing.TB
	dir      string
	sidecars atomic.Int64
}

// Start starts a gateway with a policy and any further flags.
func Start(t testing.TB, policyText string, flags ...string) *Mesh {
	t.Helper()
	dir := t.TempDir()
	m := &Mesh{Address: FreeAddress(t), Data: filepath.Join(dir, "gateway"), PolicyFile: filepath.Join(dir, "policy.yaml"), t: t, dir: dir}
	m.WritePolicy(policyText)
	m.Gateway = Spawn(t, slices.Concat([]string{binary, "gateway", "--data", m.Data, "--policy", m.PolicyFile, "--listen", m.Address}, flags)...)
	m.Gateway.WaitLog(GatewayReady)
	return m
}

// StartGateway starts the gateway again after it was stopped or killed.
func (m *Mesh) StartGateway() {
	m.t.Helper()
	m.Gateway.Start()
	m.Gateway.WaitLog(GatewayReady)
}

// WritePolicy writes the policy file.
func (m *Mesh) WritePolicy(text string) {
	m.t.Helper()
	if err := os.WriteFile(m.PolicyFile, []byte(text), 0o600); err != nil {
		m.t.Fatal(err)
	}
}

// SetPolicy writes a valid policy and waits until the gateway has it in force.
func (m *Mesh) SetPolicy(text string) {
	m.t.Helper()
	parsed, err := policy.Parse("policy", []byte(text))
	if err != nil {
		m.t.Fatal(err)
	}
	m.WritePolicy(text)
	Eventually(m.t, "the policy is in force", func() bool { return m.Status().PolicyDigest == parsed.Digest })
}

// Operate runs an operator's command, which has to succeed.
func (m *Mesh) Operate(args ...string) string {
	m.t.Helper()
	return MustRun(m.t, append(args, "--data", m.Data)...)
}

// Post calls an operator's route, without the cost of a process.
func (m *Mesh) Post(path string, in, out any) {
	m.t.Helper()
	if err := gateway.Operate(m.t.Context(), m.Data, time.Now, path, in, out); err != nil {
		m.t.Fatal(err)
	}
}

// Status returns what irca status would.
func (m *Mesh) Status() (status wire.Status) {
	m.t.Helper()
	m.Post(wire.PathStatus, wire.Empty{}, &status)
	return status
}

// JoinToken returns a new join token.
func (m *Mesh) JoinToken(node string) string {
	m.t.Helper()
	var token wire.JoinToken
	m.Post(wire.PathJoinToken, wire.JoinTokenRequest{Node: node, TTLSeconds: 3600}, &token)
	return token.Token
}

// A Sidecar is a running irca sidecar.
type Sidecar struct {
	*Process
	Node    string
	Data    string
	Address string   // of its ingress or its egress
	Envoy   *Process // nil unless one is in front of the ingress
}

// SidecarArgs returns the arguments that every sidecar needs, with a new directory and join token.
func (m *Mesh) SidecarArgs(node string) (args []string, data string) {
	m.t.Helper()
	data = filepath.Join(m.dir, fmt.Sprintf("%s-%d", node, m.sidecars.Add(1)))
	return []string{"sidecar", "--node", node, "--gateway", "https://" + m.Address, "--data", data, "--join", m.JoinToken(node)}, data
}

// Launch starts a sidecar with listenFlag set to a free address, and does not wait for it.
func (m *Mesh) Launch(node, listenFlag string, flags ...string) *Sidecar {
	m.t.Helper()
	args, data := m.SidecarArgs(node)
	s := &Sidecar{Node: node, Data: data, Address: FreeAddress(m.t)}
	s.Process = Spawn(m.t, slices.Concat([]string{binary}, args, []string{listenFlag, s.Address}, flags)...)
	return s
}

// Ingress starts a sidecar and waits until it serves. The flags name its server.
func (m *Mesh) Ingress(node string, flags ...string) *Sidecar {
	m.t.Helper()
	if envoy := envoyFor(flags); envoy != "" {
		return m.EnvoyIngress([]string{envoy}, node, flags...)
	}
	s := m.Launch(node, "--listen", flags...)
	s.WaitLog(SidecarReady)
	return s
}

// Egress starts a sidecar and waits until an agent can use it.
func (m *Mesh) Egress(node string, flags ...string) *Sidecar {
	m.t.Helper()
	s := m.Launch(node, "--egress", flags...)
	s.WaitLog(SidecarReady)
	return s
}

// Resume starts the sidecar again after it was stopped or killed, and waits for it.
func (s *Sidecar) Resume() {
	s.t.Helper()
	s.Start()
	s.WaitLog(SidecarReady)
}

// URL returns the address of an egress's endpoint.
func (s *Sidecar) URL(path string) string { return "http://" + s.Address + path }

var instanceInLog = regexp.MustCompile(SidecarReady + `.* instance=(\w+)`)

// Instance returns the id of a sidecar that has been ready.
func (s *Sidecar) Instance() string { return instanceInLog.FindStringSubmatch(s.Log())[1] }
