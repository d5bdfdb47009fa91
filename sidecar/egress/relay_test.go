package egress

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
	"irca/xds"
)

func TestHeldCallsAreBoundedInNumberAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		qs := questions{open: map[string]*question{}}
		var declined, cancelled atomic.Int64
		for i := range maxQuestions + 1 {
			held := &call{client: client{version: mcp.Modern}, cancel: func() { cancelled.Add(1) }}
			if added := qs.add(&question{reply: func(_, _ []byte) { declined.Add(1) }}, held); added != (i < maxQuestions) {
				t.Fatalf("question %d: added is %t", i, added)
			}
		}
		time.Sleep(questionTimeout - time.Second)
		if declined.Load() != 1 || cancelled.Load() != 0 {
			t.Errorf("in time, %d were declined and %d cancelled", declined.Load(), cancelled.Load())
		}
		time.Sleep(2 * time.Second)
		if declined.Load() != maxQuestions+1 || cancelled.Load() != maxQuestions || len(qs.open) > 0 {
			t.Errorf("too late, %d were declined and %d cancelled", declined.Load(), cancelled.Load())
		}
	})
}

func TestOnlyTheSessionThatWasAskedCanAnswer(t *testing.T) {
	qs := questions{open: map[string]*question{}}
	var got []string
	q := &question{reply: func(result, _ []byte) { got = append(got, string(result)) }}
	qs.add(q, &call{client: client{id: "ann", version: mcp.Legacy}})
	for _, session := range []string{"", "bob", "ann", "ann"} {
		body := jsonrpc.Result(strictjson.Quote(q.id), fmt.Appendf(nil, `{"from":%q}`, session))
		m, _ := mcp.Parse(body)
		qs.answer(request{Message: m, http: &hop.Request{Body: body, Header: hop.Header{{Name: mcp.SessionHeader, Value: session}}}})
	}
	if fmt.Sprint(got) != `[{"from":"ann"}]` {
		t.Errorf("the server got %v", got)
	}
}

type listingGateway struct{ tools, polls atomic.Int64 }

func (g *listingGateway) Post(_ context.Context, _ string, _, out any) error {
	g.polls.Add(1)
	catalogue := out.(*wire.Catalogue)
	for i := range g.tools.Load() {
		catalogue.Capabilities = append(catalogue.Capabilities, wire.Listing{Capability: fmt.Sprint("a/t", i), Definition: []byte(`{"name":"t","inputSchema":{"type":"object"}}`)})
	}
	return nil
}

func TestOnlyAChangedListIsAnnouncedAndOnlyListenersPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := new(listingGateway)
		e := New(Config{Gateway: g, State: xds.NewHolder(), Now: time.Now, Logger: slog.New(slog.DiscardHandler)})
		ctx, leave := context.WithCancel(t.Context())
		heard := make(chan []byte)
		for range 3 {
			resp := e.serve(ctx, &hop.Request{Method: http.MethodGet, Path: PathAll, Header: hop.Header{{Name: mcp.SessionHeader, Value: "s"}}}, "")
			go func() {
				defer resp.Body.Close()
				all, _ := io.ReadAll(resp.Body)
				heard <- all
			}()
		}
		time.Sleep(time.Minute)
		g.tools.Add(1)
		e.State.Set(&xds.State{Revision: 2})
		time.Sleep(time.Minute)
		e.State.Set(&xds.State{Revision: 3}) // something hidden
		time.Sleep(time.Minute)
		leave()
		for range 3 {
			if all := <-heard; bytes.Count(all, []byte("list_changed")) != 1 {
				t.Errorf("a listener heard %q", all)
			}
		}
		polls := g.polls.Load()
		if time.Sleep(time.Minute); polls > 181 || g.polls.Load() != polls {
			t.Errorf("%d polls in three minutes, and %d with no listener", polls, g.polls.Load()-polls)
		}
	})
}

func TestFittedResultsAreValidAndKeepEverything(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	blocks := []string{
		`{"type":"text","text":"M1"}`, `{"type":"image","data":"M2","mimeType":"M3"}`, `{"type":"resource_link","uri":"M4","name":"M5"}`,
		"{\"type\":\"audio\",\n\"data\":\"M6\",\"mimeType\":\"M7\",\"annotations\":{\"a\":\"M8\"}}",
	}
	for range 500 {
		var content []string
		for range random.IntN(4) {
			content = append(content, blocks[random.IntN(len(blocks))])
		}
		structured := []string{"", `{"a":"M9"}`, `["M9"]`, `"M9"`}[random.IntN(4)]
		text := jsonrpc.Result([]byte("1"), jsonrpc.Object{}.WithText("resultType", "complete").
			With("content", []byte("[ "+strings.Join(content, ",")+" ]")).With("structuredContent", []byte(structured)).JSON())
		for _, version := range localVersions[1:] {
			frame, _ := jsonrpc.Scan(bytes.Clone(text))
			line := bytes.Join(jsonrpc.Splice(frame.Text, fitResult(frame, version)...), nil)
			fitted, err := strictjson.Parse(line)
			result := fitted.Get("result")
			valid := err == nil && !bytes.Contains(line, []byte("\n")) && (structured == "" || result.Get("structuredContent").Kind() == strictjson.Object)
			for block := range result.Get("content").Elements() {
				kind := block.Get("type").Text()
				valid = valid && (kind != "audio" || version != "2024-11-05") && (kind != "resource_link" || version >= "2025-06-18")
			}
			for mark := range 10 {
				mark := fmt.Append(nil, "M", mark)
				valid = valid && bytes.Contains(line, mark) == bytes.Contains(text, mark)
			}
			if !valid {
				t.Fatalf("in %s, %s became %s (%v)", version, text, line, err)
			}
		}
	}
}

func TestAnEndedCallKeepsAQuestionOnlyIfItsTurnIsHeld(t *testing.T) {
	for held, want := range map[bool]int{false: 0, true: 1} {
		e := &Egress{questions: questions{open: map[string]*question{}}}
		c := &call{egress: e, cancel: func() {}, done: make(chan struct{})}
		e.questions.add(&question{reply: func(_, _ []byte) {}}, c)
		close(c.done)
		if (&turn{call: c, held: held}).close(); len(e.questions.open) != want {
			t.Errorf("held is %t: %d questions are left", held, len(e.questions.open))
		}
	}
}

func TestAStreamIsReopenedWithBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var at []time.Duration
		keepOpen(t.Context(), func() bool {
			if at = append(at, time.Since(began)); len(at) == 3 {
				time.Sleep(time.Minute)
			}
			return len(at) < 4
		})
		if got := fmt.Sprint(at); got != "[0s 250ms 750ms 1m1s]" {
			t.Errorf("it was opened at %s", got)
		}
	})
}
