package mesh_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/gateway"
	"irca/internal/localmesh"
	"irca/internal/wire"
	"irca/mesh"
)

// One node guards an MCP server, and another finds its tool and calls it.
func Example() {
	ctx := context.Background()
	configOf, stop := startGateway()
	defer stop()

	config := configOf("bank")
	config.Listen = "127.0.0.1:0"
	bank := mesh.New(config)
	defer bank.Close()
	check(bank.Start(ctx, scoreServer()))

	agent := mesh.New(configOf("agent"))
	defer agent.Close()
	check(agent.Start(ctx, nil))

	found, err := agent.Find(ctx, "the credit score of a customer")
	check(err)
	result, err := agent.Call(ctx, mesh.Call{Capability: found.Matches[0].Capability, Arguments: customer{ID: "882"}})
	check(err)
	fmt.Println(result.Text)

	_, err = agent.Call(ctx, mesh.Call{Capability: "bank/export"})
	if refusal, ok := errors.AsType[*mesh.Refusal](err); ok {
		fmt.Println(refusal.Reason)
	}
	// Output:
	// 882 scores 720, as agent asked
	// not_found
}

// The MCP SDK's own client reaches a server through the mesh.
func ExampleNode_Client() {
	ctx := context.Background()
	configOf, stop := startGateway()
	defer stop()

	config := configOf("bank")
	config.Listen = "127.0.0.1:0"
	bank, agent := mesh.New(config), mesh.New(configOf("agent"))
	defer bank.Close()
	defer agent.Close()
	check(errors.Join(bank.Start(ctx, scoreServer()), agent.Start(ctx, nil)))

	transport := &mcp.StreamableClientTransport{Endpoint: mesh.ServerURL("bank"), HTTPClient: agent.Client()}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, transport, nil)
	check(err)
	defer session.Close()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "score", Arguments: customer{ID: "882"}})
	check(err)
	fmt.Println(result.Content[0].(*mcp.TextContent).Text)
	// Output: 882 scores 720, as agent asked
}

type customer struct {
	ID string `json:"id"`
}

func scoreServer() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "bank"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "score", Description: "Fetch the credit score of a customer"},
		func(ctx context.Context, _ *mcp.CallToolRequest, c customer) (*mcp.CallToolResult, any, error) {
			caller, _ := mesh.CallerFrom(ctx)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: c.ID + " scores 720, as " + caller.Node + " asked"}}}, nil, nil
		})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
}

const policy = `
trust_domain: bank.example
nodes:
  agent: {channels: [finance]}
  bank: {channels: [finance]}
`

// startGateway stands in for an operator, who runs irca gateway and irca join-token.
func startGateway() (configOf func(node string) mesh.Config, stop func()) {
	ctx, quiet := context.Background(), slog.New(slog.DiscardHandler)
	dir, err := os.MkdirTemp("", "mesh-")
	check(err)
	policyFile, local := filepath.Join(dir, "policy.yaml"), localmesh.Mesh{Dir: filepath.Join(dir, "gateway"), Now: time.Now}
	check(os.WriteFile(policyFile, []byte(policy), 0o600))
	stopGateway, err := local.StartGateway(ctx, policyFile, quiet)
	check(err)
	return func(node string) mesh.Config {
		var token wire.JoinToken
		check(gateway.Operate(ctx, local.Dir, time.Now, wire.PathJoinToken, wire.JoinTokenRequest{Node: node, TTLSeconds: 60}, &token))
		return mesh.Config{Node: node, Gateway: local.URL, DataDir: filepath.Join(dir, node), JoinToken: token.Token, Logger: quiet}
	}, func() { check(errors.Join(stopGateway(), os.RemoveAll(dir))) }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
