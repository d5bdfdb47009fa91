package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/egress"
	"irca/sidecar/mcp"
)

// effectsOf counts the calls that reached the servers with text in their arguments.
func effectsOf(text string, servers ...*meshtest.Server) (n int) {
	for _, server := range servers {
		for _, call := range server.Calls() {
			if bytes.Contains(call.Arguments, []byte(text)) {
				n++
			}
		}
	}
	return n
}

func wantEffects(t *testing.T, want int, text string, servers ...*meshtest.Server) {
	t.Helper()
	if got := effectsOf(text, servers...); got != want {
		t.Fatalf("%q had %d effects, want %d", text, got, want)
	}
}

func awaitEffect(t *testing.T, text string, servers ...*meshtest.Server) {
	t.Helper()
	meshtest.Eventually(t, text+" reaches the server", func() bool { return effectsOf(text, servers...) > 0 })
}

func wantSameOutcome(t *testing.T, first, repeat meshtest.Answer) {
	t.Helper()
	if !bytes.Equal(first.MustBeOK(t).Structured().Raw(), repeat.MustBeOK(t).Structured().Raw()) {
		t.Fatalf("the repeat got %v, want the outcome of %v", repeat, first)
	}
}

// keyState asks an egress what became of a key of bank/note.
func keyState(agent *meshtest.Sidecar, key string) string {
	ask := meshtest.NewRequest(mcp.MethodOutcome, fmt.Sprintf(`"name":"bank/note","idempotency_key":%q`, key))
	return agent.Send("/mcp", ask.With(mcp.NameHeader, "bank/note")).Message.Get("result").Get("state").Text()
}

func answerLater(call func() meshtest.Answer) <-chan meshtest.Answer {
	answer := make(chan meshtest.Answer, 1)
	go func() { answer <- call() }()
	return answer
}

// hangUp starts a held call of bank/note, and drops its connection once the server has it.
func hangUp(t *testing.T, agent *meshtest.Sidecar, server *meshtest.Server, text, key string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	call := meshtest.NewCall("note", fmt.Sprintf(`{"text":%q,"hold":true}`, text)).With(egress.IdempotencyHeader, key)
	answer := answerLater(func() meshtest.Answer { return call.Send(ctx, http.DefaultClient, agent.URL("/mcp/bank")) })
	awaitEffect(t, text, server)
	cancel()
	<-answer
}

// The subtests share a mesh and a Release, so they run in order.
func TestOneAuthorizationAtMostOneEffect(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent, twin, clerk := b.Egress("agent"), b.Egress("agent"), b.Egress("clerk")

	t.Run("a repeat gets the outcome under its own id on every endpoint", func(t *testing.T) {
		const arguments = `{"text":"everywhere"}`
		first := agent.CallOnce("bank/note", arguments, "k-everywhere")
		keyed := func(r meshtest.Request) meshtest.Request { return r.With(egress.IdempotencyHeader, "k-everywhere") }
		for _, c := range []struct {
			path string
			meshtest.Request
		}{
			{"/mcp", meshtest.NewCall("call_tool", `{"capability":"bank/note","idempotency_key":"k-everywhere","arguments":`+arguments+`}`)},
			{"/mcp", keyed(meshtest.NewCall("call_tool", `{"capability":"bank/note","arguments":`+arguments+`}`))},
			{"/mcp/all", keyed(meshtest.NewCall("bank__note", arguments))},
			{"/mcp/bank", keyed(meshtest.NewCall("note", `{ "text": "everywhere" }`))},
		} {
			c.Body = strings.Replace(c.Body, `"id":1`, `"id":"mine"`, 1)
			for _, through := range []*meshtest.Sidecar{agent, twin} {
				repeat := through.Send(c.path, c.Request)
				if wantSameOutcome(t, first, repeat); repeat.Message.Get("id").Text() != "mine" {
					t.Fatalf("%s answered under another id: %v", c.path, repeat)
				}
			}
		}
		wantEffects(t, 1, "everywhere", b.server)
	})

	t.Run("calls without a key are separate", func(t *testing.T) {
		agent.Call("bank/note", `{"text":"twice"}`).MustBeOK(t)
		agent.Call("bank/note", `{"text":"twice"}`).MustBeOK(t)
		wantEffects(t, 2, "twice", b.server)
	})

	t.Run("racing repeats share one run", func(t *testing.T) {
		var answers [16]meshtest.Answer
		var racing sync.WaitGroup
		for i := range answers {
			racing.Go(func() {
				answers[i] = []*meshtest.Sidecar{agent, twin}[i%2].CallOnce("bank/note", `{"text":"race","hold":true}`, "k-race")
			})
		}
		awaitEffect(t, "race", b.server)
		b.server.Release()
		racing.Wait()
		for _, answer := range answers {
			wantSameOutcome(t, answers[0], answer)
		}
		wantEffects(t, 1, "race", b.server)
	})

	t.Run("a key with other arguments is refused", func(t *testing.T) {
		agent.CallOnce("bank/note", `{"text":"original"}`, "k-conflict").MustBeOK(t)
		agent.CallOnce("bank/note", `{"text":"altered"}`, "k-conflict").MustBe(t, wire.IdempotencyConflict)
		wantEffects(t, 0, "altered", b.server)
	})

	t.Run("an outcome is its caller's alone, and only while the call is allowed", func(t *testing.T) {
		const arguments = `{"text":"private"}`
		first := agent.CallOnce("bank/note", arguments, "k-private").MustBeOK(t)
		if state := keyState(clerk, "k-private"); state != "unknown" {
			t.Fatalf("another caller is told that the key is %q", state)
		}
		clerk.CallOnce("bank/note", arguments, "k-private").MustBeOK(t)
		wantEffects(t, 2, "private", b.server)

		b.SetPolicy(bankPolicy + "      note: {channels: [audit]}\n")
		agent.CallOnce("bank/note", arguments, "k-private").MustBe(t, wire.NotFound)
		if state := keyState(agent, "k-private"); state != "" {
			t.Fatalf("a caller that lost access is told that the key is %q", state)
		}
		b.SetPolicy(bankPolicy)
		wantSameOutcome(t, first, agent.CallOnce("bank/note", arguments, "k-private"))
	})

	t.Run("a keyed write outlasts its caller's connection", func(t *testing.T) {
		cancelled := b.server.Cancelled()
		hangUp(t, agent, b.server, "patient", "k-patient")
		hangUp(t, agent, b.server, "impatient", "")
		meshtest.Eventually(t, "the call without a key is cancelled", func() bool { return b.server.Cancelled() > cancelled })
		if state := keyState(agent, "k-patient"); state != "pending" {
			t.Fatalf("the key is %q, want pending", state)
		}
		retry := answerLater(func() meshtest.Answer {
			return agent.CallOnce("bank/note", `{"text":"patient","hold":true}`, "k-patient")
		})
		b.server.Release()
		(<-retry).MustBeOK(t)
		wantEffects(t, 1, `"patient`, b.server)
	})

	t.Run("but not its permission", func(t *testing.T) {
		cancelled := b.server.Cancelled()
		hangUp(t, agent, b.server, "orphan", "k-orphan")
		b.SetPolicy(bankPolicy + "      note: {channels: [audit]}\n")
		meshtest.Eventually(t, "the call is cut", func() bool { return b.server.Cancelled() > cancelled })
		b.SetPolicy(bankPolicy)
		agent.CallOnce("bank/note", `{"text":"orphan","hold":true}`, "k-orphan").MustBe(t, wire.OutcomeUnknown)
		wantEffects(t, 1, "orphan", b.server)
	})

	t.Run("irca outcome says what became of a key", func(t *testing.T) {
		agent.CallOnce("bank/note", `{}`, "k-executed").MustBeOK(t)
		agent.CallOnce("bank/note", `{"fail":true}`, "k-failed").MustBeOK(t)
		hangUp(t, agent, b.server, "slow", "k-pending")
		defer b.server.Release()
		for _, state := range []string{"executed", "failed", "pending", "unknown"} {
			if out := meshtest.MustRun(t, "outcome", "bank/note", "k-"+state, "--egress", twin.Address); !strings.HasPrefix(out, state) {
				t.Errorf("got %q, want %s", out, state)
			}
		}
		agent.CallOnce("bank/note", `{}`, "k-unknown").MustBeOK(t) // asking did not use the key up
	})

	t.Run("outcomes outlast a restart of everything", func(t *testing.T) {
		first := agent.CallOnce("bank/note", `{"text":"durable"}`, "k-durable")
		agent.Stop()
		b.ingress.Stop()
		b.Gateway.Stop()
		b.StartGateway()
		b.ingress.Resume()
		agent.Resume()
		wantSameOutcome(t, first, agent.CallOnce("bank/note", `{"text":"durable"}`, "k-durable"))
		wantEffects(t, 1, "durable", b.server)
	})

	t.Run("a call cut by kill -9 never runs again", func(t *testing.T) {
		keyed := func() meshtest.Answer {
			return agent.CallOnce("bank/note", `{"text":"crash-keyed","hold":true}`, "k-crash")
		}
		first := answerLater(keyed)
		unkeyed := answerLater(func() meshtest.Answer { return agent.Call("bank/note", `{"text":"crash-plain","hold":true}`) })
		awaitEffect(t, "crash-keyed", b.server)
		awaitEffect(t, "crash-plain", b.server)
		b.ingress.Kill()
		b.ingress.Resume()
		(<-first).MustBe(t, wire.OutcomeUnknown)
		(<-unkeyed).MustBe(t, wire.OutcomeUnknown)
		keyed().MustBe(t, wire.OutcomeUnknown)
		if state := keyState(agent, "k-crash"); state != "unknown" {
			t.Fatalf("the key is %q, want unknown", state)
		}
		wantEffects(t, 2, "crash-", b.server)
	})

	t.Run("a key stays with its instance, even one that is gone", func(t *testing.T) {
		repeat := func() meshtest.Answer { return agent.CallOnce("bank/note", `{"text":"stranded"}`, "k-stranded") }
		first := repeat().MustBeOK(t)
		b.ingress.Stop()
		repeat().MustBe(t, wire.OutcomeUnknown)
		successor := b.Ingress("bank", "--upstream", b.server.URL)
		repeat().MustBe(t, wire.OutcomeUnknown)
		b.ingress.Resume()
		wantSameOutcome(t, first, repeat())
		wantEffects(t, 1, "stranded", b.server)
		successor.Stop()
	})

	t.Run("each round of a call runs once", func(t *testing.T) {
		b.ingress.Stop()
		asking := httptest.NewServer(askingFirst(b.server))
		defer asking.Close()
		defer b.Ingress("bank", "--upstream", asking.URL).Stop()
		round := func(members string) meshtest.Answer {
			call := meshtest.NewRequest(mcp.MethodCallTool, `"name":"bank__note","arguments":{"text":"rounds"}`+members)
			return agent.Send("/mcp/all", call.With(mcp.NameHeader, "bank__note").With(egress.IdempotencyHeader, "k-rounds")).MustBeOK(t)
		}
		for range 2 {
			if asked := round(""); asked.Message.Get("result").Get("requestState").Text() != "asked" {
				t.Fatalf("got %v, want a request for input", asked)
			}
			wantEffects(t, 1, "rounds", b.server)
		}
		const reply = `,"requestState":"asked","inputResponses":{"sure":{"action":"accept"}}`
		answer := round(reply)
		if wantSameOutcome(t, answer, round(reply)); !answer.Structured().Exists() {
			t.Fatalf("got %v, want the final result", answer)
		}
		wantEffects(t, 2, "rounds", b.server)
	})
}

// askingFirst makes a server's tools answer input_required in their first round.
func askingFirst(server http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		var m struct {
			ID     json.RawMessage
			Method string
			Params struct{ RequestState string }
		}
		if json.Unmarshal(body, &m) != nil || m.Method != mcp.MethodCallTool || m.Params.RequestState != "" {
			server.ServeHTTP(w, r)
			return
		}
		server.ServeHTTP(httptest.NewRecorder(), r)
		w.Header().Set("Content-Type", mcp.JSON)
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"input_required","requestState":"asked",`+
			`"inputRequests":{"sure":{"method":"elicitation/create","params":{"message":"Sure?","requestedSchema":{"type":"object"}}}}}}`, m.ID)
	}
}
