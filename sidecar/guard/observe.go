package guard

import (
	"cmp"
	"strings"

	"irca/internal/metrics"
	"irca/internal/telemetry"
	"irca/sidecar/ledger"
	"irca/sidecar/mcp"
)

// An observation is what a pass keeps for metrics and traces, which cover calls alone.
type observation struct {
	Span *telemetry.Span // nil unless the request is a call, and tracing is on

	series  *metrics.Capability // nil unless it is a call of one that exists
	times   metrics.Times
	refused bool
}

// observe follows the checks, which tell whether the call's name is more than its caller's text, and which trace it is in.
func (p *Pass) observe(from telemetry.Origin) {
	g := p.guard
	if p.message.method() == mcp.MethodOutcome {
		return
	}
	if p.Tool != nil {
		if p.series = p.Tool.series.Load(); p.series == nil {
			p.series = g.Metrics.Capability(g.capability(p.Tool.Name))
			p.Tool.series.Store(p.series)
		}
	}
	if g.Tracer != nil && p.message.capability() != "" {
		p.startSpan(from)
	}
}

func (p *Pass) startSpan(from telemetry.Origin) {
	if from.At = p.times.Arrived; p.Claims != nil && !p.Claims.SpansTraces() {
		from.TraceID = p.Claims.TraceID
	}
	p.Span = p.guard.Tracer.Server("call", from)
	p.Span.Set(telemetry.Caller, p.peer.Name)
	p.Span.Set(telemetry.Instance, p.guard.Instance)
	if p.Tool == nil {
		return
	}
	p.Span.Calls(p.Claims.Action, p.mcp == nil)
	p.Span.Set(telemetry.Decision, p.Claims.DecisionID)
	if p.mcp != nil {
		p.Span.Set("jsonrpc.request.id", strings.Trim(string(p.mcp.ID), `"`))
	}
	if p.Claims.SpansTraces() {
		p.SetTrace(p.Span.Context().TraceID)
	}
}

// Sending says that the request is about to go upstream.
func (p *Pass) Sending() {
	if p.series != nil {
		p.times.Sent = p.guard.Now()
	}
}

// Hearing says that the upstream's answer has begun.
func (p *Pass) Hearing() {
	if p.series != nil {
		p.times.FirstByte = p.guard.Now()
	}
}

func (p *Pass) report() {
	if p.series == nil && p.Span == nil {
		return
	}
	outcome := p.reportedOutcome()
	p.times.Ended = p.guard.Now()
	if p.series.Called(outcome, p.times); p.Span == nil {
		return
	}
	if outcome != metrics.Refused {
		p.Span.Execution(outcome)
	}
	switch {
	case p.refused: // whose reason says more
	case outcome == ledger.Failed:
		p.Span.Fail("tool_error")
	case outcome == metrics.Unanswered, outcome == metrics.Unknown, outcome == outcomeNotSent:
		p.Span.Fail(outcome)
	}
	p.Span.End()
}

func (p *Pass) reportedOutcome() string {
	switch dispatched := p.dispatched.Load(); {
	case dispatched && p.ticket != nil:
		return cmp.Or(p.outcome, metrics.Unknown)
	case dispatched:
		return cmp.Or(p.outcome, metrics.Unanswered)
	case p.refused:
		return metrics.Refused
	}
	return metrics.Repeated
}
