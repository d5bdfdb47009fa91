package telemetry

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"irca/internal/wire"
)

func setEnvironment(t *testing.T, pairs ...string) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func TestWhatTheVariablesTurnOn(t *testing.T) {
	var exports atomic.Int32
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if exports.Add(1); r.URL.Path != "/v1/traces" {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer collector.Close()
	const endpoint, own = "EXPORTER_OTLP_ENDPOINT=", "EXPORTER_OTLP_TRACES_ENDPOINT="
	for _, c := range []struct {
		variables string // with the collector's address as @
		on        bool
		exports   int32
		warning   string
	}{
		{variables: ""},
		{variables: "SERVICE_NAME=a EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_METRICS_ENDPOINT=http://@"},
		{variables: endpoint + "http://@ SDK_DISABLED=True"},
		{variables: endpoint + "http://@ TRACES_EXPORTER=none"},
		{variables: "TRACES_EXPORTER=otlp", warning: "to a URL"},
		{variables: endpoint + "@", warning: "to a URL"},
		{variables: endpoint + "http://@ " + own + "http://", warning: "to a URL"},
		{variables: endpoint + "http://@ EXPORTER_OTLP_PROTOCOL=http/json", warning: "http/protobuf or grpc"},
		{variables: endpoint + "http://@ SDK_DISABLED=false", on: true, exports: 1},
		{variables: own + "http://@/v1/traces", on: true, exports: 1},
		{variables: own + "http://@/wrong", on: true, exports: 1, warning: "could not send traces"},
		{variables: endpoint + "http://@ TRACES_SAMPLER=always_off", on: true},
	} {
		t.Run(c.variables, func(t *testing.T) {
			setEnvironment(t, strings.Fields(strings.ReplaceAll(c.variables, "@", collector.Listener.Addr().String()))...)
			var log bytes.Buffer
			tracer := Open(t.Context(), "bank", slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})))
			if (tracer != nil) != c.on {
				t.Fatalf("the tracer is %v", tracer)
			}
			tracer.Server("call", Origin{}).End()
			tracer.Close()
			if n := exports.Swap(0); n != c.exports || !strings.Contains(log.String(), c.warning) || c.warning == "" && log.Len() > 0 {
				t.Errorf("%d exports, and the log is %q", n, &log)
			}
		})
	}
}

func TestOffAllocatesNothing(t *testing.T) {
	var off *Tracer
	ctx, refusal := t.Context(), wire.Refuse(wire.Revoked, "no")
	if n := testing.AllocsPerRun(100, func() {
		span := off.Client("call", Origin{})
		span.Calls("bank/pay", false)
		span.Refused(refusal)
		Traceparent(span.In(ctx))
		span.Hold(http.NoBody)
		span.End()
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestASpanIsInItsDETsTraceAndOutlastsItsBodies(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	tracer := &Tracer{tracer: trace.NewTracerProvider(trace.WithSpanProcessor(recorder), trace.WithSampler(trace.AlwaysSample())).Tracer("test")}
	callers, dets := wire.NewID(), wire.NewID()
	span := tracer.Server("call", Origin{Traceparent: "00-" + callers + "-00f067aa0ba902b7-01", TraceID: dets})
	first, second := span.Hold(http.NoBody), span.Hold(http.NoBody)
	span.End()
	first.Close()
	first.Close()
	if len(recorder.Ended()) > 0 {
		t.Fatal("it ended before its last body")
	}
	second.Close()
	got := recorder.Ended()[0]
	if got.SpanContext().TraceID().String() != dets || got.Parent().HasSpanID() || got.Links()[0].SpanContext.TraceID().String() != callers {
		t.Errorf("it is %v under %v", got.SpanContext(), got.Parent())
	}
}
