package e2e

import (
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"irca/gateway/evidence"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/egress"
	"irca/sidecar/mcp"
)

const deskPolicy = `
trust_domain: bank.example
nodes:
  agent: {channels: [finance], roles: [lender]}
  clerk: {channels: [finance]}
  auditor: {channels: [audit]}
  bank:
    channels: [finance]
    tools:
      pay: {when: args.amount <= 100, message: pay at most 100}
      peek: {effect: read, when: args.amount <= 100}
      browse: {effect: read, binding: scoped, when: args.amount <= 100}
      ask: {when: args.amount <= 100}
      mine: {effect: read, binding: scoped, when: "caller.actor == args.owner && caller.purpose != 'fun'"}
      lend: {when: "'lender' in caller.roles"}
      trial: {when: args.amount <= 100, approval: true, rate: 1/h, record_only: [when, approval, rate]}
      show: {disclose: [amount, payee.iban]}
      export: {channels: [audit]}
      send: {rate: 3/h, when: args.amount <= 100}
      list: {effect: read, binding: scoped, rate: 2/h}
      ask_once: {rate: 1/h}
      ask_scoped: {effect: read, binding: scoped, rate: 1/h}
      transfer: {effect: critical, roles: [lender], when: args.amount <= 10000, approval: args.amount > 1000, disclose: [amount]}
      grant: {approval: true}
      reveal: {effect: read, approval: true}
      ask_leave: {approval: true}
      rare: {approval: true, rate: 1/h}
`

var egressPaths = []string{"/mcp", "/mcp/all", "/mcp/bank"}

// A desk is a bank whose tools have rules. Its replicas share one server, and those of its tools that start with "ask" have two rounds.
type desk struct {
	*meshtest.Mesh
	server   *meshtest.Server
	replicas []*meshtest.Sidecar
	agent    *meshtest.Sidecar

	address string // of the server
	stop    func()
}

func startDesk(t *testing.T, replicas int, gatewayFlags ...string) *desk {
	t.Helper()
	var tools []string
	for name := range strings.FieldsSeq("pay peek browse ask mine lend trial show export send list ask_once ask_scoped transfer grant reveal rare ask_leave") {
		tools = append(tools, meshtest.Tool(name, "A tool with a rule"))
	}
	d := &desk{Mesh: meshtest.Start(t, deskPolicy, gatewayFlags...), server: meshtest.NewServer(t, tools...), address: meshtest.FreeAddress(t)}
	d.serve(t)
	t.Cleanup(func() { d.stop() })
	for range replicas {
		d.replicas = append(d.replicas, d.Ingress("bank", "--upstream", "http://"+d.address))
	}
	d.agent = d.Egress("agent")
	return d
}

func (d *desk) serve(t *testing.T) {
	listener, err := net.Listen("tcp", d.address)
	mustDo(t, err)
	server := &http.Server{ReadHeaderTimeout: meshtest.Patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Connection", "close"); strings.HasPrefix(r.Header.Get(mcp.NameHeader), "ask") {
			askingFirst(d.server)(w, r)
		} else {
			d.server.ServeHTTP(w, r)
		}
	})}
	d.stop = func() { server.Close() }
	go func() { _ = server.Serve(listener) }() // until it is closed
}

// callWhileDown makes a call that an ingress dispatches to a server which is down, and then brings that back.
func (d *desk) callWhileDown(t *testing.T, tool, arguments string) {
	t.Helper()
	d.stop()
	d.agent.Call("bank/"+tool, arguments).MustBe(t, wire.UpstreamUnavailable)
	d.serve(t)
	meshtest.Eventually(t, "an unsent call is on record", func() bool {
		return slices.ContainsFunc(d.records(t, 1, audit.Completed, tool), func(e evidence.Entry) bool { return e.Outcome == "not_sent" })
	})
	client := d.Enrol("agent")
	meshtest.Eventually(t, "each replica is back", func() bool {
		return string(askForDET(client, "bank/pay").Message.Get("replicas").Raw()) == strconv.Itoa(len(d.replicas))
	})
}

// callOn returns a call of one of the bank's tools through an endpoint.
func callOn(path, tool, arguments string) meshtest.Request {
	return meshtest.NewCall(callAt(path, "bank/"+tool, arguments))
}

func (d *desk) callAs(actor, tool, arguments string) meshtest.Answer {
	return d.agent.Send("/mcp/bank", meshtest.NewCall(tool, arguments).With(egress.ActorHeader, actor))
}

func (d *desk) secondRound(tool, arguments string) meshtest.Answer {
	return d.agent.Send("/mcp/bank", meshtest.NewCall(tool, arguments+`,"requestState":"asked"`))
}

// records waits until the gateway has that many records of an event for a tool, its own or an ingress's.
func (d *desk) records(t *testing.T, count int, event audit.Event, tool string) (entries []evidence.Entry) {
	t.Helper()
	meshtest.Eventually(t, "the records have arrived", func() bool {
		entries = auditEntries(t, d.Data, audit.Filter{Events: []audit.Event{event}, Capability: "bank/" + tool})
		return len(entries) >= count
	})
	return entries
}

// waiting returns the pending calls that have text in them.
func (d *desk) waiting(text string) (calls []wire.Pending) {
	d.Post(wire.PathPending, wire.PendingRequest{}, &calls)
	return slices.DeleteFunc(calls, func(p wire.Pending) bool { return !strings.Contains(string(p.Call), text) })
}

// approve approves the call that an answer says is waiting, and returns its id.
func (d *desk) approve(t *testing.T, a meshtest.Answer) string {
	t.Helper()
	id := a.MustBe(t, wire.ApprovalRequired).ID
	d.Post(wire.PathApprove, wire.DecisionRequest{ID: id}, new([]wire.Pending))
	return id
}
