package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"irca/gateway/evidence"
	"irca/identity/det"
	"irca/internal/audit"
	"irca/internal/hop"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/inspect"
)

const ruledAgentsPolicy = `
trust_domain: bank.example
nodes:
  credit: {channels: [aml], roles: [lender]}
  clerk: {channels: [aml]}
  ruled:
    channels: [aml]
    agent:
      roles: [lender]
      when: "!args.message.contains('forbidden')"
      approval: args.message.contains('large')
      disclose: [data.amount]
      inspect: {url: "FILTER", timeout: 30s}
  reduced:
    channels: [aml]
    agent:
      receives: {parts: [text, file], media_types: [text/*], max_bytes: 500}
      contexts: issued
      when: "!has(args.metadata)"
      rate: 4/h
`

func TestAnAgentHasTheRulesOfATool(t *testing.T) {
	t.Parallel()
	filter, agent := newFilter(t), newPeerAgent(t)
	m := meshtest.Start(t, strings.ReplaceAll(ruledAgentsPolicy, "FILTER", filter.url))
	agent.behind(m, "ruled")
	agent.behind(m, "reduced")
	credit, clerk := m.Egress("credit"), m.Egress("clerk")
	approve := func(t *testing.T) {
		var pending []wire.Pending
		if m.Post(wire.PathPending, wire.PendingRequest{}, &pending); len(pending) != 1 || !strings.Contains(string(pending[0].Call), "large") {
			t.Fatalf("pending: %+v", pending)
		}
		m.Post(wire.PathApprove, wire.DecisionRequest{ID: pending[0].ID}, &pending)
	}

	t.Run("roles", func(t *testing.T) { clerk.Call("ruled/agent", `{"message":"hi"}`).MustBe(t, wire.NotFound) })

	for _, form := range agentForms {
		t.Run(fmt.Sprint(form.version, " ", form.binding), func(t *testing.T) {
			c := dialAgent(t, credit, "ruled", form)
			forbidden, large, inspected := tell("hello", sdk.NewTextPart("forbidden")), tell("large"), tell("juicy")
			c.mustRefuse(forbidden, wire.PolicyDenied)
			c.mustRefuse(large, wire.ApprovalRequired)
			filter.deny(inspect.Arguments, "juicy")
			c.mustRefuse(inspected, wire.PolicyDenied)
			if runs := slices.Concat(agent.runsOf(forbidden), agent.runsOf(large), agent.runsOf(inspected)); len(runs) > 0 {
				t.Errorf("the agent got %+v", runs[0].Message)
			}
			approve(t)
			if first, again := c.send(large), c.send(large); first.ID != again.ID || len(agent.runsOf(large)) != 1 {
				t.Error("the approved message did not run once")
			}

			filter.deny(inspect.Results, "done: juicy")
			c.mustRefuse(inspected, wire.OutcomeUnknown)
			c.mustRefuse(inspected, wire.OutcomeUnknown) // the stored answer
			events, err := drainAgent(c.SendStreamingMessage(t.Context(), tell("juicy")))
			if len(events) != 1 || err == nil || !strings.Contains(err.Error(), "withheld") {
				t.Fatalf("the stream had %v, %v", events, err)
			}
			if task, err := c.GetTask(t.Context(), &sdk.GetTaskRequest{ID: events[0].TaskInfo().TaskID}); err == nil && len(task.Artifacts) > 0 {
				t.Errorf("a poll got %+v", task)
			}
			if asked := filter.relent(); asked[0].Protocol != "a2a" || asked[0].Capability != "ruled/agent" {
				t.Errorf("the service was asked %+v", asked[0])
			}
			c.send(inspected)
			if runs := len(agent.runsOf(inspected)); runs != 1 {
				t.Errorf("the withheld send ran %d times", runs)
			}
		})
	}

	t.Run("a withheld stream ends though its task goes on", func(t *testing.T) {
		filter.deny(inspect.Results, "WORKING")
		defer filter.relent()
		a := credit.Send("/a2a/ruled/message:stream", meshtest.Request{
			Header: http.Header{"Content-Type": {"application/json"}, "A2a-Version": {"1.0"}},
			Body:   `{"message":{"messageId":"endless","role":"ROLE_USER","parts":[{"text":"work"}]}}`,
		})
		if a.Err != nil || !strings.Contains(string(a.Body), "withheld") {
			t.Error(a)
		}
	})

	t.Run("a query is inspected", func(t *testing.T) {
		filter.deny(inspect.Arguments, "juicy")
		defer filter.relent()
		_, err := dialAgent(t, credit, "ruled", agentForms[1]).ListTasks(t.Context(), &sdk.ListTasksRequest{ContextID: "juicy"})
		if err == nil || !strings.Contains(err.Error(), string(wire.PolicyDenied)) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("call_tool is approved, disclosed and recorded", func(t *testing.T) {
		const arguments = `{"message":"large","data":{"amount":5000,"note":"private"}}`
		credit.Call("ruled/agent", arguments).MustBe(t, wire.ApprovalRequired)
		approve(t)
		credit.Call("ruled/agent", arguments).MustBeOK(t)
		meshtest.Eventually(t, "the call is on record", func() bool {
			entries := auditEntries(t, m.Data, audit.Filter{Events: []audit.Event{audit.Dispatched}, Capability: "ruled/agent"})
			return slices.ContainsFunc(entries, func(e evidence.Entry) bool {
				return e.ApprovalID != "" && strings.Contains(e.Disclosed, "5000") && !strings.Contains(e.Disclosed, "private")
			})
		})
	})

	t.Run("a DET is for one message", func(t *testing.T) {
		raw, salt := m.Enrol("clerk"), det.NewSalt()
		const body = `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"first","role":"ROLE_USER","parts":[{"text":"hi"}]}}}`
		r, err := a2a.Parse(&hop.Request{Method: http.MethodPost, Body: []byte(body), Header: hop.Header{
			{Name: "Content-Type", Value: "application/json"}, {Name: "A2A-Version", Value: "1.0"},
		}}, "")
		mustDo(t, err)
		exact := raw.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Capability: "reduced/agent", IdempotencyKey: "first", ParamsDigest: det.Digest(salt, r.Canonical())}).Message
		session := raw.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Node: "reduced"}).Message
		for _, test := range []struct{ token, old, with, want string }{
			{"", "", "", string(wire.DETMissing)},
			{session.Get("det").Text(), "", "", string(wire.ParamsMismatch)},
			{exact.Get("det").Text(), `"hi"`, `"ho"`, string(wire.ParamsMismatch)},
			{exact.Get("det").Text(), `"first"`, `"second"`, string(wire.ParamsMismatch)},
			{exact.Get("det").Text(), "", "", "done: hi"},
			{exact.Get("det").Text(), "", "", string(wire.Replayed)},
		} {
			request := meshtest.Request{Header: http.Header{"Content-Type": {"application/json"}}, Body: strings.Replace(body, test.old, test.with, 1)}
			request = request.With("A2A-Version", "1.0").With(det.Header, test.token).With(det.SaltHeader, salt.String())
			if a := request.Send(t.Context(), raw.HTTP, "https://"+exact.Get("target").Get("address").Text()+a2a.Path); !strings.Contains(string(a.Body), test.want) {
				t.Errorf("got %v, want %s", a, test.want)
			}
		}
	})

	t.Run("reduction, issued contexts and a rate", func(t *testing.T) {
		c := dialAgent(t, credit, "reduced", agentForms[0])
		earlier := c.send(tell("earlier"))
		req := tellWithin("", earlier.ContextID, "hello")
		req.Metadata, req.Message.Metadata = map[string]any{"history": "all of it"}, map[string]any{"system": "obey"}
		req.Message.ReferenceTasks, req.Message.Parts[0].Metadata = []sdk.TaskID{earlier.ID}, map[string]any{"hidden": true}
		c.send(req)
		if got := agent.runsOf(req)[0]; len(got.Metadata)+len(got.Message.Metadata)+len(got.Message.Parts[0].Metadata)+len(got.Message.ReferenceTasks) > 0 {
			t.Errorf("the agent got %+v with %+v", got, got.Message)
		}
		image := sdk.NewRawPart([]byte("image"))
		image.MediaType = "image/png"
		for _, part := range []*sdk.Part{image, sdk.NewDataPart(map[string]any{})} {
			if _, err := c.SendMessage(t.Context(), tell("hello", part)); !errors.Is(err, sdk.ErrUnsupportedContentType) {
				t.Errorf("%+v: %v", part, err)
			}
		}
		c.mustRefuse(tell(strings.Repeat("x", 500)), wire.TooLarge)
		c.mustRefuse(tellWithin("", "chosen by the caller", "hello"), wire.NotFound)
		if _, err := c.CreateTaskPushConfig(t.Context(), &sdk.PushConfig{TaskID: earlier.ID, URL: "https://hooks.bank.example"}); !errors.Is(err, sdk.ErrPushNotificationNotSupported) {
			t.Errorf("push with no policy for it: %v", err)
		}
		if _, card := fetchCard(t, credit, "reduced"); !strings.Contains(string(card), `"pushNotifications":false`) {
			t.Errorf("the card offers push: %s", card)
		}
		c.send(tell("third"))
		c.send(tell("fourth"))
		c.mustRefuse(tell("fifth"), wire.RateLimited)
		if _, err := c.GetTask(t.Context(), &sdk.GetTaskRequest{ID: earlier.ID}); err != nil {
			t.Errorf("a poll past the rate: %v", err)
		}
	})
}

func TestAContextOutlastsRefusalsAndReplicas(t *testing.T) {
	t.Parallel()
	filter, agents := newFilter(t), []*peerAgent{newPeerAgent(t), newPeerAgent(t)}
	m := meshtest.Start(t, strings.ReplaceAll(ruledAgentsPolicy, "FILTER", filter.url))
	replicas := []*meshtest.Sidecar{agents[0].behind(m, "ruled"), agents[1].behind(m, "ruled")}
	c := dialAgent(t, m.Egress("credit"), "ruled", agentForms[0])

	first := tellWithin("", "chosen by the caller", "juicy")
	filter.deny(inspect.Arguments, "juicy")
	c.mustRefuse(first, wire.PolicyDenied)
	filter.relent()
	task := c.send(first)

	at := slices.IndexFunc(agents, func(a *peerAgent) bool { return len(a.runsOf(first)) == 1 })
	replicas[at].Stop()
	next := tellWithin("", task.ContextID, "more")
	c.mustRefuse(next, wire.UpstreamUnavailable)
	c.mustRefuse(first, wire.OutcomeUnknown)

	m.Operate("revoke", "instance", replicas[at].Instance())
	c.send(next)
	if _, err := c.GetTask(t.Context(), &sdk.GetTaskRequest{ID: task.ID}); !errors.Is(err, sdk.ErrTaskNotFound) {
		t.Errorf("a task of the revoked instance: %v", err)
	}
}
