package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/meshtest"
	"irca/internal/pytool"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const serveInterviewerArgument = "serve-interviewer"

func init() {
	if len(os.Args) == 2 && os.Args[1] == serveInterviewerArgument {
		_ = newInterviewer(mcp.Legacy).Run(context.Background(), &sdk.StdioTransport{})
		os.Exit(0)
	}
}

// newInterviewer returns a server of one revision. In a legacy one, the SDK sends input requests mid-call.
//
//	interview  logs, asks for input, a sample and the roots, and returns the answers
//	declared   returns which capabilities its client declared
//	nag        never stops asking
//	media      returns every type of content, and structured content that is no object
//
//nolint:staticcheck // sampling, roots and logging are deprecated, and still in use
func newInterviewer(version string) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "interviewer", Version: "1"}, &sdk.ServerOptions{SupportedProtocolVersions: []string{version}})
	anything := json.RawMessage(`{"type":"object"}`)
	text := func(format string, args ...any) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprintf(format, args...)}}}, nil
	}
	server.AddTool(&sdk.Tool{Name: "interview", InputSchema: anything}, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		if answers := req.Params.InputResponses; answers != nil {
			encoded, _ := json.Marshal(answers["sample"])
			sample, _ := strictjson.Parse(encoded)
			return text("%v %s %s", answers["form"].(*sdk.ElicitResult).Content["name"], sample.Get("model").Text(), answers["roots"].(*sdk.ListRootsResult).Roots[0].URI)
		}
		for _, level := range []sdk.LoggingLevel{"debug", "error"} {
			_ = req.Session.Log(ctx, &sdk.LoggingMessageParams{Level: level, Data: string(level)})
		}
		return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{
			"form":   &sdk.ElicitParams{Message: string(req.Params.Arguments), RequestedSchema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`)},
			"sample": &sdk.CreateMessageParams{MaxTokens: 1, Messages: []*sdk.SamplingMessage{{Role: "user", Content: &sdk.TextContent{Text: "Hi"}}}},
			"roots":  &sdk.ListRootsParams{},
		}}, nil
	})
	server.AddTool(&sdk.Tool{Name: "declared", InputSchema: anything}, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		c := req.ClientCapabilities()
		return text("elicitation=%t sampling=%t", c.Elicitation != nil, c.Sampling != nil)
	})
	server.AddTool(&sdk.Tool{Name: "nag", InputSchema: anything}, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{"roots": &sdk.ListRootsParams{}}, RequestState: req.Params.RequestState + "x"}, nil
	})
	if version == mcp.Modern {
		server.AddTool(&sdk.Tool{Name: "media", InputSchema: anything, OutputSchema: json.RawMessage(`{"type":"array"}`)}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{StructuredContent: []int{1, 2}, Content: []sdk.Content{
				&sdk.TextContent{Text: "a"}, &sdk.ImageContent{Data: []byte("b"), MIMEType: "image/png"}, &sdk.AudioContent{Data: []byte("c"), MIMEType: "audio/wav"},
				&sdk.ResourceLink{URI: "d:d", Name: "d"}, &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: "e:e", Text: "e"}},
			}}, nil
		})
	}
	return server
}

func serveInterviewer(t *testing.T, version string, options sdk.StreamableHTTPOptions) []string {
	tools := newInterviewer(version)
	server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, &options))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return []string{"--upstream", server.URL}
}

// interviewee connects a client that answers everything with its name. It runs asked on each elicitation.
//
//nolint:staticcheck // as above
func interviewee(t *testing.T, door egressDoor, path, version, name string, asked func(message string)) (agent sdkAgent, logs chan any) {
	logs = make(chan any, 64)
	return connectWith(t, door, path, version, sdk.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			asked(req.Params.Message)
			return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"name": name}}, nil
		},
		CreateMessageHandler: func(context.Context, *sdk.CreateMessageRequest) (*sdk.CreateMessageResult, error) {
			return &sdk.CreateMessageResult{Role: "assistant", Model: name, Content: &sdk.TextContent{Text: "Hello"}}, nil
		},
		LoggingMessageHandler: func(_ context.Context, req *sdk.LoggingMessageRequest) { logs <- req.Params.Data },
	}, &sdk.Root{URI: "file:///" + name}), logs
}

func receive[T any](t *testing.T, from <-chan T, what string) (got T) {
	t.Helper()
	select {
	case got = <-from:
	case <-time.After(meshtest.Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return got
}

func TestServersAskClientsOfEitherEra(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, openPolicy)
	m.Ingress("modern", serveInterviewer(t, mcp.Modern, sdk.StreamableHTTPOptions{Stateless: true})...)
	m.Ingress("legacy", serveInterviewer(t, mcp.Legacy, sdk.StreamableHTTPOptions{})...)
	m.Ingress("json", serveInterviewer(t, mcp.Legacy, sdk.StreamableHTTPOptions{JSONResponse: true})...) // which asks on the GET stream
	m.Ingress("stdio", "--env", "GORACE", "--", os.Args[0], serveInterviewerArgument)
	egress := m.Egress("agent")
	nodes, versions := []string{"modern", "legacy", "json", "stdio"}, []string{mcp.Modern, mcp.Legacy}

	t.Run("every kind of request, and log messages of the level asked for", func(t *testing.T) {
		for _, version := range versions {
			for path, door := range map[string]egressDoor{"/mcp": httpDoor(egress), "/mcp/all": stdioDoor(m)} {
				agent, logs := interviewee(t, door, path, version, "ann", func(string) {})
				if version == mcp.Legacy {
					if err := agent.SetLoggingLevel(t.Context(), &sdk.SetLoggingLevelParams{Level: "warning"}); err != nil { //nolint:staticcheck // as above
						t.Fatal(err)
					}
				}
				for _, node := range nodes {
					params := agent.params(node+"/interview", "{}")
					if version == mcp.Modern {
						params.Meta = sdk.Meta{"io.modelcontextprotocol/logLevel": "warning"}
					}
					if got, err := agent.text(t.Context(), params); got != "ann ann file:///ann" {
						t.Fatalf("%s at %s, %s: got %q, %v", version, path, node, got, err)
					}
					if got := receive(t, logs, "a log message of "+node); got != "error" {
						t.Errorf("%s at %s, %s: logged %v", version, path, node, got)
					}
				}
			}
		}
	})

	// Both are the first call of a new client, so they have the same request id too.
	t.Run("two clients at once get their own questions and answers", func(t *testing.T) {
		for _, version := range versions {
			for _, node := range nodes {
				var asked, calls sync.WaitGroup
				asked.Add(2)
				for _, name := range []string{"ann", "bob"} {
					arguments, arrive := fmt.Sprintf(`{"for":%q}`, name), sync.OnceFunc(asked.Done)
					agent, _ := interviewee(t, httpDoor(egress), "/mcp/all", version, name, func(message string) {
						if message != arguments {
							t.Errorf("%s, %s: %s was asked %s", version, node, name, message)
						}
						arrive()
						asked.Wait()
					})
					calls.Go(func() {
						defer arrive()
						if got, err := agent.text(t.Context(), agent.params(node+"/interview", arguments)); got != fmt.Sprintf("%[1]s %[1]s file:///%[1]s", name) {
							t.Errorf("%s, %s: %s got %q, %v", version, node, name, got, err)
						}
					})
				}
				calls.Wait()
			}
		}
	})

	t.Run("a server sees only what the client declared", func(t *testing.T) {
		for _, version := range versions {
			agent := connectSDK(t, httpDoor(egress), "/mcp", version)
			mute := agent.mute()
			for _, node := range nodes {
				if got := agent.mustCall(t, node+"/declared", "{}") + ", " + mute.mustCall(t, node+"/declared", "{}"); got != "elicitation=true sampling=false, elicitation=false sampling=false" {
					t.Errorf("%s, %s: got %s", version, node, got)
				}
			}
		}
	})

	t.Run("rounds are capped", func(t *testing.T) {
		agent, _ := interviewee(t, httpDoor(egress), "/mcp", mcp.Legacy, "ann", func(string) {})
		if _, err := agent.text(t.Context(), agent.params("modern/nag", "{}")); err == nil || !strings.Contains(err.Error(), "after 10 rounds") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("all rounds have the caller's key", func(t *testing.T) {
		for _, isRepeat := range []bool{false, true} { // with the same answers, it gets the stored outcomes and the tool logs nothing
			agent, logs := interviewee(t, httpDoor(egress), "/mcp", mcp.Legacy, "ann", func(string) {})
			got, err := agent.text(t.Context(), &sdk.CallToolParams{Name: "call_tool", Arguments: map[string]any{"capability": "modern/interview", "idempotency_key": "k"}})
			if got != "ann ann file:///ann" || isRepeat && len(logs) > 0 {
				t.Errorf("repeat %t: got %q, %v and %d log messages", isRepeat, got, err, len(logs))
			}
		}
	})

	t.Run("a held call resumes once, and only as itself", func(t *testing.T) {
		send := func(arguments, more string) meshtest.Answer {
			r := meshtest.NewRequest(mcp.MethodCallTool, `"name":"legacy__nag","arguments":`+arguments+more).With(mcp.NameHeader, "legacy__nag")
			r.Body = strings.Replace(r.Body, `clientCapabilities":{}`, `clientCapabilities":{"roots":{}}`, 1)
			return egress.Send("/mcp/all", r)
		}
		resume := func(state string) string {
			return fmt.Sprintf(`,"requestState":%q,"inputResponses":{"input":{"roots":[]}}`, state)
		}
		state := send("{}", "").MustBeOK(t).Message.Get("result").Get("requestState").Text()
		send(`{"other":1}`, resume(state)).MustBe(t, wire.InvalidArguments)
		send("{}", resume(wire.NewID())).MustBe(t, wire.OutcomeUnknown)
		send("{}", resume(state)).MustBeOK(t)
		send("{}", resume(state)).MustBe(t, wire.OutcomeUnknown)
	})

	t.Run("results fit the client's revision", func(t *testing.T) {
		for version, want := range map[string]string{
			mcp.Modern:   "text image audio resource_link resource [1,2]",
			mcp.Legacy:   `text image audio resource_link resource {"result":[1,2]}`,
			"2025-03-26": `text image audio text resource {"result":[1,2]}`,
			"2024-11-05": `text image resource text resource {"result":[1,2]}`,
		} {
			agent := connectSDK(t, httpDoor(egress), "/mcp/all", version)
			result, err := agent.CallTool(t.Context(), agent.params("modern/media", "{}"))
			encoded, _ := json.Marshal(result)
			parsed, _ := strictjson.Parse(encoded)
			var got []string
			for block := range parsed.Get("content").Elements() {
				got = append(got, block.Get("type").Text())
			}
			if strings.Join(append(got, string(parsed.Get("structuredContent").Raw())), " ") != want {
				t.Errorf("%s: got %s, %v", version, encoded, err)
			}
		}
	})

	t.Run("Python", func(t *testing.T) {
		client := exec.CommandContext(t.Context(), pytool.Python(t), "testdata/interviewee.py", egress.URL("/mcp/all"))
		client.Env = meshtest.Environ()
		out, err := client.CombinedOutput()
		if got := strings.Count(string(out), "py py file:///py\n"); err != nil || got != 9 {
			t.Errorf("%d interviews of 9: %v\n%s", got, err, out)
		}
	})
}
