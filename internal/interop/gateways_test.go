//go:build interop

package interop

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"irca/identity"
	"irca/internal/meshtest"
	"irca/internal/postgres/pgtest"
	"irca/internal/wire"
)

func TestSeveralGateways(t *testing.T) {
	t.Parallel()
	postgres := pgtest.Start(t)
	for name, test := range map[string]func(*testing.T, *pgtest.Server){
		"act as one":                  testGatewaysActAsOne,
		"one is killed, with a list":  func(t *testing.T, s *pgtest.Server) { testOneIsKilled(t, s, false) },
		"one is killed, and balanced": func(t *testing.T, s *pgtest.Server) { testOneIsKilled(t, s, true) },
		"one loses the database":      testOneLosesTheDatabase,
		"their policy files differ":   testPolicyFilesDiffer,
		"a store moves, and back up":  testMoveAndRestore,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, postgres)
		})
	}
}

func wantText(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

// Each sidecar here knows one gateway only.
func testGatewaysActAsOne(t *testing.T, postgres *pgtest.Server) {
	p := startPair(t, postgres)
	banks := []*meshtest.Sidecar{p.bank(p.b)}
	agents := []*meshtest.Sidecar{p.a.Egress("agent"), p.b.Egress("agent")}
	awaitCall(t, agents[0])

	t.Run("why finds the grant at one and the outcome at the other", func(t *testing.T) {
		client := p.a.Enrol("agent")
		permit := client.Permit("bank", "pay", `{"why":1}`)
		client.Present(permit).MustBeOK(t)
		for _, at := range []*meshtest.Mesh{p.a, p.b} {
			meshtest.Eventually(t, "the trail is whole", func() bool {
				trail := at.Operate("why", permit.DecisionID)
				return strings.Contains(trail, "granted") && strings.Contains(trail, "dispatched")
			})
		}
	})

	banks = append(banks, p.bank(p.a))
	race := func(call func(agent *meshtest.Sidecar) meshtest.Answer) (ok int) {
		answers := make([]meshtest.Answer, 8)
		var racers sync.WaitGroup
		for i := range answers {
			racers.Go(func() { answers[i] = call(agents[i%2]) })
		}
		racers.Wait()
		return len(slices.DeleteFunc(answers, func(a meshtest.Answer) bool { return !a.OK() }))
	}
	wantOnce := func(t *testing.T, arguments string) {
		t.Helper()
		if n := effects(p.server)[arguments]; n != 1 {
			t.Errorf("%s ran %d times", arguments, n)
		}
	}

	t.Run("an approval is spent once", func(t *testing.T) {
		const arguments = `{"approved":1}`
		approveAt(t, p.b.Data, agents[0].Call("bank/grant", arguments).MustBe(t, wire.ApprovalRequired).ID)
		race(func(agent *meshtest.Sidecar) meshtest.Answer { return agent.Call("bank/grant", arguments) })
		wantOnce(t, arguments)
	})

	t.Run("a key, and a critical call without one, run once", func(t *testing.T) {
		race(func(agent *meshtest.Sidecar) meshtest.Answer { return agent.CallOnce("bank/pay", `{"keyed":1}`, "key") })
		race(func(agent *meshtest.Sidecar) meshtest.Answer { return agent.Call("bank/wire", `{"twin":1}`) })
		wantOnce(t, `{"keyed":1}`)
		wantOnce(t, `{"twin":1}`)
	})

	t.Run("a critical call has one home", func(t *testing.T) {
		atA, atB := p.a.Enrol("spare"), p.b.Enrol("spare")
		bank := banks[0]
		ask := wire.AuthorizeRequest{Capability: "bank/wire", Instance: bank.Instance(), ParamsDigest: "sha256:" + strings.Repeat("0", 64)}
		if a := atA.Ask(wire.PathAuthorize, ask); a.Status != http.StatusOK {
			t.Fatalf("got %v", a)
		}
		ask.Instance, ask.Avoid = "", []string{bank.Instance()}
		atB.Ask(wire.PathAuthorize, ask).MustBe(t, wire.OutcomeUnknown)
	})

	t.Run("a rate is counted once", func(t *testing.T) {
		if ok := race(func(agent *meshtest.Sidecar) meshtest.Answer { return agent.Call("bank/send", `{}`) }); ok != 3 {
			t.Errorf("%d calls passed a rate of 3", ok)
		}
	})

	t.Run("a join token is spent once", func(t *testing.T) {
		token := p.a.JoinToken("spare")
		var rivals []*meshtest.Process
		for _, at := range []*meshtest.Mesh{p.a, p.b} {
			rivals = append(rivals, meshtest.Spawn(t, meshtest.Binary(), "sidecar", "--node", "spare", "--gateway", "https://"+at.Address,
				"--data", t.TempDir(), "--join", token, "--egress", meshtest.FreeAddress(t)))
		}
		meshtest.Eventually(t, "one is refused", func() bool { return rivals[0].Ended() || rivals[1].Ended() })
		if rivals[0].Ended() {
			slices.Reverse(rivals)
		}
		rivals[0].WaitLog(meshtest.SidecarReady)
		wantText(t, rivals[1].Log(), "used by another instance")
		rivals[0].Stop()
	})

	t.Run("a challenge from one is answered at the other", func(t *testing.T) {
		public, private, _ := ed25519.GenerateKey(nil)
		tlsKey, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		csr, _ := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, tlsKey)
		self := wire.ChallengeRequest{Node: "spare", PublicKey: public}
		challenge := p.a.Enrol("spare").Ask(wire.PathChallenge, self).Message.Get("challenge").Text()
		answer := wire.EnrolRequest{ChallengeRequest: self, Challenge: challenge, CSR: csr, Signature: ed25519.Sign(private, identity.Proof(challenge, csr)), JoinToken: p.a.JoinToken("spare")}
		if a := p.b.Enrol("spare").Ask(wire.PathEnrol, answer); a.Status != http.StatusOK {
			t.Errorf("got %v", a)
		}
	})

	t.Run("a revocation at one reaches the other's sidecars", func(t *testing.T) {
		client := p.a.Enrol("agent")
		permit := client.Authorize(wire.AuthorizeRequest{Capability: "bank/lend", Instance: banks[0].Instance()}, meshtest.NewCall("lend", `{}`))
		var change wire.Change
		p.a.Post(wire.PathRevoke, wire.RevokeRequest{Kind: wire.KindRole, Name: "lender", Wait: wire.Wait{WaitMillis: 20_000}}, &change)
		if change.Acknowledged != len(banks)+len(agents) || len(change.Behind) > 0 {
			t.Errorf("got %+v, want all four sidecars", change)
		}
		client.Present(permit).MustBe(t, wire.Revoked)
	})

	t.Run("a definition approved at one is pinned once, for both", func(t *testing.T) {
		p.server.SetTools(meshtest.Tool("score", "Changed"))
		for _, bank := range banks {
			bank.Stop()
		}
		banks[0].Resume()
		var held []wire.Pending
		meshtest.Eventually(t, "it is held", func() bool { p.a.Post(wire.PathPending, wire.PendingRequest{}, &held); return len(held) == 1 })
		approveAt(t, p.a.Data, held[0].ID)
		pinned := func() int {
			return strings.Count(p.a.Operate("audit", "show")+p.b.Operate("audit", "show"), " pinned ")
		}
		meshtest.Eventually(t, "it is pinned", func() bool { return pinned() > 0 })
		p.b.Operate("rotate", "--leaked", "--wait")
		for _, agent := range agents {
			awaitCall(t, agent)
		}
		if n := pinned(); n != 1 {
			t.Errorf("it was pinned %d times", n)
		}
	})

	t.Run("a wrong key or URL is named, and the password is not", func(t *testing.T) {
		keyed := func(url string) []string { return databaseFlags(t, url) }
		for want, flags := range map[string][]string{
			"does not open the mesh's keys":  {"--database", p.url, "--database-key-file", writeTemp(t, strings.Repeat("A", 43)+"=")},
			"needs either":                   {"--database", p.url},
			"is not 32 bytes":                {"--database", p.url, "--database-key-file", writeTemp(t, pgtest.Password)},
			"password authentication failed": keyed(strings.Replace(p.url, pgtest.Password, pgtest.Password+"x", 1)),
			"URL is not valid":               keyed(strings.Replace(p.url, pgtest.Password, "%zz"+pgtest.Password, 1)),
			"percent-encode":                 keyed("postgres://127.0.0.1:" + strings.Split(postgres.Address, ":")[1] + "/" + pgtest.Password + "@" + postgres.Address + "/irca"),
		} {
			r := meshtest.Run(t, append([]string{"gateway", "--data", t.TempDir(), "--policy", p.a.PolicyFile, "--listen", "127.0.0.1:0"}, flags...)...)
			if wantText(t, r.Err, want); r.Code != 1 || strings.Contains(r.Err, pgtest.Password) {
				t.Errorf("got %+v", r)
			}
		}
	})
}

// load calls without a pause until stop is called. Each call has to succeed, and to run once.
func load(t *testing.T, p *pair, agent *meshtest.Sidecar) (more func(), stop func()) {
	var done, sent atomic.Int64
	var stopping atomic.Bool
	var callers sync.WaitGroup
	for _, kind := range []struct{ tool, key string }{{"score", ""}, {"pay", ""}, {"pay", "key"}, {"wire", ""}, {"count", ""}, {"count", "key"}} {
		callers.Go(func() {
			for !stopping.Load() {
				n, key := sent.Add(1), kind.key
				if key != "" {
					key += fmt.Sprint(n)
				}
				if a := agent.CallOnce("bank/"+kind.tool, fmt.Sprintf(`{"n":%d}`, n), key); !a.OK() {
					t.Errorf("%s: %v", kind.tool, a)
				}
				done.Add(1)
			}
		})
	}
	more = func() {
		enough := done.Load() + 100
		meshtest.Eventually(t, "more calls are done", func() bool { return done.Load() >= enough })
	}
	stop = sync.OnceFunc(func() {
		stopping.Store(true)
		callers.Wait()
		ran := effects(p.server)
		for n := range sent.Load() {
			if count := ran[fmt.Sprintf(`{"n":%d}`, n+1)]; count != 1 {
				t.Errorf("call %d ran %d times", n+1, count)
			}
		}
		t.Logf("%d calls", sent.Load())
	})
	t.Cleanup(stop)
	return more, stop
}

func testOneIsKilled(t *testing.T, postgres *pgtest.Server, balanced bool) {
	p := startPair(t, postgres)
	gateways := p.list()
	if balanced {
		gateways[1] = "https://" + startRelay(t, p.a.Address, p.b.Address).address
	}
	banks, agent := []*meshtest.Sidecar{p.bank(p.a, gateways...), p.bank(p.b, gateways...)}, p.a.Egress("agent", gateways...)
	awaitCall(t, agent)
	more, stop := load(t, p, agent)
	more()
	for _, victim := range []*meshtest.Mesh{p.a, p.b} {
		victim.Gateway.Kill()
		more()
		victim.StartGateway()
		more()
	}
	stop()
	for _, bank := range banks {
		bank.Stop()
	}
	for _, at := range []*meshtest.Mesh{p.a, p.b} {
		wantText(t, at.Operate(append([]string{"audit", "verify"}, databaseFlags(t, p.url)...)...), "Every log verifies.")
		if log := at.Gateway.Log(); strings.Contains(log, "does not continue its mirror") {
			t.Errorf("a move to another gateway looked like damage:\n%s", log)
		}
	}
}

func testOneLosesTheDatabase(t *testing.T, postgres *pgtest.Server) {
	p, probes := startPair(t, postgres), meshtest.FreeAddress(t)
	p.a.Gateway.Stop()
	p.a.Gateway.Args = append(p.a.Gateway.Args, "--admin-listen", probes)
	p.a.StartGateway()
	isReady := func() bool {
		resp, err := http.Get("http://" + probes + "/readyz")
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		return resp.StatusCode == http.StatusOK
	}
	tied := p.bank(p.a)
	p.bank(p.a, p.list()...)
	agent, atA, atB := p.a.Egress("agent", p.list()...), p.a.Enrol("agent"), p.b.Enrol("spare")
	awaitCall(t, agent)
	critical := atB.Authorize(wire.AuthorizeRequest{Capability: "bank/wire", Instance: tied.Instance()}, meshtest.NewCall("wire", `{}`))

	p.aLink.frozen.Store(true)
	meshtest.Eventually(t, "it is not ready", func() bool { return !isReady() })
	atA.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Node: "bank"}).MustBe(t, wire.GatewayUnavailable)
	meshtest.Eventually(t, "the other knows the ingress that cannot move for gone", func() bool {
		return slices.ContainsFunc(p.b.Status().Nodes, func(n wire.NodeStatus) bool {
			return slices.ContainsFunc(n.Instances, func(i wire.InstanceStatus) bool { return i.ID == tied.Instance() && i.State == "offline" })
		})
	})
	atB.Present(critical).MustBe(t, wire.StaleState)
	agent.Call("bank/wire", `{"moved":1}`).MustBeOK(t)
	var change wire.Change
	p.b.Post(wire.PathRevoke, wire.RevokeRequest{Kind: wire.KindRole, Name: "lender", Wait: wire.Wait{WaitMillis: 200}}, &change)
	if !slices.Contains(change.Behind, "bank/"+tied.Instance()) {
		t.Errorf("got %+v, want the ingress that is cut off named", change)
	}

	p.aLink.thaw()
	meshtest.Eventually(t, "it is ready again", isReady)
	if revision := p.a.Status().Revision; revision != change.Revision {
		t.Errorf("it came back at revision %d, before %d", revision, change.Revision)
	}
	meshtest.Eventually(t, "its ingress is fresh again", func() bool { return atB.Present(critical).OK() })

	pgtest.Exec(t, p.url, `DELETE FROM denials; UPDATE mesh SET revision = revision - 1`) // as after a failover that lost a commit
	p.a.Gateway.WaitLog("the store went back")
	meshtest.Eventually(t, "it stops serving", func() bool { return !isReady() })
	if strings.Contains(p.a.Gateway.Log(), pgtest.Password) {
		t.Error("the password is in the log")
	}
}

// BenchmarkGatewaysRevoke times a change at one gateway until it knows that an ingress at the other enforces it.
func BenchmarkGatewaysRevoke(b *testing.B) {
	p := startPair(b, pgtest.Start(b))
	p.bank(p.b)
	var took []time.Duration
	for b.Loop() {
		var change wire.Change
		started := time.Now()
		p.a.Post([]string{wire.PathRevoke, wire.PathUnrevoke}[len(took)%2], wire.RevokeRequest{Kind: wire.KindRole, Name: "lender", Wait: wire.Wait{WaitMillis: 20_000}}, &change)
		if took = append(took, time.Since(started)); change.Acknowledged != 1 {
			b.Fatalf("got %+v", change)
		}
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
}

func testPolicyFilesDiffer(t *testing.T, postgres *pgtest.Server) {
	p := startPair(t, postgres)
	loose, tighter := p.a.Status().PolicyDigest, strings.Replace(gatewaysPolicy, "lender, teller", "teller", 1)
	p.a.SetPolicy(tighter)
	tight := p.a.Status()

	p.b.Gateway.Kill()
	p.b.StartGateway()
	status := p.b.Status()
	if wantText(t, status.PolicyError, "a later one has replaced it"); status.Revision != tight.Revision {
		t.Errorf("a restart with the old file made revision %d", status.Revision)
	}
	p.b.WritePolicy(tighter)
	meshtest.Eventually(t, "its file is current", func() bool { return p.b.Status().PolicyError == "" })

	// An edit that arrives late at one gateway does not undo the next.
	tightest := strings.Replace(tighter, "3/h", "1/h", 1)
	p.a.SetPolicy(strings.Replace(tighter, "3/h", "2/h", 1))
	p.a.SetPolicy(tightest)
	p.b.WritePolicy(strings.Replace(tighter, "3/h", "2/h", 1))
	meshtest.Eventually(t, "the late file is refused", func() bool { return p.b.Status().PolicyError != "" })
	if status := p.b.Status(); status.Revision != tight.Revision+2 {
		t.Errorf("two edits made %d revisions", status.Revision-tight.Revision)
	}

	p.a.SetPolicy(gatewaysPolicy) // going back on purpose
	meshtest.Eventually(t, "both are back", func() bool { return p.b.Status().PolicyDigest == loose })
}

func testMoveAndRestore(t *testing.T, postgres *pgtest.Server) {
	server, m := newBank(t), meshtest.Start(t, gatewaysPolicy)
	first := m.Ingress("bank", "--upstream", server.URL)
	agent, treasurer := m.Egress("agent"), filepath.Join(t.TempDir(), "treasurer")
	other := meshtest.FreeAddress(t)
	meshtest.MustRun(t, "login", "--gateway", "https://"+other+",https://"+m.Address, "--join", m.Operate("join-token", "--operator", "treasurer"), "--data", treasurer)
	agent.CallOnce("bank/pay", `{"keyed":1}`, "key").MustBeOK(t)
	waiting := agent.Call("bank/grant", `{"approved":1}`).MustBe(t, wire.ApprovalRequired).ID
	m.Operate("revoke", "capability", "bank/send")
	before := m.Status()
	alone := slices.Clone(m.Gateway.Args)
	refused := func(want string, args ...string) {
		t.Helper()
		wantText(t, meshtest.Run(t, args...).Err, want)
	}

	database := databaseFlags(t, postgres.NewDatabase(t))
	refused("stop the gateway first", append([]string{"move", "--data", m.Data}, database...)...)
	m.Gateway.Stop()
	refused("irca move", slices.Concat(alone[1:], database)...)
	m.Operate(append([]string{"move"}, database...)...)
	refused("pass --database", alone[1:]...)
	m.Gateway.Args = slices.Concat(alone, database)
	m.StartGateway()
	awaitCall(t, agent)
	if after := m.Status(); after.Revision != before.Revision || !slices.Equal(after.Revoked, before.Revoked) {
		t.Errorf("it had %+v, and has %+v", before, after)
	}
	m.Ingress("bank", "--upstream", server.URL)
	ask := wire.AuthorizeRequest{Capability: "bank/pay", IdempotencyKey: "key", Avoid: []string{first.Instance()}, ParamsDigest: "sha256:" + strings.Repeat("0", 64)}
	m.Enrol("agent").Ask(wire.PathAuthorize, ask).MustBe(t, wire.OutcomeUnknown) // the key is still tied to the first replica
	agent.CallOnce("bank/pay", `{"keyed":1}`, "key").MustBeOK(t)
	approveAt(t, treasurer, waiting)
	agent.Call("bank/grant", `{"approved":1}`).MustBeOK(t)

	backup := filepath.Join(t.TempDir(), "backup")
	meshtest.MustRun(t, append([]string{"backup", backup}, database...)...)
	m.Operate("revoke", "capability", "bank/lend")
	m.Gateway.Stop()
	empty := databaseFlags(t, postgres.NewDatabase(t))
	refused("empty or an old copy", slices.Concat(alone[1:], empty)...)
	refused("holds a mesh already", append([]string{"restore", backup, "--data", m.Data}, database...)...)
	m.Operate(append([]string{"restore", backup}, empty...)...)
	m.Gateway.Args = slices.Concat(alone, empty)
	m.StartGateway()
	awaitCall(t, agent)
	agent.CallOnce("bank/pay", `{"keyed":1}`, "key").MustBeOK(t)
	if ran := effects(server); ran[`{"keyed":1}`] != 1 || ran[`{"approved":1}`] != 1 || len(m.Status().Revoked) != 2 {
		t.Errorf("the calls ran %v, with %v revoked", ran, m.Status().Revoked)
	}
	if _, err := os.Stat(filepath.Join(m.Data, "gateway.db")); err == nil {
		t.Error("the directory has a store of its own again")
	}
}
