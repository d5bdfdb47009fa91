package telemetry

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"irca/internal/wire"
)

// A Context is W3C trace context, in its parts.
type Context struct{ TraceID, SpanID, Flags, State string }

// An Origin is where a span begins.
type Origin struct {
	Traceparent, Tracestate string // of its caller, if any

	// TraceID, if set, is the trace that the DET is in. The span is too, and links to a caller in another.
	TraceID string
	At      time.Time
}

// A Span is one part's share of a request.
type Span struct {
	span    trace.Span
	holders atomic.Int32
}

// Client starts the span of a request that this part makes.
func (t *Tracer) Client(name string, from Origin) *Span {
	return t.start(name, trace.SpanKindClient, from)
}

// Server starts the span of a request that this part serves.
func (t *Tracer) Server(name string, from Origin) *Span {
	return t.start(name, trace.SpanKindServer, from)
}

func (t *Tracer) start(name string, kind trace.SpanKind, from Origin) *Span {
	if t == nil {
		return nil
	}
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": from.Traceparent, "tracestate": from.Tracestate})
	options := []trace.SpanStartOption{trace.WithSpanKind(kind), trace.WithTimestamp(from.At)}
	caller := trace.SpanContextFromContext(ctx)
	if id, err := trace.TraceIDFromHex(from.TraceID); err == nil && id != caller.TraceID() {
		ctx = trace.ContextWithRemoteSpanContext(ctx, trace.SpanContext{}.WithTraceID(id)) // with no span id, it makes a root
		if caller.IsValid() {
			options = append(options, trace.WithLinks(trace.Link{SpanContext: caller}))
		}
	}
	s := new(Span)
	s.holders.Store(1)
	_, s.span = t.tracer.Start(ctx, name, options...)
	return s
}

// Context returns the context in which other spans are children of s, which must not be nil.
func (s *Span) Context() Context {
	c := s.span.SpanContext()
	return Context{c.TraceID().String(), c.SpanID().String(), c.TraceFlags().String(), c.TraceState().String()}
}

type spanKey struct{}

// In returns a context from which Traceparent gets s.
func (s *Span) In(ctx context.Context) context.Context {
	if s == nil {
		return ctx
	}
	return context.WithValue(ctx, spanKey{}, s)
}

// Traceparent returns the header for a request made under ctx, or "".
func Traceparent(ctx context.Context) string {
	s, ok := ctx.Value(spanKey{}).(*Span)
	if !ok {
		return ""
	}
	header := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(ctx, s.span), header)
	return header["traceparent"]
}

// Set sets an attribute, unless value is empty.
func (s *Span) Set(key, value string) {
	if s != nil && value != "" {
		s.span.SetAttributes(attribute.String(key, value))
	}
}

// Fail marks s as failed, with a kind of error from a fixed list.
func (s *Span) Fail(kind string) {
	if s != nil {
		s.Set("error.type", kind)
		s.span.SetStatus(codes.Error, "")
	}
}

// Refused marks s with the reason and the id of the refusal in err, if err is not nil.
func (s *Span) Refused(err error) {
	if s == nil || err == nil {
		return
	}
	refusal, ok := errors.AsType[*wire.Refusal](err)
	if !ok {
		s.Fail("_OTHER")
		return
	}
	s.Fail(string(refusal.Reason))
	s.Set("irca.refusal.id", refusal.ID)
}

// End ends s, or leaves that to the last body that holds it.
func (s *Span) End() {
	if s != nil && s.holders.Add(-1) == 0 {
		s.span.End()
	}
}

// Hold returns body, which now keeps s from ending until it is closed.
func (s *Span) Hold(body io.ReadCloser) io.ReadCloser {
	if s == nil {
		return body
	}
	s.holders.Add(1)
	return heldBody{body, sync.OnceFunc(s.End)}
}

type heldBody struct {
	io.ReadCloser
	release func()
}

func (b heldBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
