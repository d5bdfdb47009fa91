package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/inspect"
	"irca/sidecar/mcp"
)

// A filter is an inspection service that allows all but what it is told to answer otherwise.
type filter struct {
	url string

	mu            sync.Mutex
	phase         inspect.Phase
	trigger       string
	answer        http.HandlerFunc
	asked         []inspect.Question
	authorization string
}

func newFilter(t *testing.T) *filter {
	f := new(filter)
	f.url = serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		var q inspect.Question
		_ = json.UnmarshalRead(r.Body, &q) // the tests look at what was asked
		f.mu.Lock()
		answer := saying(`{"allow":true}`)
		if q.Phase == f.phase && strings.Contains(string(q.Message), f.trigger) {
			answer = f.answer
		}
		f.asked, f.authorization = append(f.asked, q), r.Header.Get("Authorization")
		f.mu.Unlock()
		answer(w, r)
	}).URL
	return f
}

func saying(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}

// on has the messages of a phase that contain trigger answered so, and returns the questions so far.
func (f *filter) on(phase inspect.Phase, trigger string, answer http.HandlerFunc) (asked []inspect.Question) {
	f.mu.Lock()
	defer f.mu.Unlock()
	asked, f.asked = f.asked, nil
	f.phase, f.trigger, f.answer = phase, trigger, answer
	return asked
}

func (f *filter) deny(phase inspect.Phase, trigger string) {
	f.on(phase, trigger, saying(`{"allow":false,"code":"too_juicy","why":"it says `+classified+`"}`))
}

func (f *filter) relent() []inspect.Question { return f.on("", "", nil) }

const classified = "cl4ssified"

const inspectedPolicy = `
trust_domain: bank.example
nodes:
  agent: {channels: [main]}
  bank:
    channels: [main]
    tools:
      score: {effect: read, inspect: {url: "FILTER", timeout: 30s}}
      note: {inspect: {url: "FILTER", timeout: 30s}}
      hasty: {inspect: {url: "FILTER", timeout: 50ms}}
      down: {inspect: {url: "NOBODY"}}
      trial: {inspect: {url: "FILTER", timeout: 30s}, record_only: [inspect]}
      trial_down: {inspect: {url: "NOBODY"}, record_only: [inspect]}
      example: {inspect: {url: "EXAMPLE", timeout: 30s}}
  library:
    channels: [main]
    tools: {"s*": {inspect: {url: "FILTER", send: [results], timeout: 30s}}}
    prompts: {greet: {inspect: {url: "FILTER", timeout: 30s}}}
  archive: {channels: [main], inspect: {url: "FILTER", timeout: 30s}}
  interviewer: {channels: [main], inspect: {url: "FILTER", timeout: 30s}}
`

func TestInspection(t *testing.T) {
	t.Parallel()
	f, example := newFilter(t), meshtest.FreeAddress(t)
	nobody := serveHTTP(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).URL
	m := meshtest.Start(t, strings.NewReplacer("FILTER", f.url, "NOBODY", nobody, "EXAMPLE", "http://"+example).Replace(inspectedPolicy))
	var tools []string
	for _, name := range []string{"score", "note", "hasty", "down", "trial", "trial_down", "example", "plain"} {
		tools = append(tools, meshtest.Tool(name, "A tool"))
	}
	server, shelves := meshtest.NewServer(t, tools...), newLibrary(t, "shelf")
	ingress := m.Ingress("bank", "--upstream", server.URL, "--inspect-bearer-file", putFile(t, filepath.Join(t.TempDir(), "token"), "\ufefft0ken\r\n"))
	m.Ingress("library", "--upstream", shelves.URL)
	agent := m.Egress("agent")

	const secret = `{"text":"` + classified + `"}`
	runs := func(t *testing.T, want int, do func()) {
		t.Helper()
		before := len(server.Calls())
		if do(); len(server.Calls())-before != want {
			t.Errorf("the server ran %d calls, want %d", len(server.Calls())-before, want)
		}
	}
	withheld := func(t *testing.T, a meshtest.Answer, reason wire.Reason, text string) {
		t.Helper()
		said := a.MustBe(t, reason).Message
		if strings.Contains(string(a.Body), text) || !strings.Contains(said, "withheld") || strings.Contains(said, "the call ran") != (reason == wire.OutcomeUnknown) {
			t.Errorf("got %v", a)
		}
	}

	t.Run("allowed", func(t *testing.T) {
		agent.Call("bank/note", secret).MustBeOK(t)
		asked, call := f.relent(), server.Calls()[0]
		if len(asked) != 2 || asked[0].Phase != inspect.Arguments || string(asked[0].Message) != string(call.Body) || asked[1].Phase != inspect.Results {
			t.Fatalf("the service was asked %s", asked)
		}
		for _, q := range asked {
			if q.Caller != "agent" || q.Capability != "bank/note" || q.ID != auditDecision(call) || q.Protocol != "mcp" || f.authorization != "Bearer t0ken" {
				t.Errorf("the service was asked %s, with %q", q, f.authorization)
			}
		}
	})

	t.Run("only what the policy names, and what passes the other checks", func(t *testing.T) {
		stream := openStream(t, agent.URL("/mcp/bank"), meshtest.NewCall("plain", `{"hold":true}`))
		stream.mustSay(t, "progress")
		server.Release()
		stream.mustSay(t, "result")
		client := m.Enrol("agent")
		altered := client.Permit("bank", "note", `{"n":1}`)
		altered.Body = strings.Replace(altered.Body, `"n":1`, `"n":2`, 1)
		client.Present(altered).MustBe(t, wire.ParamsMismatch)
		if asked := f.relent(); len(asked) != 0 {
			t.Errorf("the service was asked %s", asked)
		}

		permit := client.Permit("bank", "note", secret)
		f.deny(inspect.Arguments, classified)
		client.Present(permit).MustBe(t, wire.PolicyDenied)
		f.relent()
		client.Present(permit).MustBeOK(t) // so the refusal consumed nothing
	})

	t.Run("arguments denied", func(t *testing.T) {
		f.deny(inspect.Arguments, classified)
		runs(t, 0, func() {
			auditWant(t, agent.Call("bank/note", secret).MustBe(t, wire.PolicyDenied).Message, "too_juicy")
			agent.Send("/mcp/bank", meshtest.NewCall("score", secret)).MustBe(t, wire.PolicyDenied)
		})
		if asked := f.relent(); len(asked) != 2 {
			t.Errorf("the service was asked %d times about two calls", len(asked))
		}
	})

	t.Run("results denied", func(t *testing.T) {
		f.deny(inspect.Results, classified)
		runs(t, 1, func() { withheld(t, agent.Call("bank/score", secret), wire.PolicyDenied, classified) })
		runs(t, 1, func() {
			withheld(t, agent.Send("/mcp/bank", meshtest.NewCall("note", secret)), wire.OutcomeUnknown, classified)
		})
		runs(t, 1, func() {
			for range 2 {
				withheld(t, agent.CallOnce("bank/note", secret, "key"), wire.OutcomeUnknown, classified)
			}
			f.relent()
			auditWant(t, string(agent.CallOnce("bank/note", secret, "key").MustBeOK(t).Body), classified)
		})
	})

	t.Run("a stream", func(t *testing.T) {
		f.deny(inspect.Results, classified)
		stream := openStream(t, agent.URL("/mcp/bank"), meshtest.NewCall("note", `{"hold":true,"text":"`+classified+`"}`))
		stream.mustSay(t, "progress")
		server.Release()
		stream.mustSay(t, "the call ran")
		stream.mustBeCut(t)
	})

	t.Run("no verdict", func(t *testing.T) {
		f.on(inspect.Arguments, "", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		runs(t, 0, func() {
			for _, tool := range []string{"hasty", "down"} {
				auditWant(t, agent.Call("bank/"+tool, secret).MustBe(t, wire.UpstreamUnavailable).Message, "no verdict")
			}
			f.on(inspect.Arguments, "", saying("<p>"+classified))
			agent.Call("bank/note", secret).MustBe(t, wire.UpstreamUnavailable)
		})
		f.on(inspect.Results, "", saying("{}"))
		runs(t, 2, func() {
			withheld(t, agent.Call("bank/score", secret), wire.UpstreamUnavailable, classified)
			withheld(t, agent.Call("bank/note", secret), wire.OutcomeUnknown, classified)
		})
	})

	t.Run("record only", func(t *testing.T) {
		for _, phase := range []inspect.Phase{inspect.Arguments, inspect.Results} {
			f.deny(phase, classified)
			auditWant(t, string(agent.Call("bank/trial", secret).MustBeOK(t).Body), classified)
		}
		agent.Call("bank/trial_down", secret).MustBeOK(t)
		want := []string{
			"bank/trial policy_denied tools.trial.inspect, on the arguments", "bank/trial policy_denied tools.trial.inspect, on the results",
			"bank/trial_down upstream_unavailable tools.trial_down.inspect, on the arguments", "bank/trial_down upstream_unavailable tools.trial_down.inspect, on the results",
		}
		var got []string
		for _, e := range auditEntries(t, ingress.Data, audit.Filter{Events: []audit.Event{audit.WouldRefuse}}) {
			rule, _, _ := strings.Cut(e.Detail, ":")
			got = append(got, fmt.Sprint(e.Capability, " ", e.Reason, " ", rule))
		}
		if !slices.Equal(got, want) {
			t.Errorf("recorded %q", got)
		}
	})

	t.Run("prompts, resources and tasks", func(t *testing.T) {
		task := agent.Send(atLibrary, oldStyle(mcp.MethodCallTool, `"name":"start","task":{}`)).MustBeOK(t).Message.Get("result").Get("task").Get("taskId").Text()
		f.deny(inspect.Results, "shelf")
		withheld(t, agent.Send(atLibrary, naming(mcp.MethodGetPrompt, "name", "greet")), wire.PolicyDenied, "shelf")
		m.Ingress("archive", "--upstream", shelves.URL)
		withheld(t, agent.Send("/mcp/archive", naming(mcp.MethodReadResource, "uri", "doc://open/a")), wire.PolicyDenied, "shelf")
		withheld(t, agent.Send(atLibrary, oldStyle(mcp.MethodTaskResult, fmt.Sprintf(`"taskId":%q`, task))), wire.OutcomeUnknown, "shelf")
		withheld(t, agent.Send(atLibrary, oldStyle(mcp.MethodListTasks, "")), wire.PolicyDenied, "shelf")
		agent.Send(atLibrary, naming(mcp.MethodGetPrompt, "name", "quick")).MustBeOK(t)
		agent.Send(atLibrary, naming(mcp.MethodReadResource, "uri", "doc://open/a")).MustBeOK(t)
	})

	t.Run("resumed and standing streams", func(t *testing.T) {
		f.deny(inspect.Results, "shelf")
		get := meshtest.Request{Header: http.Header{}}.With(mcp.VersionHeader, mcp.Legacy)
		id := openStream(t, agent.URL(atLibrary), oldStyle(mcp.MethodCallTool, `"name":"slow"`)).next("id")
		openStream(t, agent.URL(atLibrary), get.With(mcp.LastEventHeader, id)).mustSay(t, "the call ran")

		standing := openStream(t, agent.URL(atLibrary), get)
		standing.mustSay(t, "acknowledged")
		shelves.broadcast("notifications/message", `{"data":"shelf"}`)
		shelves.broadcast("notifications/progress", `{"message":"shelf"}`)
		shelves.broadcast("notifications/message", `{"data":"harmless"}`)
		standing.mustSay(t, "harmless")
	})

	t.Run("a server's requests, with the official SDK at both ends", func(t *testing.T) {
		m.Ingress("interviewer", "--env", "GORACE", "--", os.Args[0], serveInterviewerArgument)
		client, _ := interviewee(t, httpDoor(agent), "/mcp/interviewer", mcp.Legacy, "clerk", func(message string) {
			if strings.Contains(message, classified) {
				t.Error("the client was asked what the service denied")
			}
		})
		f.deny(inspect.Results, classified)
		auditWant(t, client.mustCall(t, "interviewer/interview", "{}"), "clerk")
		if !slices.ContainsFunc(f.relent(), func(q inspect.Question) bool {
			return q.Phase == inspect.Arguments && strings.Contains(string(q.Message), `"accept"`)
		}) {
			t.Error("the client's answer was not inspected")
		}
		f.deny(inspect.Results, classified)
		if _, err := client.text(t.Context(), client.params("interviewer/interview", secret)); err == nil || !strings.Contains(err.Error(), "did not pass inspection") {
			t.Errorf("got %v, want the server to have been declined", err)
		}
	})

	t.Run("the manual's service", func(t *testing.T) {
		page, err := os.ReadFile("../../docs/inspection.md")
		auditMust(t, err)
		_, program, _ := strings.Cut(string(page), "```python\n")
		program, _, _ = strings.Cut(program, "```")
		_, port, _ := net.SplitHostPort(example)
		agent.Call("bank/example", "{}").MustBe(t, wire.UpstreamUnavailable) // nothing listens yet
		meshtest.Spawn(t, "python3", "-c", program, port)
		meshtest.Eventually(t, "the service allows a call", func() bool { return agent.Call("bank/example", "{}").OK() })
		auditWant(t, agent.Call("bank/example", `{"text":"4111 1111 1111 1111"}`).MustBe(t, wire.PolicyDenied).Message, "card_number")
	})

	t.Run("no message is logged", func(t *testing.T) {
		written := ingress.Log() + agent.Log() + m.Gateway.Log() + allBytesUnder(t, audit.Dir(ingress.Data))
		auditWant(t, written, "tools.note.inspect, on the results: denied by the inspection service as too_juicy")
		if strings.Contains(written, classified) || strings.Contains(written, "t0ken") {
			t.Error("a log has part of a message, or the credential")
		}
	})
}
