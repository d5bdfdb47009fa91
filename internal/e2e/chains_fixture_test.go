package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"irca/gateway/evidence"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

const relayPolicy = `
trust_domain: relay.example
operators:
  viewer: {rights: [view]}
nodes:
  user: {channels: [front]}
  rogue: {channels: [front, back]}
  a: &relay
    channels: [front, back]
    tools:
      peek: {effect: read, binding: scoped}
      sign: {approval: true}
  b: &inner
    channels: [back]
    tools:
      peek: {effect: read, binding: scoped}
      sign: {approval: true}
  c: *inner
  d: *inner
`

// An errand is the arguments of a relay's tool: what to call next, and how.
type errand struct {
	To    []string `json:"to,omitempty"`    // capabilities, each to be called by the one before; "?" searches
	Pass  string   `json:"pass,omitempty"`  // which trace context each relay passes on
	Again bool     `json:"again,omitempty"` // To repeats for ever
	Actor string   `json:"actor,omitempty"` // that each relay claims
	Meet  string   `json:"meet,omitempty"`  // the node at which two errands wait for each other
}

// A relays is a mesh of MCP servers that call each other. The egress of d is a process of its own.
type relays struct {
	*meshtest.Mesh
	user    *meshtest.Sidecar
	servers map[string]*meshtest.Server
	egress  map[string]*meshtest.Sidecar
	runs    atomic.Int64
	arrive  chan struct{}
	mu      sync.Mutex // guards egress, which the servers read
}

func startRelays(t *testing.T, nodes string, gatewayFlags ...string) *relays {
	r := &relays{Mesh: meshtest.Start(t, relayPolicy, gatewayFlags...), servers: map[string]*meshtest.Server{}, egress: map[string]*meshtest.Sidecar{}, arrive: make(chan struct{})}
	for node := range strings.FieldsSeq(nodes) {
		server := meshtest.NewServer(t, meshtest.Tool("work", "Run an errand"), meshtest.Tool("peek", "Look into an errand"), meshtest.Tool("sign", "Sign a paper"))
		front := httptest.NewServer(r.relay(node, server))
		t.Cleanup(front.Close)
		var egress *meshtest.Sidecar
		if flags := []string{"--upstream", front.URL, "--max-delegations", "6"}; node == "d" {
			egress = r.Egress(node, "--ingress", r.Ingress(node, append(flags, "--delegates")...).Address)
		} else {
			egress = r.Egress(node, append(flags, "--listen", meshtest.FreeAddress(t))...)
		}
		r.mu.Lock()
		r.servers[node], r.egress[node] = server, egress
		r.mu.Unlock()
	}
	r.user = r.Egress("user")
	return r
}

// relay runs the errands that go on, and leaves the rest to server. It answers with what it was answered.
func (r *relays) relay(node string, server http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		var m struct {
			ID     json.RawMessage
			Params struct {
				Arguments errand
				Meta      struct{ Traceparent, Tracestate string } `json:"_meta"`
			}
		}
		_ = json.Unmarshal(body, &m)
		e := m.Params.Arguments
		if len(e.To) == 0 {
			req.Body = io.NopCloser(bytes.NewReader(body))
			server.ServeHTTP(w, req)
			return
		}
		if r.runs.Add(1); e.Meet == node {
			r.meet(req)
			defer r.meet(req) // so that both calls are open while either delegates
		}
		next := e.request()
		parent, state := req.Header.Get("Traceparent"), req.Header.Get("Tracestate")
		ownSpan := parent[:36] + wire.NewID()[:16] + parent[52:]
		switch e.Pass {
		case "": // as OpenTelemetry does
			next = next.With("Traceparent", ownSpan).With("Tracestate", state)
		case "traceparent":
			next = next.With("Traceparent", parent)
		case "trace id":
			next = next.With("Traceparent", ownSpan)
		case "meta":
			next.Body = strings.Replace(next.Body, `"_meta":{`, fmt.Sprintf(`"_meta":{"traceparent":%q,"tracestate":%q,`, m.Params.Meta.Traceparent, m.Params.Meta.Tracestate), 1)
		}
		if e.Actor != "" {
			next = next.With("Irca-Actor", e.Actor)
		}
		r.mu.Lock()
		egress := r.egress[node]
		r.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, resultOf(egress.Send("/mcp", next)))
	}
}

func resultOf(a meshtest.Answer) []byte {
	if result := a.Message.Get("result"); result.Exists() {
		return result.Raw()
	}
	refusal, _ := json.Marshal(a.Refusal())
	return fmt.Appendf(nil, `{"resultType":"complete","content":[],"structuredContent":{"error":%s}}`, refusal)
}

func (r *relays) meet(req *http.Request) {
	select {
	case r.arrive <- struct{}{}:
	case <-r.arrive:
	case <-req.Context().Done():
	}
}

// request returns the call of e's first capability, with the rest of e as its arguments.
func (e errand) request() meshtest.Request {
	first, rest := e.To[0], e
	if rest.To = e.To[1:]; e.Again {
		rest.To = append(rest.To, first)
	}
	if first == "?" {
		return meshtest.NewCall("find_tools", `{"intent":"run an errand","limit":50}`)
	}
	arguments, _ := json.Marshal(rest)
	return meshtest.NewCall("call_tool", fmt.Sprintf(`{"capability":%q,"arguments":%s}`, first, arguments))
}

// route reads "a b/peek" as a/work, then b/peek.
func route(text string) (capabilities []string) {
	for step := range strings.FieldsSeq(text) {
		if step != "?" && !strings.Contains(step, "/") {
			step += "/work"
		}
		capabilities = append(capabilities, step)
	}
	return capabilities
}

func inTrace(r meshtest.Request, trace string) meshtest.Request {
	return r.With("Traceparent", "00-"+trace+"-00f067aa0ba902b7-01")
}

// resume makes a call in the chain of the last one that ended at node's server, as a background task would.
func (r *relays) resume(node string) func(to string) meshtest.Answer {
	calls := r.servers[node].Calls()
	header := calls[len(calls)-1].Header
	return func(to string) meshtest.Answer {
		return r.egress[node].Send("/mcp", errand{To: route(to)}.request().With("Traceparent", header.Get("Traceparent")).With("Tracestate", header.Get("Tracestate")))
	}
}

// wantChain waits until the logs have been shipped that make the trace's tree read as want.
func wantChain(t *testing.T, m *meshtest.Mesh, trace, want string) []*evidence.Step {
	t.Helper()
	var x evidence.Explanation
	var got string
	defer func() {
		if got != want {
			t.Logf("the chain is %s", got)
		}
	}()
	meshtest.Eventually(t, "the chain is "+want, func() bool {
		x = evidence.Explanation{}
		m.Post(wire.PathWhy, wire.WhyRequest{ID: trace}, &x)
		got = sketch(x.Chain)
		return got == want
	})
	return x.Chain
}

func sketch(steps []*evidence.Step) string {
	var parts []string
	for _, s := range steps {
		part := s.Capability + ":" + s.Outcome
		if s.Outcome == evidence.Refused {
			part = s.Capability + ":" + string(s.Reason)
		}
		if len(s.Calls) > 0 {
			part += "(" + sketch(s.Calls) + ")"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}
