package e2e

import (
	"encoding/base64"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"irca/identity/det"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/chain"
	"irca/sidecar/mcp"
)

func TestChains(t *testing.T) {
	t.Parallel()
	r := startRelays(t, "a b c d")
	send := func(e errand) meshtest.Answer { return r.user.Send("/mcp", e.request()) }
	both := func(t *testing.T, first, second func() meshtest.Answer) {
		t.Helper()
		var answers [2]meshtest.Answer
		var group sync.WaitGroup
		group.Go(func() { answers[0] = first() })
		answers[1] = second()
		group.Wait()
		answers[0].MustBeOK(t)
		answers[1].MustBeOK(t)
	}

	for _, pass := range []string{"", "traceparent", "trace id", "meta"} {
		t.Run("a cycle is refused at once, passing "+pass, func(t *testing.T) {
			for _, loop := range []string{"a b", "a d", "a/peek b/peek", "a/peek d/peek"} {
				for range 2 { // the second time, scoped DETs are at hand
					before := r.runs.Load()
					refusal := send(errand{To: route(loop), Again: true, Pass: pass}).MustBe(t, wire.LoopDetected)
					if path := "(hidden) -> a -> " + route(loop)[1][:1] + " -> a is a cycle"; r.runs.Load()-before != 2 || !strings.HasPrefix(refusal.Message, path) {
						t.Errorf("%s ran %d times and ended with %q", loop, r.runs.Load()-before, refusal.Message)
					}
				}
			}
		})
		t.Run("two branches of a trace meet, passing "+pass, func(t *testing.T) {
			trace := wire.NewID()
			branch := func(to string) func() meshtest.Answer {
				return func() meshtest.Answer {
					return r.user.Send("/mcp", inTrace(errand{To: route(to), Pass: pass, Meet: "d"}.request(), trace))
				}
			}
			both(t, branch("a b d c"), branch("a c d b"))
			both(t, branch("a d b"), branch("a d b"))
		})
	}

	t.Run("a loop with no trace context ends at the cap", func(t *testing.T) {
		before := r.runs.Load()
		refusal := send(errand{To: route("a b"), Again: true, Pass: "nothing"}).MustBe(t, wire.LoopDetected)
		if runs := r.runs.Load() - before; runs != 1+6+6 || !strings.Contains(refusal.Message, "6 calls in flight") {
			t.Errorf("it ran %d times and ended with %q", runs, refusal.Message)
		}
		send(errand{To: route("a b")}).MustBeOK(t)
	})

	t.Run("a refusal that a write returns is not the mesh's", func(t *testing.T) {
		meta := send(errand{To: route("a nobody")}).Message.Get("result").Get("_meta")
		if meta.Get(mcp.RefusalKey).Exists() || meta.Get("irca/relayed").Get("reason").Text() != string(wire.NotFound) {
			t.Errorf("got %s", meta.Raw())
		}
	})

	t.Run("unrelated calls may cross", func(t *testing.T) {
		held := make(chan meshtest.Answer)
		calls := len(r.servers["b"].Calls())
		go func() {
			held <- r.egress["a"].Send("/mcp", inTrace(meshtest.NewCall("call_tool", `{"capability":"b/work","arguments":{"hold":true}}`), wire.NewID()))
		}()
		meshtest.Eventually(t, "a's call is at b", func() bool { return len(r.servers["b"].Calls()) > calls })
		r.egress["b"].Send("/mcp", inTrace(errand{To: route("a")}.request(), wire.NewID())).MustBeOK(t)
		r.egress["b"].Call("a/work", "{}").MustBeOK(t)
		r.servers["b"].Release()
		(<-held).MustBeOK(t)
	})

	t.Run("a node may call itself, up to the limit of hops", func(t *testing.T) {
		send(errand{To: route("a b b b b b c d")}).MustBeOK(t)
		if refusal := send(errand{To: route("a b b b b b b c d")}).MustBe(t, wire.LoopDetected); !strings.Contains(refusal.Message, "longer") {
			t.Error(refusal.Message)
		}
	})

	t.Run("a search leaves out the chain", func(t *testing.T) {
		nodesIn := func(a meshtest.Answer) string {
			var nodes []string
			for match := range a.Structured().Get("matches").Elements() {
				nodes = append(nodes, match.Get("capability").Text()[:1])
			}
			slices.Sort(nodes)
			return strings.Join(slices.Compact(nodes), "")
		}
		if inside, outside := nodesIn(send(errand{To: route("a d ?")})), nodesIn(r.egress["a"].Find("run an errand")); inside != "bc" || outside != "abcd" {
			t.Errorf("found %q in the chain and %q outside", inside, outside)
		}
	})

	t.Run("the server gets the caller's trace and its own bytes", func(t *testing.T) {
		const arguments = "{ \"n\": 1.50,\n\"_meta\": {} }"
		trace := wire.NewID()
		r.user.Send("/mcp/a", inTrace(meshtest.NewCall("work", arguments), trace).With("Tracestate", "other=1,irca=x.y")).MustBeOK(t)
		calls := r.servers["a"].Calls()
		got := calls[len(calls)-1]
		parent, state := got.Header.Get("Traceparent"), got.Header.Get("Tracestate")
		if want := "irca=" + r.egress["a"].Instance() + "." + parent[36:52] + ",other=1"; parent[3:35] != trace || state != want || string(got.Arguments) != arguments || !strings.Contains(string(got.Body), parent) {
			t.Errorf("got %s, %s and %s", parent, state, got.Body)
		}
	})

	t.Run("the actor is inherited, and why draws the chain", func(t *testing.T) {
		trace := wire.NewID()
		ask := func(e errand) meshtest.Answer {
			return r.user.Send("/mcp", inTrace(e.request(), trace).With("Irca-Actor", "borrower"))
		}
		r.user.Call("a/peek", "{}").MustBeOK(t)
		ask(errand{To: route("a/peek b/peek d")}).MustBeOK(t)
		ask(errand{To: route("a b"), Actor: "manager"}).MustBe(t, wire.PolicyDenied)
		r.Operate("approve", ask(errand{To: route("a c/sign")}).MustBe(t, wire.ApprovalRequired).ID)
		ask(errand{To: route("a c/sign a")}).MustBe(t, wire.ApprovalRequired)
		ask(errand{To: route("a c/sign")}).MustBeOK(t)
		ask(errand{To: route("a b a")}).MustBe(t, wire.LoopDetected)
		chain := wantChain(t, r.Mesh, trace, "a/peek:answered(b/peek:answered(d/work:executed)) a/work:failed(b/work:policy_denied) "+
			"a/work:failed(c/sign:approval_required) a/work:failed(c/sign:approval_required) a/work:executed(c/sign:executed) a/work:failed(b/work:failed(a/work:loop_detected))")
		if leaf, asked, waiting := chain[0].Calls[0].Calls[0], chain[2].Calls[0], chain[3].Calls[0]; leaf.Actor != "borrower" || chain[5].Calls[0].Calls[0].Actor != "borrower" || asked.Approval.Operator != "local" || waiting.Approval.State != wire.ApprovalPending {
			t.Errorf("got %+v, %+v and %+v", leaf, asked.Approval, waiting.Approval)
		}
		for _, text := range []string{r.Operate("why", trace), login(t, r.Mesh, "viewer").must("why", trace)} {
			if !strings.Contains(text, "│     └─ b -> d/work  executed") || !strings.Contains(text, "loop_detected: user -> a -> b -> a is a cycle") {
				t.Error(text)
			}
		}
	})

	t.Run("a parent cannot be edited or borrowed", func(t *testing.T) {
		user, a, rogue := r.Enrol("user"), r.Enrol("a"), r.Enrol("rogue")
		root := user.Authorize(wire.AuthorizeRequest{Capability: "a/work", Actor: "borrower"}, meshtest.NewCall("work", "{}"))
		child := a.Authorize(wire.AuthorizeRequest{Capability: "b/work", Parent: root.DET, TraceID: wire.NewID()}, meshtest.NewCall("work", "{}"))
		if claims := claimsIn(t, child); claims["trace_id"] != root.DecisionID || claims["actor"] != "borrower" || claims["parent_id"] != root.DecisionID {
			t.Errorf("the child has %v", claims)
		}
		if text, _, _ := det.Inspect(root.DET); strings.Contains(string(text), "parent_id") || strings.Contains(string(text), "chain_deadline") {
			t.Errorf("an older sidecar would refuse %s", text)
		}
		continues := func(c *meshtest.Client, parent string) meshtest.Answer {
			return c.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Capability: "c/peek", Parent: parent})
		}
		continues(rogue, root.DET).MustBe(t, wire.WrongAudience)
		continues(a, child.DET).MustBe(t, wire.WrongAudience)
		parts := strings.Split(root.DET, ".")
		signed, _ := base64.RawURLEncoding.DecodeString(parts[2])
		parts[2] = base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(string(signed), `["user"]`, `["rogue"]`, 1)))
		continues(a, strings.Join(parts, ".")).MustBe(t, wire.DETInvalid)

		// A parent's own life does not matter, but its chain's does.
		aged := func(by time.Duration) string {
			return withSignedClaims(t, root, gatewayKeyring(t, r.Mesh).DET, func(c detClaims) { c.shift("iat", -by); c.shift("exp", -by) }).Header.Get(det.Header)
		}
		if answer := continues(a, aged(wire.DefaultChainLifetime/2)); !answer.Message.Get("det").Exists() {
			t.Errorf("with an expired parent: %v", answer)
		}
		continues(a, aged(wire.DefaultChainLifetime)).MustBe(t, wire.LoopDetected)

		// A parent may have many children, but each runs once.
		a.Present(child).MustBeOK(t)
		a.Present(child).MustBe(t, wire.Replayed)

		// Only its own node may ask an ingress for the parents that it holds.
		asked := meshtest.Request{Header: map[string][]string{}, Body: `{"trace_id":"` + root.DecisionID + `"}`}
		if answer := asked.Send(t.Context(), rogue.HTTP, "https://"+child.Target.Address+"/chain"); answer.Status < 400 {
			t.Errorf("another node got %v", answer)
		}
	})

	t.Run("a revocation cuts the calls further down", func(t *testing.T) {
		root := r.Enrol("user").Permit("a", "work", "{}")
		a, calls := r.Enrol("a"), len(r.servers["b"].Calls())
		child := a.Authorize(wire.AuthorizeRequest{Capability: "b/work", Parent: root.DET}, meshtest.NewCall("work", `{"hold":true}`))
		answer := make(chan meshtest.Answer)
		go func() { answer <- a.Present(child) }()
		meshtest.Eventually(t, "the child is at b", func() bool { return len(r.servers["b"].Calls()) > calls })
		r.Operate("revoke", "det", claimsIn(t, root)["jti"].(string))
		if got := <-answer; got.OK() {
			t.Errorf("got %v", got)
		}
		meshtest.Eventually(t, "b's server is left", func() bool { return r.servers["b"].Cancelled() == 1 })
	})

	t.Run("background work goes on, until what it rests on is revoked", func(t *testing.T) {
		trace := wire.NewID()
		r.user.Send("/mcp", inTrace(errand{To: route("a d")}.request(), trace)).MustBeOK(t)
		later := r.resume("d")
		r.Operate("rotate")
		later("c").MustBeOK(t)
		later("a").MustBe(t, wire.LoopDetected)
		r.Gateway.Stop()
		r.StartGateway()
		meshtest.Eventually(t, "the chain outlives the gateway", func() bool { return later("c").OK() })

		r.Operate("revoke", "capability", "d/work")
		later("c").MustBe(t, wire.Revoked)
		r.Operate("unrevoke", "capability", "d/work")
		later("c").MustBeOK(t)
		_, rest, _ := strings.Cut(r.Operate("why", trace), " det=")
		r.Operate("revoke", "det", rest[:32]) // the first call's
		later("c/peek").MustBe(t, wire.Revoked)
	})
}

func TestChainEnds(t *testing.T) {
	t.Parallel()
	r := startRelays(t, "a b", "--chain-ttl", "2s")
	r.user.Call("a/work", "{}").MustBeOK(t)
	later := r.resume("a")
	var answer meshtest.Answer
	meshtest.Eventually(t, "the deadline passes", func() bool { answer = later("b/peek"); return !answer.OK() })
	if refusal := answer.MustBe(t, wire.LoopDetected); !strings.Contains(refusal.Message, "user -> a passed its deadline") {
		t.Error(refusal.Message)
	}

	r.egress["a"].Stop()
	r.egress["a"].Resume()
	answer = later("b")
	if answer.MustBe(t, wire.DETExpired); mcp.RefusalOf(answer.Message.Get("result")) == nil {
		t.Errorf("call_tool gave no result: %v", answer)
	}
}

func TestAnEgressAloneSetsNoCapOnAServer(t *testing.T) {
	t.Parallel()
	m, server := meshtest.Start(t, relayPolicy), meshtest.NewServer(t, meshtest.Tool("peek", "Look"))
	m.Ingress("a", "--upstream", server.URL, "--egress", meshtest.FreeAddress(t))
	user, answers := m.Egress("user"), make(chan meshtest.Answer, chain.DefaultMaxOpen+1)
	for range cap(answers) {
		go func() { answers <- user.Call("a/peek", `{"hold":true}`) }()
	}
	meshtest.Eventually(t, "all calls are at the server", func() bool { return len(server.Calls()) == cap(answers) })
	server.Release()
	for range cap(answers) {
		(<-answers).MustBeOK(t)
	}
}
