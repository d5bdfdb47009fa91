package demo

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/identity/det"
	"irca/internal/audit"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/egress"
)

const (
	intent     = "how creditworthy is customer 882"
	customerID = 882
)

// A story prints what the mesh answers, and fails if that is not what it claims.
type story struct {
	*mesh
	agent *mcp.ClientSession
	step  int

	match  string
	permit *permit
}

func (m *mesh) tell(ctx context.Context) error {
	client := mcp.NewClient(&mcp.Implementation{Name: agentNode, Version: "1"}, nil)
	agent, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: "http://" + m.egress + egress.PathTools}, nil)
	if err != nil {
		return err
	}
	defer agent.Close()
	fmt.Fprintf(m.Out, `A bank runs an MCP server, and a credit agent needs one customer's score.
Neither has any irca code. Each has a sidecar, and a gateway decides who may call what.

  gateway       %s
  bank          %s, behind its sidecar at %s
  credit-agent  an MCP client, whose sidecar is at %s
`, m.local.URL, m.bankURL, m.ingress, m.egress)
	s := &story{mesh: m, agent: agent}
	for _, scene := range []func(context.Context) error{s.find, s.mint, s.call, s.tamper, s.replay, s.pry, s.review} {
		if err := scene(ctx); err != nil {
			return fmt.Errorf("step %d of the demo: %w", s.step, err)
		}
	}
	return nil
}

func (s *story) heading(text string) {
	s.step++
	fmt.Fprintf(s.Out, "\n%d. %s\n", s.step, text)
}

func (s *story) line(label, format string, args ...any) {
	fmt.Fprintf(s.Out, "   %-17s %s\n", label, fmt.Sprintf(format, args...))
}

// use calls one of the sidecar's two tools, and decodes the structured result.
func (s *story) use(ctx context.Context, tool string, arguments map[string]any, out any) error {
	result, err := s.agent.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return err
	}
	structured, err := json.Marshal(result.StructuredContent)
	if err != nil {
		return err
	}
	return json.Unmarshal(structured, out)
}

func (s *story) refused(err error, want wire.Reason) error {
	refusal, ok := errors.AsType[*wire.Refusal](err)
	if !ok || refusal.Reason != want {
		return errors.Join(fmt.Errorf("expected the refusal %s", want), err)
	}
	s.line("refused", "%s", refusal)
	return nil
}

func (s *story) find(ctx context.Context) error {
	s.heading("The agent says what it needs. The gateway searches only the tools that it may see.")
	var found wire.Discovery
	if err := s.use(ctx, egress.FindTools, map[string]any{"intent": intent}, &found); err != nil {
		return err
	}
	if len(found.Matches) == 0 {
		return errors.New("nothing was found")
	}
	best := found.Matches[0]
	s.match = best.Capability
	s.line("intent", "%q", intent)
	s.line(found.Verdict, "%s (confidence %.2f): %s", best.Capability, best.Confidence, best.Description)
	return nil
}

func (s *story) mint(ctx context.Context) (err error) {
	s.heading("The gateway signs a token (DET) for that one call. It sees only a digest of the arguments.")
	if s.permit, err = s.authorize(ctx, s.match, customerID); err != nil {
		return err
	}
	encoded, _, err := det.Inspect(s.permit.DET)
	if err != nil {
		return err
	}
	claims, err := strictjson.Parse(encoded)
	for _, name := range []string{"sub", "aud", "permitted_action", "params_digest", "channel", "iat", "exp"} {
		s.line(name, "%s", claims.Get(name).Text())
	}
	return err
}

func (s *story) call(ctx context.Context) error {
	s.heading("The bank's sidecar checks the caller's certificate, the token and the digest, then passes the call on.")
	s.line("arguments", `{"customer_id":%d}`, customerID)
	result, err := s.permit.present(ctx, customerID)
	if err == nil {
		s.line("result", "%s", result.Get("structuredContent").Raw())
	}
	return err
}

func (s *story) tamper(ctx context.Context) error {
	s.heading(fmt.Sprintf("A new token for customer %d, but the argument is changed on the way.", customerID))
	fresh, err := s.authorize(ctx, s.match, customerID)
	if err != nil {
		return err
	}
	s.line("arguments", `{"customer_id":%d}`, customerID+1)
	_, err = fresh.present(ctx, customerID+1)
	return s.refused(err, wire.ParamsMismatch)
}

func (s *story) replay(ctx context.Context) error {
	s.heading("The first call is sent again, with the same token.")
	_, err := s.permit.present(ctx, customerID)
	return s.refused(err, wire.Replayed)
}

func (s *story) pry(ctx context.Context) error {
	s.heading("The agent tries the auditors' export_all. To it, that is like a tool that does not exist.")
	for _, capability := range []string{"bank/export_all", "bank/no_such_tool"} {
		var failure wire.Failure
		if err := s.use(ctx, egress.CallTool, map[string]any{"capability": capability}, &failure); err != nil {
			return err
		}
		if failure.Error == nil {
			return errors.New(capability + " was not refused")
		}
		if err := s.refused(failure.Error, wire.NotFound); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) review(context.Context) error {
	s.heading("What reached the bank, and what its sidecar's hash-chained log says.")
	s.line("tool calls run", "%d", s.bank.calls.Load())
	dir := filepath.Join(s.path(bankNode), "audit")
	if _, err := audit.Verify(dir, nil); err != nil {
		return err
	}
	for record, err := range audit.Records(dir, audit.Filter{Caller: agentNode}) {
		if err != nil {
			return err
		}
		switch record.Event {
		case audit.Dispatched:
			s.line(string(record.Event), "%s called %s", record.Caller, record.Capability)
		case audit.Refused:
			s.line(string(record.Event), "%s called %s: %s", record.Caller, record.Capability, record.Reason)
		}
	}
	return nil
}
