// Package telemetry sends traces over OTLP, as the standard OTEL_* variables say.
//
// Where they name no endpoint there is no Tracer: a nil Tracer starts nil Spans,
// whose methods do nothing. No span has a call's arguments or result, an intent,
// an actor, a purpose, or the message or cause of a refusal.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"irca/internal/version"
)

// lastExport is how long a process that stops waits for the collector.
const lastExport = 2 * time.Second

// A Tracer starts the spans of one gateway or one sidecar.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// Open returns the tracer of a node's sidecar, or of the gateway if node is "". It is nil if tracing is off.
// It reads the process's environment, since the exporters do. A bad setting leaves tracing off, and the mesh on.
func Open(ctx context.Context, node string, logger *slog.Logger) *Tracer {
	exporter, err := newExporter(ctx)
	if err != nil {
		logger.Warn("tracing is off", "error", err)
	}
	if exporter == nil || err != nil {
		return nil
	}
	own := []attribute.KeyValue{attribute.String("service.name", "irca-gateway"), attribute.String("service.version", version.String())}
	if node != "" {
		own = append(own, attribute.String("service.name", "irca-sidecar-"+node), attribute.String("irca.node", node))
	}
	described, err := resource.New(ctx, resource.WithAttributes(own...), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		logger.Warn("a part of OTEL_RESOURCE_ATTRIBUTES is left out", "error", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithResource(described), sdk.WithBatcher(&loggedExporter{SpanExporter: exporter, logger: logger}))
	logger.Info("sending traces over OTLP")
	return &Tracer{provider, provider.Tracer("irca", trace.WithInstrumentationVersion(version.String()))}
}

func newExporter(ctx context.Context) (sdk.SpanExporter, error) {
	endpoint, exporters := setting("ENDPOINT"), strings.ToLower(variable("OTEL_TRACES_EXPORTER"))
	switch {
	case strings.EqualFold(variable("OTEL_SDK_DISABLED"), "true"), exporters != "" && !strings.Contains(exporters, "otlp"), endpoint == "" && exporters == "":
		return nil, nil
	case !isHTTP(endpoint): // for which an exporter would go to a default address. It may hold a password, so it is not quoted.
		return nil, errors.New("set OTEL_EXPORTER_OTLP_ENDPOINT or OTEL_EXPORTER_OTLP_TRACES_ENDPOINT to a URL, as in http://HOST:4318")
	}
	switch protocol := strings.ToLower(setting("PROTOCOL")); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc, not %q", protocol)
	}
}

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func setting(name string) string {
	return cmp.Or(variable("OTEL_EXPORTER_OTLP_TRACES_"+name), variable("OTEL_EXPORTER_OTLP_"+name))
}

func isHTTP(endpoint string) bool {
	u, err := url.Parse(endpoint)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

// Close sends the spans that have ended.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastExport)
	defer cancel()
	_ = t.provider.Shutdown(ctx) // only spans are lost
}

// A loggedExporter logs the start of each outage, which the SDK would print for each batch through a global handler.
type loggedExporter struct {
	sdk.SpanExporter
	logger  *slog.Logger
	failing atomic.Bool
}

func (e *loggedExporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	err := e.SpanExporter.ExportSpans(ctx, spans)
	if wasFailing := e.failing.Swap(err != nil); err != nil && !wasFailing {
		e.logger.Warn("could not send traces; they are dropped until the collector takes them", "error", err)
	}
	return nil
}
