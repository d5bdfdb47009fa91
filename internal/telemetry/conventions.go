package telemetry

import (
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"irca/internal/wire"
)

// The attributes that are irca's own, and that several parts set.
const (
	Caller     = "irca.caller"
	Capability = "irca.capability"
	Decision   = "irca.decision.id"
	Instance   = "irca.instance"
)

// Calls names s for a call of a capability that is known to exist, as the conventions for MCP and for agents do.
func (s *Span) Calls(capability string, isAgent bool) {
	if s == nil {
		return
	}
	node, name, _ := strings.Cut(capability, "/")
	namespace := wire.Namespace(name)
	name = strings.TrimPrefix(name, namespace)
	s.Set(Capability, capability)
	s.Set("network.transport", "tcp")
	switch {
	case isAgent:
		s.span.SetName("invoke_agent " + node)
		s.Set("gen_ai.operation.name", "invoke_agent")
		s.Set("gen_ai.agent.name", node)
	case namespace == wire.MethodPrefix:
		s.span.SetName(name)
		s.Set("mcp.method.name", name)
	case namespace == wire.PromptPrefix:
		s.span.SetName("prompts/get " + name)
		s.Set("mcp.method.name", "prompts/get")
		s.Set("gen_ai.prompt.name", name)
	default:
		s.CallsTool(name)
	}
}

// CallsTool names s for a tools/call.
func (s *Span) CallsTool(name string) {
	if s != nil {
		s.span.SetName("tools/call " + name)
		s.Set("mcp.method.name", "tools/call")
		s.Set("gen_ai.operation.name", "execute_tool")
		s.Set("gen_ai.tool.name", name)
	}
}

func (s *Span) event(name string, attributes ...attribute.KeyValue) {
	s.span.AddEvent(name, trace.WithAttributes(attributes...))
}

// The events, each of which needs a span that is not nil.

// Registration says that an instance has registered its catalogue, of which some definitions may be held.
func (s *Span) Registration(held int) {
	s.event("REGISTRATION", attribute.Int("irca.held", held))
}

// Discovery says how a search ended, and what it found first.
func (s *Span) Discovery(verdict string, best wire.Match) {
	s.event("DISCOVERY", attribute.String("irca.verdict", verdict), attribute.Float64("irca.confidence", best.Confidence), attribute.String(Capability, best.Capability))
}

// Authorization says that a DET was granted for a capability or a node's session.
func (s *Span) Authorization(subject string, a *wire.Authorization) {
	s.event("AUTHORIZATION", attribute.Bool("irca.granted", true), attribute.String(Capability, subject), attribute.String(Decision, a.DecisionID),
		attribute.String("irca.effect", string(a.Effect)), attribute.String("irca.binding", string(a.Binding)))
}

// Denial says that a DET was not granted. What was asked for is the caller's text, and so is left out.
func (s *Span) Denial(reason wire.Reason) {
	s.event("AUTHORIZATION", attribute.Bool("irca.granted", false), attribute.String("irca.reason", string(reason)))
}

// Execution says how a call ended that an ingress sent to its server, or answered from its ledger.
func (s *Span) Execution(outcome string) {
	s.event("EXECUTION", attribute.String("irca.outcome", outcome))
}

// Revocation says that an operator has revoked something.
func (s *Span) Revocation(d wire.Denial, revision uint64) {
	s.event("REVOCATION", attribute.String("irca.kind", string(d.Kind)), attribute.String("irca.name", d.Name), attribute.Int64("irca.revision", int64(revision)))
}
