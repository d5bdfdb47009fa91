package e2e

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"irca/internal/meshtest"
)

const collectorKey = "collector-secret"

// A collector receives OTLP over HTTP and gRPC, from those that send its key.
type collector struct {
	collect.UnimplementedTraceServiceServer
	httpURL, grpcURL string

	mu    sync.Mutex
	spans []receivedSpan
	text  strings.Builder // all that it was sent
}

type receivedSpan struct {
	*otlp.Span
	resource []*common.KeyValue
}

func newCollector(t *testing.T) *collector {
	c := new(collector)
	overHTTP := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var req collect.ExportTraceServiceRequest
		if body, _ := io.ReadAll(r.Body); proto.Unmarshal(body, &req) == nil && r.Header.Get("X-Key") == collectorKey {
			c.keep(&req)
		}
	}))
	t.Cleanup(overHTTP.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	overGRPC := grpc.NewServer()
	collect.RegisterTraceServiceServer(overGRPC, c)
	go func() { _ = overGRPC.Serve(listener) }() // until it is stopped
	t.Cleanup(overGRPC.Stop)
	c.httpURL, c.grpcURL = overHTTP.URL, "http://"+listener.Addr().String()
	return c
}

func (c *collector) Export(ctx context.Context, req *collect.ExportTraceServiceRequest) (*collect.ExportTraceServiceResponse, error) {
	if slices.Contains(metadata.ValueFromIncomingContext(ctx, "x-key"), collectorKey) {
		c.keep(req)
	}
	return new(collect.ExportTraceServiceResponse), nil
}

func (c *collector) keep(req *collect.ExportTraceServiceRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text.WriteString(req.String())
	for _, resource := range req.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				c.spans = append(c.spans, receivedSpan{span, resource.GetResource().GetAttributes()})
			}
		}
	}
}

func (c *collector) received() ([]receivedSpan, string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans), c.text.String()
}

func attributeIn(attributes []*common.KeyValue, key string) *common.AnyValue {
	for _, a := range attributes {
		if a.GetKey() == key {
			return a.GetValue()
		}
	}
	return nil
}

func (s receivedSpan) get(key string) string { return attributeIn(s.Attributes, key).GetStringValue() }
func (s receivedSpan) trace() string         { return hex.EncodeToString(s.TraceId) }

// line gives a span's service, kind, name, events and error.
func (s receivedSpan) line() string {
	words := []string{attributeIn(s.resource, "service.name").GetStringValue(), strings.ToLower(strings.TrimPrefix(s.Kind.String(), "SPAN_KIND_")), s.Name}
	for _, event := range s.Events {
		words = append(words, event.Name)
	}
	return strings.TrimSpace(strings.Join(append(words, s.get("error.type")), " "))
}

// await returns the first span that has the given line.
func (c *collector) await(t *testing.T, line string) (found receivedSpan) {
	t.Helper()
	meshtest.Eventually(t, "the collector has "+line, func() bool {
		spans, _ := c.received()
		i := slices.IndexFunc(spans, func(s receivedSpan) bool { return s.line() == line })
		if i >= 0 {
			found = spans[i]
		}
		return i >= 0
	})
	return found
}

// wantTree waits until a trace is exactly the tree in want, which has a line for each span, indented under its parent.
func (c *collector) wantTree(t *testing.T, trace, want string) {
	t.Helper()
	var got string
	defer func() {
		if got != want {
			t.Logf("the trace is%s", got)
		}
	}()
	meshtest.Eventually(t, "the trace is"+want, func() bool {
		spans, _ := c.received()
		spans = slices.DeleteFunc(spans, func(s receivedSpan) bool { return s.trace() != trace })
		slices.SortFunc(spans, func(a, b receivedSpan) int { return int(int64(a.StartTimeUnixNano) - int64(b.StartTimeUnixNano)) })
		got = drawTree(spans, nil, "\n")
		return got == want && strings.Count(got, "\n") == len(spans)
	})
}

func drawTree(spans []receivedSpan, parent []byte, indent string) (tree string) {
	for _, s := range spans {
		if slices.Equal(s.ParentSpanId, parent) {
			tree += indent + s.line() + drawTree(spans, s.SpanId, indent+"  ")
		}
	}
	return tree
}
