package a2a

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/push"
	"github.com/a2aproject/a2a-go/v2/a2asrv/taskstore"

	"irca/internal/hop"
	"irca/internal/strictjson"
)

const base = "/a2a/node"

var forms = []Form{{Modern, JSONRPC}, {Modern, REST}, {Legacy, JSONRPC}, {Legacy, REST}}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func value(text string) strictjson.Value { return must(strictjson.Parse([]byte(text))) }

func inEachForm(t *testing.T, test func(*testing.T, *rig)) {
	for _, form := range forms {
		t.Run(form.Version+" "+form.Binding, func(t *testing.T) { test(t, newRig(form)) })
	}
}

// A rig is the SDK's client and server, in memory, with this package between them.
type rig struct {
	Form
	client  *a2aclient.Client
	agent   http.Handler
	card    *Card
	release chan struct{}
	runs    atomic.Int32
	got     atomic.Pointer[a2asrv.ExecutorContext]

	caller  string
	refusal error
	limits  *Limits
	last    *Request
	owners  sync.Map // of tasks and contexts
	stored  map[string]*Transcript
}

type noPushes struct{}

func (noPushes) SendPush(context.Context, *sdk.PushConfig, sdk.Event) error { return nil }

func newRig(form Form) *rig {
	g := &rig{Form: form, caller: "first", release: make(chan struct{}), stored: map[string]*Transcript{}}
	card := &sdk.AgentCard{
		Name: "Echo", Capabilities: sdk.AgentCapabilities{Streaming: true, PushNotifications: true, ExtendedAgentCard: true},
		SupportedInterfaces: []*sdk.AgentInterface{{
			URL: "http://replica.invalid/inner", ProtocolBinding: sdk.TransportProtocol(form.Binding), ProtocolVersion: sdk.ProtocolVersion(form.Version),
		}},
	}
	store := taskstore.NewInMemory(&taskstore.InMemoryStoreConfig{Authenticator: func(context.Context) (string, error) { return "sidecar", nil }})
	handler := a2asrv.NewHandler(g, a2asrv.WithTaskStore(store), a2asrv.WithExtendedAgentCard(card),
		a2asrv.WithPushNotifications(push.NewInMemoryStore(), noPushes{}), a2asrv.WithLogger(slog.New(slog.DiscardHandler)))
	serve := map[Form]func(a2asrv.RequestHandler, ...a2asrv.TransportOption) http.Handler{
		forms[0]: a2asrv.NewJSONRPCHandler, forms[1]: a2asrv.NewRESTHandler, forms[2]: a2av0.NewJSONRPCHandler, forms[3]: a2av0.NewRESTHandler,
	}
	g.agent = http.StripPrefix("/inner", serve[form](handler))
	written := must(json.Marshal(card))
	if form.Version == Legacy {
		written = must(json.Marshal(a2av0.FromV1AgentCard(card)))
	}
	g.card = must(ReadCard(written))

	web := &http.Client{Transport: g}
	g.client = must(a2aclient.NewFromCard(context.Background(), must(a2av0.NewAgentCardParser()(g.card.For("http://egress.invalid"+base, true))),
		a2aclient.WithJSONRPCTransport(web), a2aclient.WithRESTTransport(web),
		a2av0.WithJSONRPCTransport(a2av0.JSONRPCTransportConfig{Client: web}), a2av0.WithRESTTransport(a2av0.RESTTransportConfig{Client: web})))
	return g
}

// Execute pauses for "ask", fails for "fail", replies for "reply", waits for "later",
// and otherwise returns the parts as an artifact.
func (g *rig) Execute(ctx context.Context, c *a2asrv.ExecutorContext) iter.Seq2[sdk.Event, error] {
	g.runs.Add(1)
	g.got.Store(c)
	return func(yield func(sdk.Event, error) bool) {
		word := c.Message.Parts[0].Text()
		if word == "reply" {
			yield(sdk.NewMessage(sdk.MessageRoleAgent, sdk.NewTextPart("hello")), nil)
			return
		}
		if c.StoredTask == nil && !yield(sdk.NewSubmittedTask(c, c.Message), nil) {
			return
		}
		switch word {
		case "ask":
			yield(sdk.NewStatusUpdateEvent(c, sdk.TaskStateInputRequired, sdk.NewMessage(sdk.MessageRoleAgent, sdk.NewTextPart("which?"))), nil)
		case "later":
			select {
			case <-g.release:
				yield(sdk.NewStatusUpdateEvent(c, sdk.TaskStateCompleted, nil), nil)
			case <-ctx.Done():
			}
		case "fail":
			yield(sdk.NewStatusUpdateEvent(c, sdk.TaskStateFailed, nil), nil)
		default:
			_ = yield(sdk.NewArtifactEvent(c, c.Message.Parts...), nil) && yield(sdk.NewStatusUpdateEvent(c, sdk.TaskStateCompleted, nil), nil)
		}
	}
}

func (g *rig) Cancel(_ context.Context, c *a2asrv.ExecutorContext) iter.Seq2[sdk.Event, error] {
	return func(yield func(sdk.Event, error) bool) {
		yield(sdk.NewStatusUpdateEvent(c, sdk.TaskStateCanceled, nil), nil)
	}
}

// Do sends a request to the agent.
func (g *rig) Do(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	in, out := httptest.NewRequestWithContext(ctx, req.Method, req.Path, bytes.NewReader(req.Body)), httptest.NewRecorder()
	for _, f := range req.Header {
		in.Header.Add(f.Name, f.Value)
	}
	g.agent.ServeHTTP(out, in)
	return hop.Reply(out.Code, out.Header().Get("Content-Type"), out.Body.Bytes()), nil
}

// RoundTrip takes a request from the client.
func (g *rig) RoundTrip(in *http.Request) (*http.Response, error) {
	req := &hop.Request{Method: in.Method, Path: in.URL.RequestURI()}
	for name := range in.Header {
		req.Header.Set(name, in.Header.Get(name))
	}
	if in.Body != nil {
		req.Body = must(io.ReadAll(in.Body))
	}
	resp := g.proxy(in.Context(), req)
	return &http.Response{StatusCode: resp.Status, Header: http.Header{"Content-Type": {resp.Header.Get("Content-Type")}}, Body: resp.Body}, nil
}

func (g *rig) proxy(ctx context.Context, req *hop.Request) *hop.Response {
	r, err := Parse(req, base)
	if g.last = r; err != nil {
		return r.Refuse(err)
	}
	resp, err := g.serve(ctx, r)
	if err != nil {
		return r.Refuse(err)
	}
	return resp
}

func keyOf(r *Request) string { return fmt.Sprint(r.MessageID, r.Fingerprint()) }

func (g *rig) owns(id string) (bool, error) {
	owner, _ := g.owners.Load(id)
	return owner == g.caller, nil
}

func (g *rig) serve(ctx context.Context, r *Request) (resp *hop.Response, err error) {
	if g.refusal != nil {
		return nil, g.refusal
	}
	if g.limits != nil {
		if r, err = r.Reduce(*g.limits); err != nil {
			return nil, err
		}
	}
	for _, task := range r.Tasks() {
		if !must(g.owns(task)) {
			return nil, NoSuchTask()
		}
	}
	inner := must(g.card.Base(r))
	if earlier := g.stored[keyOf(r)]; earlier != nil && r.Operation.IsSend() {
		return r.Replay(earlier.Stored())
	}
	if r.Operation == ListTasks {
		return r.List(ctx, g, inner, g.owns)
	}
	if resp = must(g.Do(ctx, r.To(inner))); r.Operation == GetExtendedCard {
		return resp, r.RewriteCard(resp, "http://egress.invalid"+base, false)
	}
	transcript := NewTranscript(resp, 1<<20)
	g.stored[keyOf(r)] = transcript
	return resp, r.Watch(resp, func(e Event) error {
		transcript.Add(e)
		g.owners.LoadOrStore(e.Task, g.caller)
		g.owners.LoadOrStore(e.Context, g.caller)
		return nil
	})
}

func say(word string, more ...*sdk.Part) *sdk.SendMessageRequest {
	return &sdk.SendMessageRequest{Message: sdk.NewMessage(sdk.MessageRoleUser, append([]*sdk.Part{sdk.NewTextPart(word)}, more...)...)}
}

func (g *rig) start(t *testing.T, req *sdk.SendMessageRequest) *sdk.Task {
	t.Helper()
	result, err := g.client.SendMessage(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	return result.(*sdk.Task)
}

func (g *rig) stream(t *testing.T, req *sdk.SendMessageRequest) (events []sdk.Event, err error) {
	for event, err := range g.client.SendStreamingMessage(t.Context(), req) {
		if err != nil {
			return events, err
		}
		events = append(events, event)
	}
	return events, nil
}

// written makes a request of "METHOD PATH", with any header lines after it.
func written(head, body string) *hop.Request {
	lines := strings.Split(head, "\n")
	method, path, _ := strings.Cut(lines[0], " ")
	req := &hop.Request{Method: method, Path: base + path, Body: []byte(body)}
	for _, line := range lines[1:] {
		name, v, _ := strings.Cut(line, ": ")
		req.Header = append(req.Header, hop.Field{Name: name, Value: v})
	}
	req.Header = append(req.Header, hop.Field{Name: "Content-Type", Value: "application/json"})
	return req
}
