package upstream

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const slowStart = 400 * time.Millisecond

// TestMain runs the test binary as a server when it is given "serve KIND".
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	switch kind := os.Args[2]; kind {
	case "sdk":
		serveSDK()
	case "slow":
		time.Sleep(slowStart)
		serveSDK()
	case "sidecar":
		serveAsSidecar()
	default:
		servePuppet(kind)
	}
}

func serveSDK() {
	server := mcp.NewServer(&mcp.Implementation{Name: "fixture", Version: "1"}, nil)
	text := func(s string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
	}
	add := func(name string, handler mcp.ToolHandler) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, handler)
	}
	add("work", func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return text("done"), req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1})
	})
	add("ask", func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return text("asked"), req.Session.Ping(ctx, nil)
	})
	add("grow", func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		add("grown", nil)
		return text("grew"), nil
	})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

// servePuppet logs each line that it reads, and does what the line's params say.
// Its kind says how it meets server/discover, or that it will not stop.
func servePuppet(kind string) {
	fmt.Println("Puppet 1.0 is ready\n" + `{"method":"GET","id":1}`)
	result := fmt.Sprintf(`{"pid":%d}`, os.Getpid())
	if kind == "stubborn" {
		signal.Ignore(syscall.SIGTERM)
		grandchild := exec.Command("sleep", "60")
		_ = grandchild.Start()
		result = fmt.Sprintf(`{"pid":%d,"grandchild":%d}`, os.Getpid(), grandchild.Process.Pid)
	}
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		fmt.Fprintln(os.Stderr, "read", in.Text())
		var m struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Say       []string
				Times     int
				Pad, Exit int
				Meta      struct{ ProgressToken json.RawMessage } `json:"_meta"`
			}
		}
		_ = json.Unmarshal(in.Bytes(), &m)
		switch probe := m.Method == "server/discover"; {
		case probe && kind == "exits", m.Params.Exit != 0:
			os.Exit(m.Params.Exit)
		case probe && kind == "refuses":
			m.Params.Say = []string{`{"jsonrpc":"2.0","id":ID,"error":{"code":-32602,"message":"no"}}`}
		case probe && kind == "silent":
		case m.Params.Say == nil && m.Method != "" && m.ID != nil:
			m.Params.Say = []string{`{"jsonrpc":"2.0","id":ID,"result":` + result + `}`}
		}
		fill := strings.NewReplacer("ID", string(m.ID), "TOKEN", string(m.Params.Meta.ProgressToken), "PAD", strings.Repeat("x", m.Params.Pad), "BAD", "\xff")
		for range max(m.Params.Times, 1) {
			for _, line := range m.Params.Say {
				fmt.Print(fill.Replace(line), "\r\n")
			}
		}
	}
	if kind == "stubborn" {
		time.Sleep(time.Minute)
	}
}

// serveAsSidecar starts a stubborn child, prints its answer and waits to be killed.
func serveAsSidecar() {
	s := must(NewStdio(StdioConfig{Command: []string{os.Args[0], "serve", "stubborn"}, Env: os.Environ()}))
	fmt.Println(text(must(s.Do(context.Background(), postAs("a", "", modern("1", ""))))))
	time.Sleep(time.Minute)
}
