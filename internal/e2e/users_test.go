package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/gateway/evidence"
	"irca/gateway/store"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/egress"
	"irca/sidecar/mcp"
	"irca/sidecar/oauth"
)

func TestUsersShareNothing(t *testing.T) {
	t.Parallel()
	m, books, agent := meshtest.Start(t, portalPolicy), newLibrary(t, "a"), newPeerAgent(t)
	bank := meshtest.NewServer(t, meshtest.Tool("note", "Add a note"), meshtest.Tool("transfer", "Transfer money"), meshtest.Tool("grant", "Grant a loan"))
	m.Ingress("bank", "--upstream", bank.URL)
	m.Ingress("library", "--upstream", books.URL)
	kit := m.Ingress("kit", append([]string{"--max-children", "16"}, sdkCommand(mcp.Legacy)...)...)
	agent.behind(m, "compliance")
	p := openPortal(t, m, meshtest.NewIssuer(t), "portal", "http")
	teller, clerk := p.user("teller", nil), p.user("clerk", nil)
	children := func() int { return strings.Count(kit.Log(), `line="child `) }

	t.Run("keys and outcomes", func(t *testing.T) {
		keyed := func(u portalUser, arguments string) string {
			return string(u.send(t, "/mcp/bank", meshtest.NewCall("note", arguments).With(egress.IdempotencyHeader, "k")).MustBeOK(t).Structured().Raw())
		}
		outcome := func(u portalUser) string {
			return u.send(t, "/mcp", meshtest.NewRequest(mcp.MethodOutcome, `"name":"bank/note","idempotency_key":"k"`).With(mcp.NameHeader, "bank/note")).MustBeOK(t).Message.Get("result").Get("state").Text()
		}
		first := keyed(teller, "{}")
		if mine, theirs := outcome(teller), outcome(clerk); mine != "executed" || theirs != "unknown" {
			t.Errorf("the outcome is %s for its user, and %s for another", mine, theirs)
		}
		if keyed(clerk, "{}") == first || keyed(p.user("teller", meshtest.Claims{"jti": "another token"}), "{}") != first || len(bank.Calls()) != 2 {
			t.Errorf("one key of two users made %d calls", len(bank.Calls()))
		}
		keyed(p.user("auditor", nil), `{"other":"arguments"}`)
	})

	t.Run("a token for one node asks for no other's outcomes", func(t *testing.T) {
		ask := meshtest.NewRequest(mcp.MethodOutcome, `"name":"bank/note","idempotency_key":"k"`).With(mcp.NameHeader, "bank/note")
		p.user("teller", meshtest.Claims{"aud": p.url + atLibrary}).send(t, atLibrary, ask).MustBe(t, wire.NotFound)
		p.user("teller", meshtest.Claims{"aud": p.url + "/mcp/bank"}).send(t, "/mcp/bank", ask).MustBeOK(t)
	})

	t.Run("identical critical calls", func(t *testing.T) {
		teller.call(t, "transfer", "{}").MustBeOK(t)
		clerk.call(t, "transfer", "{}").MustBeOK(t)
		teller.call(t, "transfer", "{}").MustBe(t, wire.Replayed)
	})

	t.Run("approvals", func(t *testing.T) {
		id := teller.call(t, "grant", "{}").MustBe(t, wire.ApprovalRequired).ID
		m.Post(wire.PathApprove, wire.DecisionRequest{ID: id}, new([]wire.Pending))
		if clerk.call(t, "grant", "{}").MustBe(t, wire.ApprovalRequired).ID == id {
			t.Error("two users have one approval")
		}
		teller.call(t, "grant", "{}").MustBeOK(t)
		for i := range store.MaxPendingUserCalls {
			teller.call(t, "grant", fmt.Sprintf(`{"n":%d}`, i)).MustBe(t, wire.ApprovalRequired)
		}
		teller.call(t, "grant", `{"n":-1}`).MustBe(t, wire.RateLimited)
		clerk.call(t, "grant", `{"n":-1}`).MustBe(t, wire.ApprovalRequired)
	})

	t.Run("a server's sessions", func(t *testing.T) {
		session := teller.initialize(t, "/mcp/kit")
		echo := sessionCall("/mcp/kit", session, "echo", "{}")
		for _, a := range []meshtest.Answer{clerk.send(t, "/mcp/kit", echo), clerk.bodiless(t, http.MethodGet, "/mcp/kit", session), clerk.bodiless(t, http.MethodDelete, "/mcp/kit", session)} {
			if a.Status != http.StatusNotFound {
				t.Errorf("in another's session: got %v", a)
			}
		}
		teller.send(t, "/mcp/kit", echo).MustBeOK(t)
	})

	t.Run("the egress's sessions: calls, cancellation and questions", func(t *testing.T) {
		session := teller.initialize(t, "/mcp")
		held := teller.stream(t, "/mcp", sessionCall("/mcp", session, "hold", `{"n":1}`))
		held.mustSay(t, "progress")
		clerk.send(t, "/mcp", legacyPost(session, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`))
		if fate := firstText(clerk.send(t, "/mcp", sessionCall("/mcp", session, "fate", `{"n":1}`)).MustBeOK(t)); fate != "<nil>" {
			t.Errorf("another user saw %s", fate)
		}
		clerk.bodiless(t, http.MethodDelete, "/mcp", session)
		teller.send(t, "/mcp", sessionCall("/mcp", session, "release", `{"n":1}`)).MustBeOK(t)
		held.mustSay(t, "released")

		asking := teller.stream(t, "/mcp", sessionCall("/mcp", session, "ask", "{}"))
		question, _ := strictjson.Parse([]byte(asking.next("data")))
		reply := func(action string) meshtest.Request {
			return legacyPost(session, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":%q}}`, question.Get("id").Raw(), action))
		}
		clerk.send(t, "/mcp", reply("cancel"))
		teller.send(t, "/mcp", reply("decline"))
		asking.mustSay(t, "decline")
	})

	t.Run("clients with no session: processes and held calls", func(t *testing.T) {
		owner, other := p.user("owner", nil), p.user("other", nil)
		call := func(tool, more string) meshtest.Request { return meshtest.NewCall("kit__"+tool, "{}"+more) }
		held := owner.stream(t, "/mcp/all", withMeta(call("hold", ""), `"progressToken":1`))
		held.mustSay(t, "progress")
		owner.send(t, "/mcp/all", call("release", "")).MustBeOK(t)
		held.mustSay(t, "released")
		if mine, theirs := firstText(owner.send(t, "/mcp/all", call("fate", ""))), firstText(other.send(t, "/mcp/all", call("fate", ""))); mine != "released" || theirs != "<nil>" {
			t.Errorf("the server remembers %q for the user, and %q for another", mine, theirs)
		}

		answering := func(more string) meshtest.Request {
			r := call("ask", more)
			r.Body = strings.Replace(r.Body, `Capabilities":{}`, `Capabilities":{"elicitation":{}}`, 1)
			return r
		}
		state := owner.send(t, "/mcp/all", answering("")).MustBeOK(t).Message.Get("result").Get("requestState").Raw()
		answer := answering(fmt.Sprintf(`,"requestState":%s,"inputResponses":{"input":{"action":"decline"}}`, state))
		other.send(t, "/mcp/all", answer).MustBe(t, wire.OutcomeUnknown)
		if got := firstText(owner.send(t, "/mcp/all", answer).MustBeOK(t)); got != "decline" {
			t.Errorf("the held call answered %q", got)
		}
	})

	t.Run("a user's share of processes", func(t *testing.T) {
		busy := p.user("busy", nil)
		for range 2 { // an eighth of 16
			if got := busy.stream(t, "/mcp/kit", bodiless().With(mcp.SessionHeader, busy.initialize(t, "/mcp/kit"))).status; got != http.StatusOK {
				t.Fatalf("the session's stream got HTTP %d", got)
			}
		}
		before := children()
		busy.send(t, "/mcp/kit", legacyPost("", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{}}`)).MustBe(t, wire.UpstreamUnavailable)
		p.user("calm", nil).initialize(t, "/mcp/kit")
		meshtest.Eventually(t, "another user gets a process", func() bool { return children() > before })
	})

	t.Run("HTTP+SSE", func(t *testing.T) {
		stream := teller.stream(t, "/mcp", bodiless())
		endpoint, ping := stream.next("data"), legacyPost("", `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
		if theirs, mine := clerk.send(t, endpoint, ping), teller.send(t, endpoint, ping); theirs.Status != http.StatusNotFound || mine.Status != http.StatusAccepted {
			t.Errorf("another user got %v, and the owner %v", theirs, mine)
		}
		door := func(path string) sdk.Transport {
			return &sdk.SSEClientTransport{Endpoint: p.url + path, HTTPClient: clerk.client()}
		}
		client := connectSDK(t, door, "/mcp/all", "2024-11-05")
		_, err := client.CallTool(t.Context(), client.params("bank/note", "{}"))
		if calls := bank.Calls(); err != nil || calls[len(calls)-1].Header.Get("Irca-User") != "clerk" {
			t.Errorf("the call came as %v: %v", calls[len(calls)-1].Header, err)
		}
	})

	t.Run("MCP tasks and resumed streams", func(t *testing.T) {
		id := teller.send(t, atLibrary, oldStyle(mcp.MethodCallTool, `"name":"start","task":{}`)).MustBeOK(t).Message.Get("result").Get("task").Get("taskId").Text()
		for _, method := range []string{mcp.MethodGetTask, mcp.MethodTaskResult, mcp.MethodCancelTask} {
			ask := func(id string) meshtest.Request { return oldStyle(method, fmt.Sprintf(`"taskId":%q`, id)) }
			mustLookAlike(t, clerk.send(t, atLibrary, ask(id)), "?", clerk.send(t, atLibrary, ask("none")), "?")
			teller.send(t, atLibrary, ask(id)).MustBeOK(t)
		}
		mustList(t, teller.send(t, atLibrary, oldStyle(mcp.MethodListTasks, "")), "tasks", "taskId", id)
		mustList(t, clerk.send(t, atLibrary, oldStyle(mcp.MethodListTasks, "")), "tasks", "taskId")

		event := teller.stream(t, atLibrary, oldStyle(mcp.MethodCallTool, `"name":"slow"`)).next("id")
		resume := bodiless().With(mcp.VersionHeader, mcp.Legacy).With(mcp.LastEventHeader, event)
		if got := clerk.stream(t, atLibrary, resume).status; got != http.StatusBadRequest {
			t.Errorf("another's event id got HTTP %d", got)
		}
		teller.stream(t, atLibrary, resume).mustSay(t, "late")
	})

	t.Run("news of a task", func(t *testing.T) {
		id := teller.send(t, atLibrary, oldStyle(mcp.MethodCallTool, `"name":"start","task":{}`)).MustBeOK(t).Message.Get("result").Get("task").Get("taskId").Text()
		listen := listenTo(`{"toolsListChanged":true}`)
		mine, theirs := teller.stream(t, atLibrary, listen), clerk.stream(t, atLibrary, listen)
		mine.mustSay(t, "acknowledged")
		theirs.mustSay(t, "acknowledged")
		for _, method := range []string{"notifications/tasks/status", "notifications/tasks"} {
			books.broadcast(method, fmt.Sprintf(`{"taskId":%q,"status":"started"}`, id))
			books.broadcast(method, `{"taskId":"unclaimed"}`)
			mine.mustSay(t, "started")
			mine.mustSay(t, "unclaimed")
			theirs.mustSay(t, "unclaimed")
		}
	})

	t.Run("a server's stream ends with its token", func(t *testing.T) {
		var stream eventStream
		meshtest.Eventually(t, "a stream opens with a token that is about to expire", func() bool {
			brief := p.user("teller", meshtest.Claims{"exp": time.Now().Add(2*time.Second - oauth.Skew).Unix()})
			stream = brief.stream(t, atLibrary, listenTo(`{"toolsListChanged":true}`))
			return stream.status == http.StatusOK
		})
		stream.mustSay(t, "acknowledged")
		stream.mustBeCut(t)
		mustDo(t, stream.lines.Err())
	})

	t.Run("A2A tasks and contexts", func(t *testing.T) {
		dial := func(u portalUser) agentClient {
			card, err := agentcard.NewResolver(u.client()).Resolve(t.Context(), p.url+"/a2a/compliance")
			mustDo(t, err)
			client, err := a2aclient.NewFromCard(t.Context(), card, a2aclient.WithJSONRPCTransport(u.client()), a2aclient.WithRESTTransport(u.client()))
			mustDo(t, err)
			return agentClient{client, t}
		}
		owner, other := dial(teller), dial(clerk)
		question := tell("ask")
		task := owner.send(question)
		other.mustRefuse(tellWithin(task.ID, "", "mine now"), wire.NotFound)
		other.mustRefuse(tellWithin("", task.ContextID, "mine now"), wire.NotFound)
		if _, err := other.GetTask(t.Context(), &a2a.GetTaskRequest{ID: task.ID}); err == nil {
			t.Error("another user got the task")
		}
		if mine, theirs := owner.listed(a2a.ListTasksRequest{}), other.listed(a2a.ListTasksRequest{}); !slices.Equal(mine, []a2a.TaskID{task.ID}) || len(theirs) > 0 {
			t.Errorf("the user lists %v, and another %v", mine, theirs)
		}
		if other.send(question).ID == task.ID || owner.send(question).ID != task.ID {
			t.Error("a messageId is not a key of its user's alone")
		}
		owner.send(tellWithin(task.ID, task.ContextID, "this one"))
	})

	t.Run("a card names the public URL, whatever Host a proxy sends", func(t *testing.T) {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, p.url+"/a2a/compliance", nil)
		req.Header.Set("Host", "localhost")
		resp, err := teller.client().Do(req)
		mustDo(t, err)
		defer resp.Body.Close()
		card, _ := io.ReadAll(resp.Body)
		if !strings.Contains(string(card), `"`+p.url+`/a2a/compliance`) || strings.Contains(string(card), "localhost") {
			t.Errorf("the card is %s", card)
		}
	})

	t.Run("a user's share of requests", func(t *testing.T) {
		busy := p.user("flood", nil)
		fill := func(path string) (opened int) {
			for ; opened < 100; opened++ {
				if stream := busy.stream(t, path, listenTo(`{"toolsListChanged":true}`)); !strings.Contains(stream.next("data"), "acknowledged") {
					break
				}
			}
			return opened
		}
		if atIngress := fill(atLibrary); atIngress != 32 {
			t.Errorf("an ingress let one user open %d streams", atIngress)
		}
		if more := fill("/mcp/all"); more != 32 {
			t.Errorf("the egress let the user open %d more", more)
		}
		busy.call(t, "note", "{}").MustBe(t, wire.RateLimited)
		for _, body := range []string{`{"jsonrpc":"2.0","id":1,"result":{}}`, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`} {
			before := books.count("")
			if a := busy.send(t, atLibrary, legacyPost("", body)); books.count("") != before+1 {
				t.Errorf("at both limits, %s did not reach the server: %v", body, a)
			}
		}
		if a := busy.bodiless(t, http.MethodDelete, atLibrary, ""); a.Status != http.StatusAccepted {
			t.Errorf("at both limits, a DELETE got %v", a)
		}
		clerk.stream(t, atLibrary, listenTo(`{"toolsListChanged":true}`)).mustSay(t, "acknowledged")
	})
}

// A node with an ingress finds a call's parent by its trace, which a user must not get to choose.
func TestAUserBorrowsNoChain(t *testing.T) {
	t.Parallel()
	m, bank, own := meshtest.Start(t, openPolicy), meshtest.NewServer(t, meshtest.Tool("note", "Add a note")), meshtest.NewServer(t, meshtest.Tool("work", "Work"))
	m.Ingress("bank", "--upstream", bank.URL)
	p := openPortal(t, m, meshtest.NewIssuer(t), "portal", "http", "--listen", meshtest.FreeAddress(t), "--upstream", own.URL)
	m.Egress("agent").Send("/mcp/portal", meshtest.NewCall("work", "{}").With(egress.ActorHeader, "teller")).MustBeOK(t)
	parent, state := own.Calls()[0].Header.Get("Traceparent"), own.Calls()[0].Header.Get("Tracestate")
	trace := strings.Split(parent, "-")[1]

	for _, path := range egressPaths {
		for _, user := range []string{"teller", "clerk"} {
			call := withMeta(callOn(path, "note", "{}"), fmt.Sprintf(`"traceparent":%q,"tracestate":%q`, parent, state))
			p.user(user, nil).send(t, path, call.With("Traceparent", parent).With("Tracestate", state)).MustBeOK(t)
		}
	}
	for _, c := range bank.Calls() {
		if strings.Contains(fmt.Sprint(c.Header)+string(c.Body), trace) {
			t.Errorf("the server got the user's trace: %v %s", c.Header, c.Body)
		}
	}
	entries := auditEntries(t, m.Data, audit.Filter{Events: []audit.Event{audit.Granted}, Capability: "bank/note"})
	if len(entries) != 6 || slices.ContainsFunc(entries, func(e evidence.Entry) bool { return e.Parent != "" || e.TraceID == trace }) {
		t.Errorf("the records are %+v", entries)
	}
}
