package e2e

import (
	"crypto/tls"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/wire"
)

// heldCall starts a call that the server holds open, and returns where its answer will come.
func (b bank) heldCall(t *testing.T, send func() meshtest.Answer) <-chan meshtest.Answer {
	t.Helper()
	before, answer := len(b.server.Calls()), make(chan meshtest.Answer, 1)
	go func() { answer <- send() }()
	meshtest.Eventually(t, "the server holds the call", func() bool { return len(b.server.Calls()) > before })
	return answer
}

func TestRevocationBeatsExpiry(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent, bystander := b.Enrol("agent"), b.Enrol("auditor")
	for _, tt := range []struct {
		name, kind string
		subject    func(open, fresh meshtest.Permit) []string
		bystanders bool // it reaches other callers too
	}{
		{"a DET", "det", func(open, fresh meshtest.Permit) []string { return []string{open.DET, fresh.DET} }, false},
		{"the caller's instance", "instance", named(agent.Instance()), false},
		{"the server's instance", "instance", named(b.ingress.Instance()), true},
		{"a role", "role", named("Lender"), false},
		{"a capability", "capability", named("bank/transfer"), false},
		{"a channel", "channel", named("#Finance"), false},
		{"a tenant", "tenant", named("default"), true},
	} {
		t.Log("revoking", tt.name)
		arguments := `{"hold":true,"case":"` + tt.name + `"}`
		open, fresh := agent.Permit("bank", "transfer", arguments), agent.Permit("bank", "transfer", `{"case":"`+tt.name+`"}`)
		stream := b.heldCall(t, func() meshtest.Answer { return agent.Present(open) })
		calls, cancelled := len(b.server.Calls()), b.server.Cancelled()

		for _, name := range tt.subject(open, fresh) {
			b.Operate("revoke", tt.kind, name, "--wait")
		}
		if a := <-stream; a.OK() {
			t.Errorf("the open stream ended with a result: %v", a)
		}
		meshtest.Eventually(t, "the server sees the stream close", func() bool { return b.server.Cancelled() > cancelled })
		agent.HTTP.CloseIdleConnections()
		agent.Present(fresh).MustBe(t, wire.Revoked)
		if tt.kind != "det" {
			agent.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Capability: "bank/transfer"}).MustBe(t, wire.Revoked)
		}
		if got := len(b.server.Calls()); got != calls {
			t.Errorf("the server got %d calls after the revocation", got-calls)
		}
		if !tt.bystanders {
			bystander.Present(bystander.Permit("bank", "export", `{}`)).MustBeOK(t)
		}

		for _, name := range tt.subject(open, fresh) {
			b.Operate("unrevoke", tt.kind, name, "--wait")
		}
		agent.Present(fresh).MustBeOK(t) // so its refusal spent nothing
	}
}

func named(name string) func(_, _ meshtest.Permit) []string {
	return func(_, _ meshtest.Permit) []string { return []string{name} }
}

func TestARevokedNodesKeyNeverWorksAgain(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent, egress, unused := b.Enrol("agent"), b.Egress("agent"), b.JoinToken("agent")
	config := agent.TLS()
	config.ClientSessionCache, config.SessionTicketsDisabled = tls.NewLRUClientSessionCache(8), false
	resumed := false
	verify := config.VerifyConnection
	config.VerifyConnection = func(cs tls.ConnectionState) error {
		resumed = resumed || cs.DidResume
		return verify(cs)
	}
	agent.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	scoped := agent.Permit("bank", "rates", `{}`)
	agent.Present(scoped).MustBeOK(t)
	egress.Call("bank/rates", `{}`).MustBeOK(t)
	stream := b.heldCall(t, func() meshtest.Answer { return egress.Call("bank/note", `{"hold":true}`) })

	b.Operate("revoke", "node", "agent", "--wait", "--reason", "stolen")
	(<-stream).MustBe(t, wire.OutcomeUnknown)
	shutOut := func() {
		t.Helper()
		agent.Present(scoped).MustBe(t, wire.Revoked)
		egress.Call("bank/rates", `{}`).MustBe(t, wire.Revoked)
		egress.Find("rates").MustBe(t, wire.Revoked)
		if err := agent.Enrol(t.Context()); !wire.IsRefusal(err, wire.Revoked) {
			t.Errorf("renewal: %v", err)
		}
	}
	shutOut()
	b.Gateway.Kill()
	b.StartGateway()
	shutOut()
	if status := b.Operate("status"); !strings.Contains(status, "Revoked:") || !strings.Contains(status, "node agent") {
		t.Errorf("status does not show it:\n%s", status)
	}

	b.Operate("unrevoke", "node", "agent", "--wait")
	shutOut()
	if r := meshtest.Run(t, "unrevoke", "instance", agent.Instance(), "--data", b.Data); r.Code != 1 || !strings.Contains(r.Err, "never works again") {
		t.Errorf("unrevoking a retired instance: %+v", r)
	}
	args, _ := b.SidecarArgs("agent")
	if r := meshtest.Run(t, append(args, "--join", unused, "--egress", "127.0.0.1:0")...); r.Code != 1 || !strings.Contains(r.Err, "join token") {
		t.Errorf("a join token from before the revocation: %+v", r)
	}
	b.Egress("agent").Call("bank/rates", `{}`).MustBeOK(t)
	if resumed {
		t.Error("a TLS session was resumed")
	}
}

func TestAnEgressCutsOffARevokedServerThatIgnoresIt(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent := b.Egress("agent")
	stream := b.heldCall(t, func() meshtest.Answer { return agent.Send("/mcp/bank", meshtest.NewCall("rates", `{"hold":true}`)) })
	b.ingress.Signal(syscall.SIGSTOP)

	r := meshtest.Run(t, "revoke", "node", "bank", "--data", b.Data, "--wait", "--timeout", "500ms")
	if r.Code != 1 || !strings.Contains(r.Err, "bank/"+b.ingress.Instance()) {
		t.Errorf("--wait does not name the frozen instance: %+v", r)
	}
	if a := <-stream; a.OK() {
		t.Errorf("the stream ended with a result: %v", a)
	}
	agent.Call("bank/rates", `{}`).MustBe(t, wire.Revoked) // though it holds a scoped DET
}

func TestRevocationRevealsNothingHidden(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	clerk := b.Egress("clerk")
	for _, capability := range []string{"bank/export", "bank/transfer"} {
		b.Operate("revoke", "capability", capability)
		clerk.Call(capability, `{}`).MustBe(t, wire.NotFound)
	}
	b.Operate("revoke", "capability", "bank/score")
	clerk.Call("bank/score", `{}`).MustBe(t, wire.Revoked)
	if found := clerk.Find("credit score").MustBeOK(t); strings.Contains(string(found.Body), "bank/score") {
		t.Errorf("a revoked tool is found: %v", found)
	}
}

func TestRevokeCatchesMistakes(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	for _, tt := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"revoke", "channel", "finanse"}, 0, "check its spelling"},
		{[]string{"revoke", "capability", "bank/Score"}, 0, "check its spelling"},
		{[]string{"revoke", "user", "x"}, 1, "is not a kind"},
		{[]string{"revoke", "capability", "bank"}, 1, "write NODE/NAME"},
		{[]string{"revoke", "channel", "fin*"}, 1, "is a glob"},
		{[]string{"revoke", "det", "abc"}, 1, "or its jti"},
		{[]string{"revoke", "instance", "0011223344556677"}, 1, "no instance has enrolled"},
		{[]string{"unrevoke", "role", "lender"}, 1, "not revoked"},
	} {
		if r := meshtest.Run(t, append(tt.args, "--data", b.Data)...); r.Code != tt.code || !strings.Contains(r.Err, tt.want) {
			t.Errorf("%v: got %+v, want status %d and %q", tt.args, r, tt.code, tt.want)
		}
	}
	b.Enrol("agent").Ask(wire.PathRevoke, wire.RevokeRequest{Kind: wire.KindNode, Name: "bank"}).MustBe(t, wire.PolicyDenied)
}

func TestARevocationOutlastsTheAbsenceOfTheCallersOnlyTool(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, "trust_domain: bank.example\nnodes: {agent: {channels: [c]}, bank: {channels: [c]}}\n")
	pay := meshtest.Tool("pay", "Pay an invoice")
	server := meshtest.NewServer(t, pay)
	m.Ingress("bank", "--upstream", server.URL, "--refresh", "1s")
	agent := m.Enrol("agent")
	permit := agent.Permit("bank", "pay", "{}")

	server.SetTools(meshtest.Tool("pay", "Pay an invoice, reworded"))
	meshtest.Eventually(t, "the tool is held", func() bool {
		return agent.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Capability: "bank/pay"}).Status == http.StatusNotFound
	})
	m.Operate("revoke", "node", "agent", "--wait")
	agent.HTTP.CloseIdleConnections()
	agent.Present(permit).MustBe(t, wire.Revoked) // and not schema_changed, which would pass when the tool is back
}
