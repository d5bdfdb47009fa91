package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/mcp"
)

func TestAgentsThatMisbehave(t *testing.T) {
	t.Parallel()
	var sends atomic.Int32
	var traceparent atomic.Value
	release := make(chan struct{})
	// It gives every caller the same task, and sets a header that is the mesh's.
	server := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		const task = `{"task":{"id":"only","contextId":"only","status":{"state":"TASK_STATE_%s"}}}`
		if r.URL.Path == a2a.CardPath {
			fmt.Fprint(w, `{"name":"Careless","supportedInterfaces":[{"url":"http://agent.invalid","protocolBinding":"HTTP+JSON","protocolVersion":"1.0"}]}`)
			return
		}
		sends.Add(1)
		w.Header().Set(mcp.RefusalHeader, string(wire.StaleState))
		traceparent.Store(r.Header.Get("Traceparent"))
		body, _ := io.ReadAll(r.Body)
		for word, failure := range map[string]string{
			"denied":  `{"error":{"message":"not for you","details":[{"domain":"a2a-protocol.org","reason":"UNAUTHORIZED"}]}}`,
			"relayed": `{"error":{"message":"not for you","details":[{"domain":"a2a-protocol.org","metadata":{"id":"1","reason":"rate_limited"}}]}}`,
			"walled":  `Forbidden`,
		} {
			if strings.Contains(string(body), word) {
				w.Header().Set("Irca-Own", "1")
				http.Error(w, failure, http.StatusForbidden)
				return
			}
		}
		if r.URL.Path != "/message:stream" {
			fmt.Fprintf(w, task, "COMPLETED")
			return
		}
		w.Header().Set("Content-Type", mcp.EventStream)
		fmt.Fprintf(w, "data: "+task+"\n\n", "WORKING")
		w.(http.Flusher).Flush()
		select {
		case <-release:
			fmt.Fprintf(w, "data: "+task+"\n\n", "COMPLETED")
		case <-r.Context().Done():
		}
	})
	m := meshtest.Start(t, agentsPolicy)
	m.Ingress("compliance", "--upstream", server.URL, "--protocol", "a2a")
	credit, clerk := m.Egress("credit"), m.Egress("clerk")
	stream := func(t *testing.T) io.ReadCloser {
		body := `{"message":{"messageId":"` + strings.Repeat("m", 1000) + `","role":"ROLE_USER","parts":[{"text":"hi"}]}}`
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, credit.URL("/a2a/compliance/message:stream"), strings.NewReader(body))
		req.Header = http.Header{"Content-Type": {mcp.JSON}, "A2a-Version": {"1.0"}}
		resp, err := http.DefaultClient.Do(req)
		mustDo(t, err)
		return resp.Body
	}

	t.Run("a stream runs on for a caller that left", func(t *testing.T) {
		first := stream(t)
		if line, err := bufio.NewReader(first).ReadString('\n'); !strings.Contains(line, "WORKING") {
			t.Fatalf("got %q, %v", line, err)
		}
		first.Close()
		credit.Call("compliance/agent", `{"task_id":"only"}`).MustBeOK(t)
		close(release)
		again := stream(t)
		defer again.Close()
		if events, _ := io.ReadAll(again); !strings.Contains(string(events), "COMPLETED") || sends.Load() != 2 {
			t.Errorf("after %d requests: %s", sends.Load(), events)
		}
	})

	t.Run("another caller's task is withheld", func(t *testing.T) {
		clerk.Call("compliance/agent", `{"message":"hi"}`).MustBe(t, wire.OutcomeUnknown)
		clerk.Call("compliance/agent", `{"task_id":"only"}`).MustBe(t, wire.NotFound)
		credit.Call("compliance/agent", `{"task_id":"only"}`).MustBeOK(t)
	})

	t.Run("a 403 is the agent's own, and runs once", func(t *testing.T) {
		before := sends.Load()
		for range 2 {
			for _, word := range []string{"denied", "relayed"} {
				if a := credit.CallOnce("compliance/agent", `{"message":"`+word+`"}`, word).MustBeOK(t); !strings.Contains(string(a.Body), "not for you") {
					t.Error(a)
				}
			}
			credit.CallOnce("compliance/agent", `{"message":"walled"}`, "walled").MustBe(t, wire.OutcomeUnknown)
		}
		if runs := sends.Load() - before; runs != 3 {
			t.Errorf("three messages ran %d times", runs)
		}
	})

	t.Run("a request outside chains has no trace context", func(t *testing.T) {
		credit.Send("/mcp", inTrace(meshtest.NewCall("call_tool", `{"capability":"compliance/agent","arguments":{"task_id":"only"}}`), wire.NewID())).MustBeOK(t)
		if got := traceparent.Load(); got != "" {
			t.Errorf("the agent got %s", got)
		}
	})
}
