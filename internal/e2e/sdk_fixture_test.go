package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/meshtest"
	"irca/sidecar/mcp"
)

const openPolicy = `
trust_domain: open.example
nodes:
  "*": {channels: [all]}
`

const serveSDKArgument = "serve-sdk"

// init makes the test binary a stdio server of one revision, when sdkCommand starts it.
func init() {
	if len(os.Args) == 3 && os.Args[1] == serveSDKArgument {
		fmt.Fprintf(os.Stderr, "child %d\n", os.Getpid())
		_ = newSDKServer(os.Args[2]).Run(context.Background(), &sdk.StdioTransport{})
		os.Exit(0)
	}
}

// sdkCommand returns the flags of an ingress whose server is newSDKServer on stdio.
func sdkCommand(version string) []string {
	return []string{"--env", "GORACE", "--", os.Args[0], serveSDKArgument, version}
}

// newSDKServer returns a server of the Go SDK that speaks one revision, and lists two tools a page.
//
//	ask      asks the user a question, and returns what they did
//	echo     returns the bytes of its arguments
//	route    returns the header that mirrors its argument
//	hold     sends progress, and waits to be released or cancelled
//	release  releases the hold with the same arguments
//	fate     says how that hold ended
func newSDKServer(version string) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "fixture", Version: "1"}, &sdk.ServerOptions{PageSize: 2, SupportedProtocolVersions: []string{version}})
	add := func(name, schema string, run func(context.Context, *sdk.CallToolRequest) string) {
		server.AddTool(&sdk.Tool{Name: name, Description: name, InputSchema: json.RawMessage(schema)}, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: run(ctx, req)}}}, nil
		})
	}
	const anything = `{"type":"object"}`
	var releases, fates sync.Map
	add("echo", anything, func(_ context.Context, req *sdk.CallToolRequest) string { return string(req.Params.Arguments) })
	add("route", `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`, func(_ context.Context, req *sdk.CallToolRequest) string {
		return req.Extra.Header.Get("Mcp-Param-Region")
	})
	add("hold", anything, func(ctx context.Context, req *sdk.CallToolRequest) string {
		released, fate := make(chan struct{}), "released"
		releases.Store(string(req.Params.Arguments), released)
		_ = req.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1})
		select {
		case <-released:
		case <-ctx.Done():
			fate = "cancelled"
		}
		fates.Store(string(req.Params.Arguments), fate)
		return fate
	})
	add("release", anything, func(_ context.Context, req *sdk.CallToolRequest) string {
		if released, ok := releases.LoadAndDelete(string(req.Params.Arguments)); ok {
			close(released.(chan struct{}))
		}
		return "done"
	})
	add("fate", anything, func(_ context.Context, req *sdk.CallToolRequest) string {
		fate, _ := fates.Load(string(req.Params.Arguments))
		return fmt.Sprint(fate)
	})
	server.AddTool(&sdk.Tool{Name: "ask", InputSchema: json.RawMessage(anything)}, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		if answer, ok := req.Params.InputResponses["sure"].(*sdk.ElicitResult); ok {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: answer.Action}}}, nil
		}
		return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{"sure": &sdk.ElicitParams{Message: "Sure?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)}}}, nil
	})
	return server
}

// serveSDK serves a new newSDKServer over HTTP until the test ends or stop is called.
func serveSDK(t *testing.T, version, network, address string) (stop func()) {
	t.Helper()
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	tools := newSDKServer(version)
	options := &sdk.StreamableHTTPOptions{Stateless: version == mcp.Modern, PropagateRequestCancellation: true}
	server := &http.Server{Handler: sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, options)}
	go func() { _ = server.Serve(listener) }()
	stop = func() { server.Close() }
	t.Cleanup(stop)
	return stop
}

// shortSocketPath avoids t.TempDir, whose names can be too long for a socket.
func shortSocketPath(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "irca")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

// An egressDoor makes a transport to one of an egress's endpoints.
type egressDoor func(path string) sdk.Transport

func httpDoor(egress *meshtest.Sidecar) egressDoor {
	return func(path string) sdk.Transport { return &sdk.StreamableClientTransport{Endpoint: egress.URL(path)} }
}

func socketDoor(socket string) egressDoor {
	client := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}}
	return func(path string) sdk.Transport {
		return &sdk.StreamableClientTransport{Endpoint: "http://egress" + path, HTTPClient: client}
	}
}

func stdioEgressCommand(m *meshtest.Mesh, path string) []string {
	args, _ := m.SidecarArgs("agent")
	return slices.Concat([]string{meshtest.Binary()}, args, []string{"--stdio", "--endpoint", path, "--log-level", "warn"})
}

func stdioDoor(m *meshtest.Mesh) egressDoor {
	return func(path string) sdk.Transport {
		args := stdioEgressCommand(m, path)
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env, cmd.Stderr = meshtest.Environ(), os.Stderr
		return &sdk.CommandTransport{Command: cmd}
	}
}

// An sdkAgent is the Go SDK's client at one endpoint.
type sdkAgent struct {
	*sdk.ClientSession
	path     string
	progress chan any        // of tokens
	mute     func() sdkAgent // connects another, which declares no capabilities
}

func connectSDK(t *testing.T, door egressDoor, path, version string) sdkAgent {
	t.Helper()
	return connectWith(t, door, path, version, sdk.ClientOptions{
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			return &sdk.ElicitResult{Action: "decline"}, nil
		},
	})
}

//nolint:staticcheck // roots are deprecated, and still in use
func connectWith(t *testing.T, door egressDoor, path, version string, options sdk.ClientOptions, roots ...*sdk.Root) sdkAgent {
	t.Helper()
	a := sdkAgent{path: path, progress: make(chan any, 16)}
	a.mute = func() sdkAgent {
		return connectWith(t, door, path, version, sdk.ClientOptions{Capabilities: &sdk.ClientCapabilities{}})
	}
	options.ProgressNotificationHandler = func(_ context.Context, req *sdk.ProgressNotificationClientRequest) {
		a.progress <- req.Params.ProgressToken
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "agent", Version: "1"}, &options)
	client.AddRoots(roots...)
	var err error
	if a.ClientSession, err = client.Connect(t.Context(), door(path), &sdk.ClientSessionOptions{ProtocolVersion: version}); err != nil {
		t.Fatalf("connecting to %s: %v", path, err)
	}
	t.Cleanup(func() {
		if err := a.Close(); err != nil {
			t.Errorf("closing %s: %v", path, err)
		}
	})
	return a
}

// callAt returns the tools/call that reaches a capability through an endpoint.
func callAt(path, capability, arguments string) (name, outer string) {
	node, tool, _ := strings.Cut(capability, "/")
	switch path {
	case "/mcp":
		return "call_tool", fmt.Sprintf(`{"capability":%q,"arguments":%s}`, capability, arguments)
	case "/mcp/all":
		return node + "__" + tool, arguments
	}
	return tool, arguments
}

func (a sdkAgent) params(capability, arguments string) *sdk.CallToolParams {
	name, outer := callAt(a.path, capability, arguments)
	return &sdk.CallToolParams{Name: name, Arguments: json.RawMessage(outer)}
}

// text makes a call, and returns the text of its result.
func (a sdkAgent) text(ctx context.Context, params *sdk.CallToolParams) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, meshtest.Patience)
	defer cancel()
	result, err := a.CallTool(ctx, params)
	if err != nil {
		return "", err
	}
	text := result.Content[0].(*sdk.TextContent).Text
	if result.IsError {
		return "", fmt.Errorf("the tool failed: %s", text)
	}
	return text, nil
}

func (a sdkAgent) mustCall(t *testing.T, capability, arguments string) string {
	t.Helper()
	text, err := a.text(t.Context(), a.params(capability, arguments))
	if err != nil {
		t.Fatalf("%s at %s: %v", capability, a.path, err)
	}
	return text
}

func (a sdkAgent) toolNames(t *testing.T) (names []string) {
	t.Helper()
	for tool, err := range a.Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return names
}
