package mesh

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/egress"
	"irca/sidecar/mcp"
)

// host is in no DNS, so a client that was not given the node's transport reaches nothing.
const host = "mesh.invalid"

// The MCP endpoints that span the mesh, for a client that uses [Node.Client].
const (
	ToolsURL    = "http://" + host + egress.PathTools // find_tools and call_tool
	AllToolsURL = "http://" + host + egress.PathAll   // every visible tool
)

// ServerURL returns the endpoint of one MCP server, for a client that uses [Node.Client].
func ServerURL(node string) string { return ToolsURL + "/" + node }

// AgentCardURL returns the address of one A2A agent's card, for a client that uses [Node.Client].
func AgentCardURL(node string) string {
	return "http://" + host + egress.PathAgents + node + a2a.CardPath
}

// A Refusal is the mesh's "no": an ID for irca why, a Reason such as "loop_detected", and
// a Message. Unless the reason is "outcome_unknown", the call had no effect.
type Refusal = wire.Refusal

// A Discovery is a Verdict, which is "match", "ambiguous" or "none", and the Matches, best first.
type Discovery = wire.Discovery

// A Match is a Capability that may fit an intent, with its Description and InputSchema.
type Match = wire.Match

// Client returns an HTTP client for this package's URLs, to give to an MCP or A2A SDK.
func (n *Node) Client() *http.Client { return &http.Client{Transport: n} }

// RoundTrip sends a request through the mesh, in the chain of its context.
func (n *Node) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "http" || req.URL.Host != host {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, fmt.Errorf("mesh: %s is not in the mesh; use ToolsURL, ServerURL or AgentCardURL", req.URL.Host)
	}
	req = req.Clone(req.Context())
	carry(req.Context(), req.Header)
	return n.transport.RoundTrip(req)
}

// Find returns the tools and agents that fit an intent. In a chain, it leaves out the nodes that the chain has passed.
func (n *Node) Find(ctx context.Context, intent string) (*Discovery, error) {
	result, err := n.useTool(ctx, egress.FindTools, jsonrpc.Object{}.WithText("intent", intent))
	if err != nil {
		return nil, err
	}
	found := new(Discovery)
	return found, json.Unmarshal(result.Structured, found)
}

// A Call is one use of a tool or an agent.
type Call struct {
	Capability string // as node/name
	Arguments  any    // encoded as a JSON object

	IdempotencyKey string // optional: calls with the same key run once
	Purpose        string // optional: for the audit log
}

// A Result is what a tool answered.
type Result struct {
	Text       string          // its text blocks, one to a line
	Structured json.RawMessage // its structuredContent, if any
	IsError    bool            // the tool says that it failed
	Raw        json.RawMessage // the whole MCP result
}

// Call makes a call, in the chain of ctx. If the mesh refuses it, the error is a [*Refusal].
func (n *Node) Call(ctx context.Context, call Call) (*Result, error) {
	arguments, err := json.Marshal(call.Arguments)
	if err != nil {
		return nil, fmt.Errorf("mesh: the arguments: %w", err)
	}
	return n.useTool(ctx, egress.CallTool, jsonrpc.Object{}.WithText("capability", call.Capability).With("arguments", arguments).
		WithText("idempotency_key", call.IdempotencyKey).WithText("purpose", call.Purpose))
}

func (n *Node) useTool(ctx context.Context, name string, arguments jsonrpc.Object) (*Result, error) {
	session := &mcp.Session{Version: mcp.Modern}
	answer, err := session.Call(ctx, hop.HandlerFunc(n.post), mcp.MethodCallTool, jsonrpc.Object{}.WithText("name", name).With("arguments", arguments.JSON()))
	if err != nil {
		return nil, err
	}
	if refusal := mcp.RefusalOf(answer); refusal != nil {
		return nil, refusal
	}
	var texts []string
	for block := range answer.Get("content").Elements() {
		if block.Get("type").Text() == "text" {
			texts = append(texts, block.Get("text").Text())
		}
	}
	return &Result{
		Text: strings.Join(texts, "\n"), Structured: answer.Get("structuredContent").Raw(),
		IsError: string(answer.Get("isError").Raw()) == "true", Raw: answer.Raw(),
	}, nil
}

func (n *Node) post(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	out, err := http.NewRequestWithContext(ctx, req.Method, ToolsURL, bytes.NewReader(req.Body))
	if err != nil {
		return nil, err
	}
	for _, f := range req.Header {
		out.Header.Add(f.Name, f.Value)
	}
	resp, err := n.RoundTrip(out) //nolint:bodyclose // the session does
	if err != nil {
		return nil, err
	}
	header := hop.Header{{Name: "Content-Type", Value: resp.Header.Get("Content-Type")}, {Name: mcp.RefusalHeader, Value: resp.Header.Get(mcp.RefusalHeader)}}
	return &hop.Response{Status: resp.StatusCode, Header: header, Length: resp.ContentLength, Body: resp.Body}, nil
}
