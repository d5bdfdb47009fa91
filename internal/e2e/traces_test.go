package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"irca/internal/meshtest"
	"irca/internal/wire"
)

// TestTraces is not parallel, since its processes get their settings from its environment.
func TestTraces(t *testing.T) {
	const private = "private-text"
	c := newCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key="+collectorKey)
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=test")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
	t.Setenv("OTEL_SERVICE_NAME", "gateway")
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.grpcURL)
	m := meshtest.Start(t, `
trust_domain: bank.example
nodes:
  user: {channels: [front]}
  planner: {channels: [front, back]}
  reviewer: {channels: [back]}
  bank:
    channels: [back]
    tools:
      rates: {effect: read, binding: scoped}
`)
	t.Setenv("OTEL_SERVICE_NAME", "")
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.httpURL)

	// The agents and the tool have spans of their own, as OpenTelemetry makes them.
	exporter, err := otlptracehttp.New(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	app := sdk.NewTracerProvider(sdk.WithSyncer(exporter), sdk.WithResource(resource.NewSchemaless(attribute.String("service.name", "app")))).Tracer("app")
	under := func(ctx context.Context, r meshtest.Request) meshtest.Request {
		propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(r.Header))
		return r
	}
	traced := func(name string, next http.Handler, work func(context.Context)) string {
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Traceparent") != "" {
				ctx, span := app.Start(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), name)
				defer span.End()
				work(ctx)
			}
			next.ServeHTTP(w, r)
		}))
		t.Cleanup(front.Close)
		return front.URL
	}
	startAgent := func(node, path string, request func() meshtest.Request) *meshtest.Sidecar {
		var own atomic.Pointer[meshtest.Sidecar]
		url := traced(node, newPeerAgent(t).Config.Handler, func(ctx context.Context) { own.Load().Send(path, under(ctx, request())) })
		own.Store(m.Egress(node, "--listen", meshtest.FreeAddress(t), "--upstream", url, "--protocol", "a2a"))
		return own.Load()
	}
	message := func() meshtest.Request {
		return meshtest.Request{
			Header: http.Header{"Content-Type": {"application/json"}, "A2a-Version": {"1.0"}},
			Body:   fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":%q}]}}}`, wire.NewID(), private),
		}
	}
	tool := meshtest.NewServer(t, meshtest.Tool("pay", "Pay a customer"), meshtest.Tool("rates", "List the rates"))
	m.Ingress("bank", "--upstream", traced("tool", tool, func(context.Context) {}))
	reviewer := startAgent("reviewer", "/mcp", func() meshtest.Request {
		return meshtest.NewCall("call_tool", fmt.Sprintf(`{"capability":"bank/pay","arguments":{"to":%q},"purpose":%[1]q}`, private))
	})
	startAgent("planner", "/a2a/reviewer", message)
	user := m.Egress("user")

	t.Run("a chain of two agents is one trace, which irca why takes", func(t *testing.T) {
		ctx, span := app.Start(t.Context(), "user")
		user.Send("/a2a/planner", under(ctx, message()).With("Irca-Actor", private))
		span.End()
		trace := span.SpanContext().TraceID().String()
		c.wantTree(t, trace, `
app internal user
  irca-sidecar-user client invoke_agent planner
    gateway server POST /authorize AUTHORIZATION
    irca-sidecar-planner server invoke_agent planner EXECUTION
      app internal planner
        irca-sidecar-planner client invoke_agent reviewer
          gateway server POST /authorize AUTHORIZATION
          irca-sidecar-reviewer server invoke_agent reviewer EXECUTION
            app internal reviewer
              irca-sidecar-reviewer client tools/call pay
                gateway server POST /authorize AUTHORIZATION
                irca-sidecar-bank server tools/call pay EXECUTION
                  app internal tool`)
		wantChain(t, m, trace, "planner/agent:executed(reviewer/agent:executed(bank/pay:executed))")
		s := c.await(t, "irca-sidecar-bank server tools/call pay EXECUTION")
		if s.get("mcp.method.name") != "tools/call" || s.get("gen_ai.tool.name") != "pay" || s.get("gen_ai.operation.name") != "execute_tool" ||
			s.get("irca.caller") != "reviewer" || attributeIn(s.resource, "deployment.environment.name").GetStringValue() != "test" {
			t.Errorf("the ingress's span is %v of %v", s.Span, s.resource)
		}
	})

	t.Run("a read under a cached DET goes on from the agent's _meta", func(t *testing.T) {
		reviewer.Send("/mcp/bank", meshtest.NewCall("rates", "{}")).MustBeOK(t)
		ctx, span := app.Start(t.Context(), "reader")
		call := meshtest.NewCall("rates", `{"n": 1.50}`)
		parent := under(ctx, message()).Header.Get("Traceparent")
		call.Body = strings.Replace(call.Body, `"_meta":{`, fmt.Sprintf(`"_meta":{"traceparent":%q,`, parent), 1)
		reviewer.Send("/mcp/bank", call).MustBeOK(t)
		span.End()
		trace := span.SpanContext().TraceID().String()
		c.wantTree(t, trace, `
app internal reader
  irca-sidecar-reviewer client tools/call rates
    irca-sidecar-bank server tools/call rates EXECUTION
      app internal tool`)
		meshtest.Eventually(t, "the ingress has shipped the trace's only records", func() bool { return meshtest.Run(t, "why", trace, "--data", m.Data).Code == 0 })
		wantChain(t, m, trace, "bank/rates:answered")
		got := tool.Calls()[len(tool.Calls())-1]
		var body struct {
			Params struct {
				Meta struct{ Traceparent string } `json:"_meta"`
			}
		}
		if json.Unmarshal(got.Body, &body) != nil || body.Params.Meta.Traceparent != got.Header.Get("Traceparent") || string(got.Arguments) != `{"n": 1.50}` {
			t.Errorf("the tool got %s with %v", got.Body, got.Header)
		}
	})

	t.Run("an agent with no tracer gets a trace all the same", func(t *testing.T) {
		reviewer.Send("/mcp/bank", meshtest.NewCall("pay", `{"fail":true}`))
		trace := c.await(t, "irca-sidecar-bank server tools/call pay EXECUTION tool_error").trace()
		c.wantTree(t, trace, `
irca-sidecar-reviewer client tools/call pay
  gateway server POST /authorize AUTHORIZATION
  irca-sidecar-bank server tools/call pay EXECUTION tool_error
    app internal tool`)
		wantChain(t, m, trace, "bank/pay:failed")
	})

	t.Run("hidden and absent have the same spans", func(t *testing.T) {
		for _, capability := range []string{"bank/pay", "bank/" + private} {
			ctx, span := app.Start(t.Context(), "prober")
			user.Send("/mcp", under(ctx, meshtest.NewCall("call_tool", fmt.Sprintf(`{"capability":%q}`, capability)))).MustBe(t, wire.NotFound)
			span.End()
			c.wantTree(t, span.SpanContext().TraceID().String(), `
app internal prober
  irca-sidecar-user client call not_found
    gateway server POST /authorize AUTHORIZATION not_found`)
		}
		if s := c.await(t, "irca-sidecar-user client call not_found"); len(s.Attributes) != 2 || s.get("irca.refusal.id") == "" || s.Status.Message != "" {
			t.Errorf("the egress's span is %v", s.Span)
		}
	})

	t.Run("the gateway's events", func(t *testing.T) {
		match := reviewer.Find("pay a customer " + private).MustBeOK(t).Structured().Get("matches")
		s := c.await(t, "gateway server POST /discover DISCOVERY")
		c.wantTree(t, s.trace(), `
irca-sidecar-reviewer client tools/call find_tools
  gateway server POST /discover DISCOVERY`)
		if confidence := attributeIn(s.Events[0].Attributes, "irca.confidence").GetDoubleValue(); confidence == 0 || !strings.Contains(string(match.Raw()), fmt.Sprint(`"confidence":`, confidence)) {
			t.Errorf("the event has %v for %s", confidence, match.Raw())
		}
		c.await(t, "gateway server POST /register REGISTRATION")
		m.Operate("revoke", "capability", "bank/rates", "--reason", private)
		if event := c.await(t, "gateway server POST /revoke REVOCATION").Events[0]; attributeIn(event.Attributes, "irca.name").GetStringValue() != "bank/rates" {
			t.Errorf("the event is %v", event)
		}
	})

	t.Run("a command inherits no setting", func(t *testing.T) {
		dump := filepath.Join(t.TempDir(), "environment")
		m.Launch("bank", "--listen", "--", "sh", "-c", `env >"$0.part" && mv "$0.part" "$0"; cat >/dev/null`, dump)
		var environment []byte
		meshtest.Eventually(t, "the command has run", func() bool {
			environment, _ = os.ReadFile(dump)
			return len(environment) > 0
		})
		if strings.Contains(string(environment), "OTEL_") {
			t.Errorf("it got %s", environment)
		}
	})

	if _, text := c.received(); strings.Contains(text, private) {
		t.Errorf("the collector got a caller's text:\n%s", text)
	}
}
