//go:build interop

package interop

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"irca/gateway"
	"irca/internal/meshtest"
	"irca/internal/postgres/pgtest"
	"irca/internal/wire"
)

const gatewaysPolicy = `
trust_domain: bank.example
operators:
  treasurer: {rights: [view, approve]}
nodes:
  agent: {channels: [finance], roles: [lender, teller]}
  spare: {channels: [finance], roles: [teller]}
  bank:
    channels: [finance]
    tools:
      score: {effect: read}
      pay: {effect: write}
      wire: {effect: critical, roles: [teller]}
      lend: {roles: [lender]}
      count: {rate: 100000/h}
      send: {rate: 3/h}
      grant: {approval: true}
`

func newBank(t testing.TB) *meshtest.Server {
	var tools []string
	for name := range strings.FieldsSeq("score pay wire lend count send grant") {
		tools = append(tools, meshtest.Tool(name, "A tool of the bank"))
	}
	return meshtest.NewServer(t, tools...)
}

// effects returns how often each call has reached a server, by its arguments.
func effects(server *meshtest.Server) map[string]int {
	counts := map[string]int{}
	for _, call := range server.Calls() {
		counts[string(call.Arguments)]++
	}
	return counts
}

func writeTemp(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func databaseFlags(t testing.TB, url string) []string {
	return []string{"--database", url, "--database-key-file", writeTemp(t, strings.Repeat("k", 42)+"A=\n")}
}

// A pair is two gateways on one database, which each reaches through a relay of its own.
type pair struct {
	a, b         *meshtest.Mesh
	aLink, bLink *relay
	url          string
	server       *meshtest.Server
}

func startPair(t testing.TB, postgres *pgtest.Server) *pair {
	p := &pair{url: postgres.NewDatabase(t), aLink: startRelay(t, postgres.Address), bLink: startRelay(t, postgres.Address), server: newBank(t)}
	p.a = meshtest.Start(t, gatewaysPolicy, databaseFlags(t, strings.Replace(p.url, postgres.Address, p.aLink.address, 1))...)
	p.b = meshtest.Start(t, gatewaysPolicy, databaseFlags(t, strings.Replace(p.url, postgres.Address, p.bLink.address, 1))...)
	return p
}

// list is a --gateway that overrides the one of the mesh that starts the sidecar.
func (p *pair) list() []string {
	return []string{"--gateway", "https://" + p.a.Address + ",https://" + p.b.Address}
}

func (p *pair) bank(at *meshtest.Mesh, flags ...string) *meshtest.Sidecar {
	return at.Ingress("bank", append([]string{"--upstream", p.server.URL}, flags...)...)
}

func awaitCall(t testing.TB, agent *meshtest.Sidecar) {
	t.Helper()
	meshtest.Eventually(t, "the bank can be called", func() bool { return agent.Call("bank/score", `{}`).OK() })
}

func approveAt(t testing.TB, data, id string) {
	t.Helper()
	if err := gateway.Operate(t.Context(), data, time.Now, wire.PathApprove, wire.DecisionRequest{ID: id}, new([]wire.Pending)); err != nil {
		t.Fatal(err)
	}
}

// A relay passes TCP connections to its targets in turn, whether or not they are up.
type relay struct {
	address string
	frozen  atomic.Bool // it drops all that it gets, as a lost network does

	mu    sync.Mutex
	conns []net.Conn
}

func startRelay(t testing.TB, targets ...string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &relay{address: listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		r.thaw()
	})
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", targets[turn%len(targets)])
			if err != nil {
				client.Close()
				continue
			}
			r.mu.Lock()
			r.conns = append(r.conns, client, server)
			r.mu.Unlock()
			go r.pass(client, server)
			go r.pass(server, client)
		}
	}()
	return r
}

func (r *relay) pass(to, from net.Conn) {
	_, _ = io.Copy(unlessFrozen{to, &r.frozen}, from)
	if !r.frozen.Load() {
		to.Close()
	}
}

type unlessFrozen struct {
	to     io.Writer
	frozen *atomic.Bool
}

func (w unlessFrozen) Write(p []byte) (int, error) {
	if w.frozen.Load() {
		return len(p), nil
	}
	return w.to.Write(p)
}

// thaw ends the connections that have lost bytes, and lets new ones through.
func (r *relay) thaw() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.conns {
		conn.Close()
	}
	r.conns = nil
	r.frozen.Store(false)
}
