package egress

import (
	"context"
	"errors"
	"net"

	"irca/internal/metrics"
	"irca/internal/telemetry"
	"irca/internal/wire"
	"irca/sidecar/chain"
)

// isCall reports whether d is what metrics and traces cover.
func (d *delivery) isCall() bool { return d.Capability != "" && !d.Lookup }

// startSpan starts a child of the agent's span, in the given trace if there is one.
func (e *Egress) startSpan(agent chain.Context, traceID string) *telemetry.Span {
	if e.Tracer == nil {
		return nil
	}
	return e.Tracer.Client("call", telemetry.Origin{Traceparent: agent.Traceparent(), Tracestate: agent.State, TraceID: traceID, At: e.Now()})
}

// observe starts the span of a call, and has its DET name that trace.
func (e *Egress) observe(ctx context.Context, d *delivery) context.Context {
	if e.Tracer == nil || !d.isCall() {
		return ctx
	}
	d.span = e.startSpan(d.trace, d.TraceID)
	d.TraceID = d.span.Context().TraceID
	return d.span.In(ctx)
}

// granted follows each DET. Until the first, a call's name is only its agent's text.
func (e *Egress) granted(d *delivery, l *link, attempt int) {
	if attempt == 1 && d.isCall() {
		e.Metrics.Authorized(e.Now().Sub(d.started))
	}
	if l.span = d.span; d.span == nil {
		return
	}
	host, _, _ := net.SplitHostPort(l.Target.Address)
	d.span.Calls(d.Capability, l.Target.IsAgent())
	d.span.Set("server.address", host)
	d.span.Set(telemetry.Decision, l.DecisionID)
}

// report tells no more of a delivery's end than its agent is told.
func (e *Egress) report(ctx context.Context, d *delivery, err error) {
	defer d.span.End()
	outcome := metrics.Answered
	switch refusal, refused := errors.AsType[*wire.Refusal](err); {
	case !refused:
	case ctx.Err() != nil:
		outcome = metrics.Cancelled
		d.span.Fail(outcome)
	default:
		if outcome = metrics.Refused; refusal.Reason == wire.OutcomeUnknown {
			outcome = metrics.Unknown
		}
		e.Metrics.Refused(refusal.Reason)
		d.span.Refused(refusal)
	}
	if d.isCall() {
		e.Metrics.Called(outcome, e.Now().Sub(d.started))
	}
}
