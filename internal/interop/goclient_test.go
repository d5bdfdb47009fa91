//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// goClient makes visits with the Go SDK's client.
func goClient(t *testing.T, visits []visit) []report {
	var reports []report
	for _, v := range visits {
		reports = append(reports, goVisit(t, v))
	}
	return reports
}

//nolint:staticcheck // roots and sampling are deprecated, and servers still use them
func goVisit(t *testing.T, v visit) report {
	ctx, cancel := context.WithTimeout(t.Context(), visitTimeout)
	defer cancel()
	events := make(chan string, 64)
	client := sdk.NewClient(&sdk.Implementation{Name: "interop", Version: "1"}, &sdk.ClientOptions{
		ElicitationHandler: func(_ context.Context, r *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			events <- "elicitation: " + r.Params.Message
			return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
		},
		CreateMessageHandler: func(_ context.Context, r *sdk.CreateMessageRequest) (*sdk.CreateMessageResult, error) {
			events <- "sampling: " + r.Params.SystemPrompt
			return &sdk.CreateMessageResult{Role: "assistant", Model: "none", Content: &sdk.TextContent{Text: "a sample"}}, nil
		},
		ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) {
			events <- fmt.Sprintf("progress: %g/%g", r.Params.Progress, r.Params.Total)
		},
		ResourceUpdatedHandler: func(_ context.Context, r *sdk.ResourceUpdatedNotificationRequest) {
			events <- "updated: " + r.Params.URI
		},
	})
	client.AddRoots(&sdk.Root{URI: v.Root})

	var transport sdk.Transport = &sdk.StreamableClientTransport{Endpoint: v.URL}
	if v.URL == "" {
		server := exec.Command(v.Command[0], v.Command[1:]...)
		server.Env = []string{}
		transport = &sdk.CommandTransport{Command: server}
	}
	session, err := client.Connect(ctx, transport, nil)
	if err != nil {
		t.Fatalf("connecting to %s%s: %v", v.URL, v.Command, err)
	}
	defer session.Close()

	methods := map[string]goMethod{
		"tools/list":               typed(session.ListTools),
		"tools/call":               typed(session.CallTool),
		"prompts/list":             typed(session.ListPrompts),
		"prompts/get":              typed(session.GetPrompt),
		"resources/list":           typed(session.ListResources),
		"resources/templates/list": typed(session.ListResourceTemplates),
		"resources/read":           typed(session.ReadResource),
		"completion/complete":      typed(session.Complete),
		"resources/subscribe": typed(func(ctx context.Context, p *sdk.SubscribeParams) (struct{}, error) {
			return struct{}{}, session.Subscribe(ctx, p)
		}),
	}
	hello := session.InitializeResult()
	r := report{Version: hello.ProtocolVersion, Server: []any{hello.ServerInfo, hello.Capabilities, hello.Instructions}}
	for _, s := range v.Steps {
		var a answer
		if a.Result, err = methods[s.Method](ctx, s.Params); err != nil {
			a.Error = err.Error()
		}
		for range s.Events {
			select {
			case event := <-events:
				a.Events = append(a.Events, event)
			case <-time.After(5 * time.Second):
			}
		}
		r.Answers = append(r.Answers, a)
	}
	return r
}

type goMethod func(ctx context.Context, params object) (result object, err error)

// typed adapts a method of the SDK to plain JSON.
func typed[P, R any](method func(context.Context, *P) (R, error)) goMethod {
	return func(ctx context.Context, params object) (result object, err error) {
		var p P
		if err := json.Unmarshal([]byte(encode(params)), &p); err != nil {
			return nil, err
		}
		r, err := method(ctx, &p)
		if err != nil {
			return nil, err
		}
		err = json.Unmarshal([]byte(encode(r)), &result)
		return result, err
	}
}
