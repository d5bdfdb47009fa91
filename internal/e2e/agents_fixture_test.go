package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/push"
	"github.com/a2aproject/a2a-go/v2/a2asrv/taskstore"

	"irca/internal/meshtest"
	"irca/internal/wire"
)

// An agentForm is a version and a binding of A2A.
type agentForm struct {
	version a2a.ProtocolVersion
	binding a2a.TransportProtocol
	serve   func(a2asrv.RequestHandler, ...a2asrv.TransportOption) http.Handler
}

var agentForms = []agentForm{
	{"1.0", a2a.TransportProtocolJSONRPC, a2asrv.NewJSONRPCHandler},
	{"1.0", a2a.TransportProtocolHTTPJSON, a2asrv.NewRESTHandler},
	{"0.3", a2a.TransportProtocolJSONRPC, a2av0.NewJSONRPCHandler},
	{"0.3", a2a.TransportProtocolHTTPJSON, a2av0.NewRESTHandler},
}

// A peerAgent is the Go SDK's server in every form. It knows nothing of callers, and so would show any task to anyone.
// It pauses for "ask", works until cancelled for "work", and otherwise answers "done: " and the text.
type peerAgent struct {
	*httptest.Server

	mu       sync.Mutex
	card     a2a.AgentCard
	received []*a2asrv.ExecutorContext
}

func newPeerAgent(t *testing.T) *peerAgent {
	a := &peerAgent{card: a2a.AgentCard{
		Name: "Compliance", Description: "Reviews customers", Version: "1",
		Capabilities: a2a.AgentCapabilities{Streaming: true, PushNotifications: true},
		Signatures:   []a2a.AgentCardSignature{{Protected: "e30", Signature: "AA"}},
		Skills: []a2a.AgentSkill{
			{ID: "aml", Name: "Laundering check", Description: "Screens a customer for money laundering"},
			{ID: "passport", Name: "Passport check", Description: "Verifies an identity document", Tags: []string{"kyc"}},
		},
		SupportedInterfaces: []*a2a.AgentInterface{{URL: "agent.invalid:1", ProtocolBinding: a2a.TransportProtocolGRPC, ProtocolVersion: "1.0"}},
	}}
	store := taskstore.NewInMemory(&taskstore.InMemoryStoreConfig{Authenticator: func(context.Context) (string, error) { return "sidecar", nil }})
	handler := a2asrv.NewHandler(a, a2asrv.WithTaskStore(store), a2asrv.WithPushNotifications(push.NewInMemoryStore(), a), a2asrv.WithLogger(slog.New(slog.DiscardHandler)))
	mux := http.NewServeMux()
	for i, form := range agentForms {
		base := fmt.Sprintf("/form%d", i)
		mux.Handle(base, form.serve(handler))
		mux.Handle(base+"/", http.StripPrefix(base, form.serve(handler)))
		a.card.SupportedInterfaces = append(a.card.SupportedInterfaces, &a2a.AgentInterface{URL: "http://agent.invalid" + base, ProtocolBinding: form.binding, ProtocolVersion: form.version})
	}
	mux.HandleFunc(a2asrv.WellKnownAgentCardPath, func(w http.ResponseWriter, _ *http.Request) {
		a.mu.Lock()
		defer a.mu.Unlock()
		_ = json.NewEncoder(w).Encode(&a.card)
	})
	a.Server = httptest.NewServer(mux)
	t.Cleanup(func() {
		a.CloseClientConnections()
		a.Close()
	})
	return a
}

func (a *peerAgent) behind(m *meshtest.Mesh, node string) *meshtest.Sidecar {
	return m.Ingress(node, "--upstream", a.URL, "--protocol", "a2a", "--refresh", "200ms")
}

// SendPush sends nothing.
func (*peerAgent) SendPush(context.Context, *a2a.PushConfig, a2a.Event) error { return nil }

func (a *peerAgent) Execute(ctx context.Context, c *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	a.mu.Lock()
	a.received = append(a.received, c)
	a.mu.Unlock()
	return func(yield func(a2a.Event, error) bool) {
		if c.StoredTask == nil && !yield(a2a.NewSubmittedTask(c, c.Message), nil) {
			return
		}
		switch text := c.Message.Parts[0].Text(); text {
		case "ask":
			yield(a2a.NewStatusUpdateEvent(c, a2a.TaskStateInputRequired, a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart("which?"))), nil)
		case "work":
			if yield(a2a.NewStatusUpdateEvent(c, a2a.TaskStateWorking, nil), nil) {
				<-ctx.Done()
			}
		default:
			_ = yield(a2a.NewArtifactEvent(c, a2a.NewTextPart("done: "+text)), nil) && yield(a2a.NewStatusUpdateEvent(c, a2a.TaskStateCompleted, nil), nil)
		}
	}
}

func (*peerAgent) Cancel(_ context.Context, c *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		yield(a2a.NewStatusUpdateEvent(c, a2a.TaskStateCanceled, nil), nil)
	}
}

// runsOf returns each time that the agent was given a message.
func (a *peerAgent) runsOf(req *a2a.SendMessageRequest) (runs []*a2asrv.ExecutorContext) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range a.received {
		if c.Message.ID == req.Message.ID {
			runs = append(runs, c)
		}
	}
	return runs
}

// An agentClient is the Go SDK's client, made from the card that an egress serves.
type agentClient struct {
	*a2aclient.Client
	t *testing.T
}

func fetchCard(t *testing.T, egress *meshtest.Sidecar, node string) (int, []byte) {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, egress.URL("/a2a/"+node+a2asrv.WellKnownAgentCardPath), nil)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	var body json.RawMessage
	if err := json.NewDecoder(resp.Body).Decode(&body); err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, body
}

func dialAgent(t *testing.T, egress *meshtest.Sidecar, node string, form agentForm) agentClient {
	t.Helper()
	card, err := agentcard.DefaultResolver.Resolve(t.Context(), egress.URL("/a2a/"+node))
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range card.SupportedInterfaces {
		if entry.ProtocolVersion == form.version && entry.ProtocolBinding == form.binding {
			card.SupportedInterfaces = []*a2a.AgentInterface{entry}
		}
	}
	client, err := a2aclient.NewFromCard(t.Context(), card, a2av0.WithJSONRPCTransport(a2av0.JSONRPCTransportConfig{}), a2av0.WithRESTTransport(a2av0.RESTTransportConfig{}))
	if err != nil || len(card.SupportedInterfaces) != 1 {
		t.Fatalf("%d interfaces: %v", len(card.SupportedInterfaces), err)
	}
	return agentClient{client, t}
}

func tell(text string, more ...*a2a.Part) *a2a.SendMessageRequest {
	return &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, append([]*a2a.Part{a2a.NewTextPart(text)}, more...)...)}
}

func tellWithin(task a2a.TaskID, context, text string) *a2a.SendMessageRequest {
	req := tell(text)
	req.Message.TaskID, req.Message.ContextID = task, context
	return req
}

func (c agentClient) send(req *a2a.SendMessageRequest) *a2a.Task {
	c.t.Helper()
	result, err := c.SendMessage(c.t.Context(), req)
	if err != nil {
		c.t.Fatal(err)
	}
	return result.(*a2a.Task)
}

func (c agentClient) mustRefuse(req *a2a.SendMessageRequest, reason wire.Reason) {
	c.t.Helper()
	if _, err := c.SendMessage(c.t.Context(), req); err == nil || !strings.Contains(err.Error(), string(reason)) {
		c.t.Errorf("got %v, want the refusal %s", err, reason)
	}
}

// work starts a task that runs until it is cancelled, and returns the rest of its stream.
func (c agentClient) work() (a2a.TaskInfo, func() (a2a.Event, error, bool)) {
	c.t.Helper()
	next, stop := iter.Pull2(c.SendStreamingMessage(c.t.Context(), tell("work")))
	c.t.Cleanup(stop)
	for {
		event, err, ok := next()
		if err != nil || !ok {
			c.t.Fatalf("the stream ended early: %v", err)
		}
		if agentState(event) == a2a.TaskStateWorking {
			return event.TaskInfo(), next
		}
	}
}

func (c agentClient) listed(req a2a.ListTasksRequest) (ids []a2a.TaskID) {
	c.t.Helper()
	for {
		page, err := c.ListTasks(c.t.Context(), &req)
		if err != nil {
			c.t.Fatal(err)
		}
		for _, task := range page.Tasks {
			ids = append(ids, task.ID)
		}
		if req.PageToken = page.NextPageToken; req.PageToken == "" {
			if page.TotalSize != len(ids) {
				c.t.Errorf("%d tasks are listed, and their total is %d", len(ids), page.TotalSize)
			}
			return ids
		}
	}
}

func agentState(event a2a.Event) a2a.TaskState {
	switch e := event.(type) {
	case *a2a.Task:
		return e.Status.State
	case *a2a.TaskStatusUpdateEvent:
		return e.Status.State
	}
	return ""
}

// drainAgent returns a stream's events up to its end or its error.
func drainAgent(stream iter.Seq2[a2a.Event, error]) (events []a2a.Event, _ error) {
	for event, err := range stream {
		if err != nil {
			return events, err
		}
		events = append(events, event)
	}
	return events, nil
}
