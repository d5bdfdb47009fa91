//go:build interop

package interop

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/encoding/protowire"
)

// A turn is what a mock model says, once the message before it has the text that it expects.
type turn struct{ expect, tool, say string }

// mockModel serves chat completions. It takes an agent's turns by the start of its instructions.
func mockModel(t *testing.T, turns map[string][]turn) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Model    string
			Messages []struct{ Role, Content string }
			Tools    []struct{ Function struct{ Name string } }
		}
		if err := json.UnmarshalRead(r.Body, &request, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Error(err)
			return
		}
		got := fmt.Sprintln(r.URL.Path, request.Model, r.Header.Get("Authorization"), request.Tools)
		if want := "/v1/chat/completions second Bearer none [{{find_tools}} {{call_tool}}]\n"; got != want {
			t.Errorf("the model got %swant %s", got, want)
		}
		left := turns[strings.Fields(request.Messages[0].Content)[0]]
		for _, m := range request.Messages {
			if m.Role == "assistant" {
				left = left[1:]
			}
		}
		next := left[0]
		if last := request.Messages[len(request.Messages)-1].Content; !strings.Contains(last, next.expect) {
			t.Errorf("the model was told %q, want %q in it", last, next.expect)
		}
		message := object{"role": "assistant", "content": next.say}
		if next.tool != "" {
			call := object{"id": fmt.Sprint(len(left)), "type": "function", "function": object{"name": next.tool, "arguments": next.say}}
			message = object{"role": "assistant", "tool_calls": []object{call}}
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, encode(object{"choices": []object{{"message": message}}}))
	}))
	t.Cleanup(server.Close)
	return server
}

// protoFields returns the length-delimited values at a path of field numbers.
func protoFields(message []byte, path ...protowire.Number) (values [][]byte) {
	if len(path) == 0 {
		return [][]byte{message}
	}
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if number == path[0] && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			values = append(values, protoFields(value, path[1:]...)...)
		}
		message = message[size:]
	}
	return values
}

// collectEvents serves OTLP over HTTP. It gives each span event as "TRACE SPAN [EVENT] [KEYS] [VALUES]".
func collectEvents(t *testing.T) (url string, events func() []string) {
	var (
		mu   sync.Mutex
		seen []string
	)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			t.Error(err)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		for _, span := range protoFields(body, 1, 2, 2) { // resource_spans, scope_spans, spans
			trace, name := hex.EncodeToString(protoFields(span, 1)[0]), protoFields(span, 5)[0]
			for _, e := range protoFields(span, 11) {
				seen = append(seen, fmt.Sprintf("%s %s %s %s %s", trace, name, protoFields(e, 2), protoFields(e, 3, 1), protoFields(e, 3, 2, 1)))
			}
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func TestAFleetFallsBackToItsSecondModelAndSaysSoOnTheTrace(t *testing.T) {
	t.Parallel()
	var failures atomic.Int64
	first := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failures.Add(1); r.Header.Get("Authorization") != "Bearer first-key" {
			t.Errorf("the first model got %v", r.Header)
		}
		http.Error(w, "overloaded", http.StatusServiceUnavailable)
	}))
	t.Cleanup(first.Close)
	const transfer = `{"capability":"core-banking/transfer","arguments":{"customer_id":"C-882","amount":250000}}`
	turns := map[string][]turn{
		"You": {
			{"C-882", "find_tools", `{"intent":`},
			{"not a JSON object", "find_tools", `{"intent":"credit score"}`},
			{"core-banking/fetch_score", "call_tool", `{"capability":"core-banking/fetch_score","arguments":{"customer_id":"C-882"}}`},
			{"745", "call_tool", `{"capability":"compliance-agent/agent","arguments":{"message":"Check C-882."}}`},
			{"nothing known against them", "call_tool", transfer},
			{"approval_required", "", "It waits."},
			{"A person has decided", "call_tool", transfer},
			{"deeds seen", "", "The transfer was rejected."},
		},
		"Search": {
			{"Check C-882.", "call_tool", `{"capability":"watchlist/screen_customer","arguments":{"customer_id":"C-882"}}`},
			{`"listed":false`, "", "nothing known against them"},
		},
	}
	collector, events := collectEvents(t)
	f := startFleet(t, "bank", []string{
		"OPENAI_MODEL=first", "OPENAI_BASE_URL=" + first.URL + "/v1", "OPENAI_API_KEY=first-key",
		"FALLBACK_OPENAI_MODEL=second", "FALLBACK_OPENAI_BASE_URL=" + mockModel(t, turns).URL + "/v1",
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector, "OTEL_BSP_SCHEDULE_DELAY=600000", // spans must leave when the agents stop
	}, "--embedder", "lexical")
	f.decide("reject")
	f.WaitLog("credit-agent  answers: The transfer was rejected.")
	f.mustEndClean()

	fallback := f.printed(`\$ irca why (\w{32})`) + " %s [model.fallback] [from to error.type] [first second InternalServerError]"
	want := slices.Concat(
		slices.Repeat([]string{fmt.Sprintf(fallback, "compliance-agent")}, len(turns["Search"])),
		slices.Repeat([]string{fmt.Sprintf(fallback, "credit-agent")}, len(turns["You"])))
	got := slices.DeleteFunc(events(), func(e string) bool { return !strings.Contains(e, "model.fallback") })
	if slices.Sort(got); !slices.Equal(got, want) || int(failures.Load()) != len(want) {
		t.Errorf("after %d failures the events are\n%s\nwant\n%s", failures.Load(), strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
