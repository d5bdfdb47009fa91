package e2e

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/mesh"
)

const forwardersPolicy = `
trust_domain: relay.example
nodes:
  user: {channels: [team]}
  a: {channels: [team]}
  b: {channels: [team]}
  tools: {channels: [team]}
`

// A forwarder is an agent on the Go SDK. Told "b a", it tells b "a", and answers as b does.
// Before that, "ping" makes it go on for ever, "forget" drop its context too, and "later" answer at once.
type forwarder struct {
	name   string
	client *http.Client
	url    func(node string) string
	runs   *atomic.Int64

	release chan struct{}
	late    chan string
}

func (f *forwarder) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/rpc", a2asrv.NewJSONRPCHandler(a2asrv.NewHandler(f, a2asrv.WithLogger(slog.New(slog.DiscardHandler)))))
	mux.Handle(a2asrv.WellKnownAgentCardPath, a2asrv.NewStaticAgentCardHandler(&a2a.AgentCard{
		Name: f.name, Description: "Forwards a message", Version: "1",
		SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface("http://agent.invalid/rpc", a2a.TransportProtocolJSONRPC)},
	}))
	return mux
}

func (f *forwarder) Execute(ctx context.Context, c *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	f.runs.Add(1)
	return func(yield func(a2a.Event, error) bool) {
		text, other := c.Message.Parts[0].Text(), map[string]string{"a": "b", "b": "a"}[f.name]
		var answer string
		switch first, rest, _ := strings.Cut(text, " "); first {
		case "stop":
			caller, _ := mesh.CallerFrom(ctx)
			answer = f.name + " heard " + caller.Node
		case "ping":
			answer = f.tell(ctx, other, text, false)
		case "forget":
			answer = f.tell(context.Background(), other, text, false)
		case "later":
			yield(a2a.NewSubmittedTask(c, c.Message), nil)
			<-f.release
			f.late <- f.tell(ctx, other, rest, false)
			yield(a2a.NewStatusUpdateEvent(c, a2a.TaskStateCompleted, nil), nil)
			return
		default:
			answer = f.tell(ctx, first, rest, false)
		}
		yield(a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart(answer)), nil)
	}
}

func (*forwarder) Cancel(context.Context, *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(func(a2a.Event, error) bool) {}
}

// tell returns the text of an agent's answer, the state of its task, or the error.
func (f *forwarder) tell(ctx context.Context, node, text string, returnImmediately bool) string {
	card, err := agentcard.NewResolver(f.client).Resolve(ctx, f.url(node))
	if err != nil {
		return err.Error()
	}
	client, err := a2aclient.NewFromCard(ctx, card, a2aclient.WithJSONRPCTransport(f.client))
	if err != nil {
		return err.Error()
	}
	result, err := client.SendMessage(ctx, &a2a.SendMessageRequest{
		Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(text)), Config: &a2a.SendMessageConfig{ReturnImmediately: returnImmediately},
	})
	switch result := result.(type) {
	case *a2a.Message:
		return result.Parts[0].Text()
	case *a2a.Task:
		return string(result.Status.State)
	}
	return fmt.Sprint(err)
}

// tracing passes trace context from a server's requests to a client's, with a new span id, as OpenTelemetry does.
type tracing struct{}

func (tracing) server(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), tracing{}, r.Header)))
	}
}

func (tracing) RoundTrip(r *http.Request) (*http.Response, error) {
	if header, ok := r.Context().Value(tracing{}).(http.Header); ok {
		r = r.Clone(r.Context())
		r.Header.Set("Traceparent", header.Get("Traceparent")[:36]+wire.NewID()[:16]+"-01")
		r.Header.Set("Tracestate", header.Get("Tracestate"))
	}
	return http.DefaultTransport.RoundTrip(r)
}

// embed runs a node in this process. The handler, if any, is made around it.
func embed(t *testing.T, m *meshtest.Mesh, config mesh.Config, handler func(*mesh.Node) http.Handler) *mesh.Node {
	t.Helper()
	config.Gateway, config.DataDir, config.JoinToken, config.Logger = "https://"+m.Address, t.TempDir(), m.JoinToken(config.Node), slog.New(slog.DiscardHandler)
	if handler != nil {
		config.Listen = "127.0.0.1:0"
	}
	node := mesh.New(config)
	t.Cleanup(func() {
		if err := node.Close(); err != nil {
			t.Error(err)
		}
	})
	var guarded http.Handler
	if handler != nil {
		guarded = handler(node)
	}
	ctx, cancel := context.WithTimeout(t.Context(), meshtest.Patience)
	defer cancel()
	if err := node.Start(ctx, guarded); err != nil {
		t.Fatal(err)
	}
	return node
}

// The agent a is behind a sidecar. The agent b, the MCP server tools and the user are on the Go package.
func TestChainsOfAgents(t *testing.T) {
	t.Parallel()
	m, runs := meshtest.Start(t, forwardersPolicy), new(atomic.Int64)
	egress := meshtest.FreeAddress(t)
	a := &forwarder{
		name: "a", runs: runs, client: &http.Client{Transport: tracing{}}, url: func(node string) string { return "http://" + egress + "/a2a/" + node + a2asrv.WellKnownAgentCardPath },
		release: make(chan struct{}), late: make(chan string, 1),
	}
	server := httptest.NewServer(tracing{}.server(a.handler()))
	t.Cleanup(server.Close)
	m.Ingress("a", "--upstream", server.URL, "--protocol", "a2a", "--egress", egress, "--max-delegations", "4")
	b := embed(t, m, mesh.Config{Node: "b", Agent: true}, func(node *mesh.Node) http.Handler {
		return (&forwarder{name: "b", runs: runs, client: node.Client(), url: mesh.AgentCardURL}).handler()
	})
	embed(t, m, mesh.Config{Node: "tools"}, func(node *mesh.Node) http.Handler {
		server := sdk.NewServer(&sdk.Implementation{Name: "tools"}, nil)
		sdk.AddTool(server, &sdk.Tool{Name: "ask"}, func(ctx context.Context, req *sdk.CallToolRequest, in map[string]string) (*sdk.CallToolResult, any, error) {
			ctx = mesh.WithRequest(ctx, req.Extra.Header)
			result, err := node.Call(ctx, mesh.Call{Capability: "a/agent", Arguments: in})
			if err != nil {
				return nil, nil, err
			}
			caller, _ := mesh.CallerFrom(ctx)
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: result.Text}}}, caller, nil
		})
		return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil) // with sessions
	})
	node := embed(t, m, mesh.Config{Node: "user"}, nil)
	user := &forwarder{client: node.Client(), url: mesh.AgentCardURL}

	for _, c := range []struct {
		name, to, text, want string
		runs                 int64
	}{
		{"the handler knows its caller", "a", "b stop", "b heard a", 2},
		{"a cycle from the sidecar", "b", "ping", "loop_detected: (hidden) -> b -> a -> b is a cycle", 2},
		{"a cycle from the package", "a", "ping", "loop_detected: (hidden) -> a -> b -> a is a cycle", 2},
		{"a loop with no context", "a", "forget", "loop_detected: b has 4 calls in flight", 1 + 4 + 5},
	} {
		t.Run(c.name, func(t *testing.T) {
			before := runs.Load()
			if got := user.tell(t.Context(), c.to, c.text, false); !strings.Contains(got, c.want) || runs.Load()-before != c.runs {
				t.Errorf("got %q after %d runs", got, runs.Load()-before)
			}
		})
	}

	t.Run("a task delegates after its send has returned", func(t *testing.T) {
		if state := user.tell(t.Context(), "a", "later a stop", true); state != string(a2a.TaskStateSubmitted) {
			t.Fatal(state)
		}
		if got := user.tell(t.Context(), "b", "a stop", false); !strings.HasPrefix(got, "a heard") {
			t.Errorf("an unrelated call from b to a got %q", got)
		}
		close(a.release)
		if got := <-a.late; !strings.Contains(got, "-> a -> b -> a is a cycle") {
			t.Error(got)
		}
	})

	t.Run("a chain crosses both protocols", func(t *testing.T) {
		result, err := node.Call(mesh.WithActor(t.Context(), "borrower"), mesh.Call{Capability: "tools/ask", Arguments: map[string]string{"message": "b stop"}})
		if err != nil || !strings.Contains(result.Text, "b heard a") {
			t.Fatalf("got %+v and %v", result, err)
		}
		_, rest, _ := strings.Cut(string(result.Structured), `"Decision":"`)
		chain := wantChain(t, m, rest[:32], "tools/ask:executed(a/agent:executed(b/agent:executed))")
		if last := chain[0].Calls[0].Calls[0]; last.Actor != "borrower" {
			t.Errorf("got %+v", last)
		}
	})

	t.Run("a refusal at the egress is a Refusal", func(t *testing.T) {
		_, err := node.Call(mesh.WithActor(t.Context(), strings.Repeat("x", 300)), mesh.Call{Capability: "tools/ask"})
		if !errors.As(err, new(*mesh.Refusal)) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("an agent does not find itself", func(t *testing.T) {
		found, err := b.Find(t.Context(), "forward a message")
		if err != nil || len(found.Matches) != 1 || found.Matches[0].Capability != "a/agent" {
			t.Errorf("got %+v and %v", found, err)
		}
	})

	t.Run("the package refuses what it cannot do", func(t *testing.T) {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
		if resp, err := node.Client().Do(req); err == nil {
			resp.Body.Close()
			t.Error("its client left the mesh")
		}
		if node.Start(t.Context(), nil) == nil {
			t.Error("it started twice")
		}
		unstarted := mesh.New(mesh.Config{Node: "user"})
		if err := unstarted.Start(t.Context(), a.handler()); err == nil || !strings.Contains(err.Error(), "Config.Listen") {
			t.Errorf("with no address: %v", err)
		}
		if _, err := unstarted.Find(t.Context(), "anything"); err == nil {
			t.Error("a node that has stopped answered")
		}
	})
}
