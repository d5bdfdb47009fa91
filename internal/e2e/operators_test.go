package e2e

import (
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"irca/gateway"
	"irca/identity"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

const operatorsPolicy = `
trust_domain: bank.example
operators:
  viewer: {rights: [view]}
  approver: {rights: [approve]}
  revoker: {rights: [revoke]}
  enroller: {rights: [enrol]}
  admin: {rights: [view, approve, revoke, enrol]}
  treasurer: {rights: [view, approve], actors: [treasury@bank.example], nodes: [treasury-*]}
  leaver: {rights: [view]}
nodes:
  agent: {channels: [finance]}
  treasury-agent: {channels: [finance]}
  bank:
    channels: [finance]
    tools:
      transfer: {approval: args.amount > 1000}
      note: {when: "false", record_only: [when]}
`

// An operator is the directory of one who has logged in.
type operator struct {
	t    *testing.T
	data string
}

// login is irca join-token and irca login, without the cost of their processes.
func login(t *testing.T, m *meshtest.Mesh, name string) operator {
	t.Helper()
	o := operator{t, filepath.Join(t.TempDir(), name)}
	var token wire.JoinToken
	m.Post(wire.PathJoinToken, wire.JoinTokenRequest{Operator: name, TTLSeconds: 60}, &token)
	_, err := gateway.Login(t.Context(), o.data, "https://"+m.Address, token.Token, time.Now)
	auditMust(t, err)
	return o
}

func (o operator) must(args ...string) string {
	o.t.Helper()
	return meshtest.MustRun(o.t, append(args, "--data", o.data)...)
}

func (o operator) mustNot(because string, args ...string) (refusalID string) {
	o.t.Helper()
	r := meshtest.Run(o.t, append(args, "--data", o.data)...)
	if r.Code != 1 || !strings.Contains(r.Err, because) {
		o.t.Fatalf("irca %s: exit status %d, want a refusal with %q\n%s%s", strings.Join(args, " "), r.Code, because, r.Out, r.Err)
	}
	_, refusalID, _ = strings.Cut(strings.TrimSpace(r.Err), "\nid ")
	return refusalID
}

func (o operator) post(path string, in any) error {
	return gateway.Operate(o.t.Context(), o.data, time.Now, path, in, new(any))
}

func pendingIn(m *meshtest.Mesh) (pending []wire.Pending) {
	m.Post(wire.PathPending, wire.PendingRequest{}, &pending)
	return pending
}

// The subtests share a mesh, and run in order.
func TestNamedOperators(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, operatorsPolicy)
	server := meshtest.NewServer(t, bankTools()...)
	m.Ingress("bank", "--upstream", server.URL)
	agent := m.Egress("agent")
	operators := map[string]operator{"approver": {t, filepath.Join(t.TempDir(), "approver")}}
	operators["approver"].must("login", "--gateway", "https://"+m.Address, "--join", m.Operate("join-token", "--operator", "approver"))
	for _, name := range []string{"viewer", "revoker", "enroller", "admin", "treasurer"} {
		operators[name] = login(t, m, name)
	}
	as := func(t *testing.T, name string) operator { return operator{t, operators[name].data} }
	waitingCall := func(t *testing.T, call func() meshtest.Answer) string {
		t.Helper()
		call().MustBe(t, wire.ApprovalRequired)
		pending := pendingIn(m)
		if len(pending) != 1 {
			t.Fatalf("%d things wait, want 1", len(pending))
		}
		return pending[0].ID
	}

	t.Run("each route demands its right", func(t *testing.T) {
		revocation := wire.RevokeRequest{Kind: wire.KindRole, Name: "unused"}
		for _, tt := range []struct {
			path    string
			body    any
			allowed string
		}{
			{wire.PathStatus, wire.Empty{}, "viewer"},
			{wire.PathWhy, wire.WhyRequest{ID: wire.NewID()}, "viewer"},
			{wire.PathRecords, wire.RecordsRequest{}, "viewer"},
			{wire.PathPending, wire.PendingRequest{}, "viewer approver"},
			{wire.PathApprove, wire.DecisionRequest{ID: wire.NewID()}, "approver"},
			{wire.PathReject, wire.DecisionRequest{ID: wire.NewID()}, "approver"},
			{wire.PathJoinToken, wire.JoinTokenRequest{Node: "agent", TTLSeconds: 60}, "enroller"},
			{wire.PathRevoke, revocation, "revoker"},
			{wire.PathUnrevoke, revocation, ""},
			{wire.PathRotate, wire.RotateRequest{}, "revoker"},
		} {
			for _, name := range []string{"viewer", "approver", "revoker", "enroller", "admin"} {
				err := as(t, name).post(tt.path, tt.body)
				admitted := err == nil || wire.IsRefusal(err, wire.NotFound) // of an id that is made up
				if want := name == "admin" || strings.Contains(tt.allowed, name); admitted != want || !want && !wire.IsRefusal(err, wire.PolicyDenied) {
					t.Errorf("%s at %s: got %v", name, tt.path, err)
				}
			}
		}
		if err := as(t, "admin").post(wire.PathCatalogue, wire.Empty{}); !wire.IsRefusal(err, wire.PolicyDenied) {
			t.Errorf("an operator at a node's route: got %v", err)
		}
	})

	t.Run("no right leads to an operator's identity", func(t *testing.T) {
		admin := as(t, "admin")
		admin.mustNot("the gateway's own --data", "join-token", "--operator", "approver")
		admin.mustNot("not a valid name", "join-token", "operator/approver")
		admin.mustNot("cannot be revoked", "revoke", "operator", "local")
		operator{t, m.Data}.mustNot("the policy has no operator local", "join-token", "--operator", "local")
		nodeToken := admin.must("join-token", "agent")
		operator{t, t.TempDir()}.mustNot("a node's join token", "login", "--gateway", "https://"+m.Address, "--join", nodeToken)
		for holder, token := range map[string]string{"operator/approver": nodeToken, "operator/admin": m.Operate("join-token", "--operator", "viewer")} {
			enroller, err := identity.NewEnroller(identity.EnrolConfig{Dir: t.TempDir(), Node: holder, Gateway: m.Address, JoinToken: token, Now: time.Now})
			auditMust(t, err)
			if err := enroller.Enrol(t.Context()); !wire.IsRefusal(err, wire.PolicyDenied) {
				t.Errorf("another's token for %s: got %v", holder, err)
			}
		}
	})

	t.Run("the approver sees the exact call, which then runs", func(t *testing.T) {
		call := func() meshtest.Answer {
			arguments := `{"amount":5000,"ref":9007199254740993,"to":"a\u202eb\udb40\udc41\u001b[2J"}`
			return agent.Send("/mcp/bank", meshtest.NewCall("transfer", arguments).With("Irca-Actor", "customer-7").With("Irca-Purpose", "rent"))
		}
		id := waitingCall(t, call)
		auditWant(t, as(t, "approver").must("pending"), id, "agent", "customer-7", "rent", "bank/transfer", `"ref": 9007199254740993`, `"a\u202eb\U000e0041\u001b[2J"`)
		if seen := as(t, "viewer").must("pending", "--json"); !strings.Contains(seen, id) || strings.Contains(seen, "9007199254740993") {
			t.Errorf("view alone shows:\n%s", seen)
		}
		auditWant(t, as(t, "viewer").must("status"), "Waiting for a decision: 1", "approver rights=approve")
		as(t, "approver").mustNot("at least the first 6", "approve", id[:5])
		as(t, "approver").must("approve", strings.ToUpper(id[:6]), "--reason", "lease checked")
		call().MustBeOK(t)
		as(t, "admin").mustNot("nothing with the id", "approve", id)
		wantEffects(t, 1, "9007199254740993", server)
		decision := auditDecision(server.Calls()[0])
		auditWant(t, as(t, "viewer").must("why", decision), "Operator approver approved bank/transfer", `reason="lease checked"`, "approval_requested")
	})

	t.Run("nobody approves their own call", func(t *testing.T) {
		transfer := meshtest.NewCall("transfer", `{"amount":2000,"to":"own"}`)
		treasury := m.Egress("treasury-agent")
		for _, call := range []func() meshtest.Answer{
			func() meshtest.Answer { return agent.Send("/mcp/bank", transfer.With("Irca-Actor", "Treasurer")) },
			func() meshtest.Answer {
				return agent.Send("/mcp/bank", transfer.With("Irca-Actor", "TREASURY@bank.example"))
			},
			func() meshtest.Answer { return treasury.Send("/mcp/bank", transfer) },
		} {
			id := waitingCall(t, call)
			as(t, "treasurer").mustNot("nobody approves their own call", "approve", id)
			call().MustBe(t, wire.ApprovalRequired)
			as(t, "treasurer").must("reject", id, "--reason", "withdrawn")
			call().MustBe(t, wire.PolicyDenied)
		}
		wantEffects(t, 0, "own", server)
	})

	t.Run("why tells what a rule only recorded", func(t *testing.T) {
		agent.Call("bank/note", `{}`).MustBeOK(t)
		calls := server.Calls()
		meshtest.Eventually(t, "the finding is shipped", func() bool {
			return len(auditEntries(t, m.Data, audit.Filter{Events: []audit.Event{audit.WouldRefuse}})) > 0
		})
		auditWant(t, as(t, "viewer").must("why", auditDecision(calls[len(calls)-1])), "A rule that only records would have refused bank/note")
	})

	t.Run("actions and refusals are recorded with who, why and the policy", func(t *testing.T) {
		refusal := as(t, "enroller").mustNot("lacks the right revoke", "revoke", "node", "bank", "--reason", "a mistake")
		auditWant(t, as(t, "viewer").must("why", refusal), "operator/enroller", "/revoke node bank", "lacks the right revoke")
		as(t, "revoker").must("revoke", "role", "temp", "--reason", "contract ended")
		as(t, "enroller").must("join-token", "agent", "--reason", "second replica")
		as(t, "revoker").must("revoke", "capability", "bank/rates", "--reason", "wrong figures")
		if why := m.Operate("why", agent.Call("bank/rates", "{}").MustBe(t, wire.Revoked).ID); !strings.Contains(why, `reason="wrong figures"`) || strings.Contains(why, "contract ended") {
			t.Errorf("why does not name the one revocation that applies:\n%s", why)
		}
		m.Operate("rotate", "--reason", "drill")
		auditWant(t, as(t, "viewer").must("audit", "show", "--caller", "operator/revoker"), `revoked caller=operator/revoker`, `purpose="contract ended"`)

		self, err := user.Current()
		auditMust(t, err)
		var got []string
		digest := m.Status().PolicyDigest
		for _, e := range auditEntries(t, m.Data, audit.Filter{}) {
			if e.PolicyDigest == digest {
				got = append(got, strings.Join([]string{string(e.Event), e.Caller, e.OSUser, e.Purpose}, "|"))
			}
		}
		for _, want := range []string{
			"refused|operator/enroller||a mistake", "revoked|operator/revoker||contract ended", "join_token_issued|operator/enroller||second replica",
			"rotated|operator/local|" + self.Username + "|drill", "approved|operator/approver||lease checked", "rejected|operator/treasurer||withdrawn", "viewed|operator/viewer||",
		} {
			if !slices.Contains(got, want) {
				t.Errorf("no record is %s", want)
			}
		}
		m.Operate("audit", "verify")
	})

	t.Run("an identity ends with the policy, or by revocation", func(t *testing.T) {
		laptop, desktop := login(t, m, "leaver"), login(t, m, "leaver")
		m.SetPolicy(strings.Replace(operatorsPolicy, "leaver: {rights: [view]}", "", 1))
		laptop.mustNot("the policy has no operator leaver", "status")
		m.SetPolicy(operatorsPolicy)

		keys := auditEntries(t, m.Data, audit.Filter{Caller: "operator/leaver", Events: []audit.Event{audit.Enrolled}})
		as(t, "revoker").must("revoke", "instance", keys[0].Instance)
		laptop.mustNot("revoked", "status")
		auditMust(t, desktop.post(wire.PathStatus, wire.Empty{}))
		as(t, "admin").mustNot("the gateway's own --data", "unrevoke", "instance", keys[0].Instance)

		as(t, "revoker").must("revoke", "operator", "leaver", "--wait", "--reason", "left")
		auditWant(t, as(t, "viewer").must("why", desktop.mustNot("revoked", "status")), "Operator revoker revoked operator leaver", "reason=left")
		as(t, "admin").mustNot("the gateway's own --data", "unrevoke", "operator", "leaver")
		m.Operate("unrevoke", "operator", "leaver")
		desktop.mustNot("revoked", "status")
		auditMust(t, login(t, m, "leaver").post(wire.PathStatus, wire.Empty{}))
	})

	t.Run("an identity renews itself, and survives a restart", func(t *testing.T) {
		as(t, "revoker").must("rotate", "--leaked")
		as(t, "viewer").must("status")
		m.Gateway.Stop()
		m.Gateway.Args = append(m.Gateway.Args, "--svid-ttl", "4s")
		m.StartGateway()
		brief := login(t, m, "viewer")
		meshtest.Eventually(t, "the certificate has expired", func() bool {
			source, err := identity.Load(brief.data, time.Now)
			auditMust(t, err)
			svid, _ := source.GetX509SVID()
			return svid.ID.String() == "spiffe://bank.example/operator/viewer" && time.Now().After(svid.Certificates[0].NotAfter)
		})
		brief.must("status")
		if status := as(t, "admin").must("status", "--json"); strings.Contains(status, `"name": "operator/`) {
			t.Errorf("an operator is listed as a node:\n%s", status)
		}
	})
}
