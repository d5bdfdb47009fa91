package a2a

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"irca/internal/hop"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const stream = ": alive\r\n\r\n" +
	`data: {"task":{"id":"t","contextId":"c","status":{"state":"TASK_STATE_WORKING"}}}` + "\r\n\r\n" +
	`data: {"artifactUpdate":{"taskId":"t",` + "\ndata: " + `"artifact":{}}}` + "\n\n" +
	`data: {"statusUpdate":{"taskId":"t","status":{"state":"TASK_STATE_FAILED"}}}`

func watchSlowly(text string, see func(Event) error) (*Request, *hop.Response) {
	r, resp := &Request{Form: Form{Modern, REST}}, hop.Reply(http.StatusOK, mcp.EventStream, nil)
	resp.Body = io.NopCloser(iotest.OneByteReader(strings.NewReader(text)))
	return r, must(resp, r.Watch(resp, see))
}

func TestWatchSeesEachEventAndChangesNothing(t *testing.T) {
	var seen []string
	_, resp := watchSlowly(stream, func(e Event) error {
		seen = append(seen, fmt.Sprintf("%s/%s/%s/%t", e.Task, e.Context, e.State, e.IsFinal))
		return nil
	})
	if got := string(must(io.ReadAll(resp.Body))); got != stream || strings.Join(seen, " ") != "t/c/working/false t///false t//failed/true" {
		t.Errorf("saw %q in %q", seen, got)
	}
}

func TestNoByteOfAnEventThatCannotBeRecordedGoesOn(t *testing.T) {
	full := errors.New("disk full")
	_, resp := watchSlowly(stream, func(Event) error { return full })
	if got, err := io.ReadAll(resp.Body); !errors.Is(err, full) || string(got) != ": alive\r\n\r\ndata: " {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnAnswerThatWasNotKeptWholeIsNotReplayed(t *testing.T) {
	transcript := NewTranscript(hop.Reply(http.StatusOK, mcp.EventStream, nil), 100)
	r, resp := watchSlowly(stream, func(e Event) error { transcript.Add(e); return nil })
	must(io.ReadAll(resp.Body))
	for _, stored := range [][]byte{transcript.Stored(), []byte(`{"a2a":2,"status":200,"events":[{}]}`)} {
		if _, err := r.Replay(stored); !wire.IsRefusal(err, wire.IdempotencyConflict) || !transcript.Failed {
			t.Errorf("%s: %v", stored, err)
		}
	}
}

func TestFilesBecomeToolContent(t *testing.T) {
	answer := `{"message":{"messageId":"m","parts":[{"raw":"eA==","mediaType":"image/png"},{"raw":"eA==","filename":"a b"},{"url":"https://files.invalid/a"}]}}`
	result := parsed(must((&Request{Form: Form{Modern, REST}}).ToolResult(hop.Reply(http.StatusOK, mcp.JSON, []byte(answer)))))
	want := `[{"type":"image","data":"eA==","mimeType":"image/png"},` +
		`{"type":"resource","resource":{"uri":"attachment:a%20b","mimeType":"application/octet-stream","blob":"eA=="}},` +
		`{"type":"resource_link","uri":"https://files.invalid/a","name":"file"}`
	if got := string(result.Get("content").Raw()); !strings.HasPrefix(got, want) {
		t.Errorf("got %s", got)
	}
}

// FuzzAnswer checks that whatever an agent says passes unchanged, and makes a tool result.
func FuzzAnswer(f *testing.F) {
	f.Add(stream)
	f.Add(`{"result":{"kind":"task","id":"t","status":{"state":"completed"},"artifacts":[{"parts":[{"kind":"data","data":{}},7]}]}}`)
	f.Fuzz(func(t *testing.T, answer string) {
		if _, resp := watchSlowly(answer, func(Event) error { return nil }); string(must(io.ReadAll(resp.Body))) != answer {
			t.Fatal("the stream was changed")
		}
		for _, form := range forms {
			result := must((&Request{Form: form}).ToolResult(hop.Reply(http.StatusOK, mcp.JSON, []byte(answer))))
			if _, err := strictjson.Parse(result.JSON()); err != nil && !errors.Is(err, strictjson.ErrLimit) {
				t.Fatalf("%s: %v", result.JSON(), err)
			}
		}
	})
}
