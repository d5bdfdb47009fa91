package chain

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/hop"
	"irca/internal/policy"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/xds"
)

const trace, span = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"

func TestRead(t *testing.T) {
	for traceparent, valid := range map[string]bool{
		"00-" + trace + "-" + span + "-01":                   true,
		"01-" + trace + "-" + span + "-01-more":              true,
		"00-" + trace + "-" + span + "-01-more":              false,
		"ff-" + trace + "-" + span + "-01":                   false,
		"00-" + strings.Repeat("0", 32) + "-" + span + "-01": false,
		"00-" + trace + "-0000000000000000-01":               false,
		"00-" + strings.ToUpper(trace) + "-" + span + "-01":  false,
		"00-" + trace: false,
	} {
		c := Read(hop.Header{{Name: "Traceparent", Value: traceparent}, {Name: "tracestate", Value: "a=1"}, {Name: "Tracestate", Value: "b=2"}}, strictjson.Value{})
		if valid && c != (Context{trace, span, "01", "a=1,b=2"}) || !valid && c != (Context{}) {
			t.Errorf("%s: got %+v", traceparent, c)
		}
	}
}

// Whatever a caller sends, the server reads our context in both places, and the caller's own arguments.
func FuzzHandOn(f *testing.F) {
	for _, params := range []string{`{}`, `{ "arguments" : {"a": 1.0} }`, `{"_meta":null}`, `{"_meta":{"tracestate":"a=1\r\nX: y,irca=z","k":1,"traceparent":"00-` + trace + `-` + span + `-00"},"arguments":[]}`} {
		f.Add(params)
	}
	f.Fuzz(func(t *testing.T, text string) {
		body := []byte(`{"params":` + text + `}`)
		root, _ := strictjson.Parse(body)
		params := root.Get("params")
		if params.Kind() != strictjson.Object {
			return
		}
		handed, _ := enter(t, newTable(), Call{Context: Read(nil, params.Get("_meta"))}, "")
		var header hop.Header
		handed.SetHeader(&header)
		after, err := strictjson.Parse(handed.InMeta(body, params))
		if err != nil || strings.ContainsAny(handed.State, "\r\n") || Read(header, strictjson.Value{}) != handed || Read(nil, after.Get("params").Get("_meta")) != handed ||
			!bytes.Equal(after.Get("params").Get("arguments").Raw(), params.Get("arguments").Raw()) {
			t.Errorf("%+v in %s: %v", handed, after.Raw(), err)
		}
	})
}

func TestDrop(t *testing.T) {
	req := &hop.Request{
		Header: hop.Header{{Name: "Traceparent", Value: "a"}, {Name: "Tracestate", Value: "b"}},
		Body:   []byte(`{"params":{"n": 1.0,"_meta":{"tracestate":"b","k":1,"traceparent":"a"}}}`),
	}
	if Drop(req); len(req.Header) > 0 || string(req.Body) != `{"params":{"n": 1.0,"_meta":{"k":1}}}` {
		t.Errorf("got %v and %s", req.Header, req.Body)
	}
}

func newTable() *Table { return NewTable("self", 0, xds.NewHolder(), time.Now) }

func enter(t *testing.T, table *Table, call Call, actor string) (Context, func()) {
	t.Helper()
	call.Peer, call.Claims = &identity.Peer{Name: "caller", Instance: "one"}, &det.Claims{TraceID: trace, Actor: actor}
	handed, leave, err := table.Enter(call)
	if err != nil {
		t.Fatal(err)
	}
	return handed, func() { leave(true) }
}

// found returns the tokens of a context's parents, or the reason for refusing it.
func found(t *testing.T, table *Table, c Context) (text string) {
	parents, err := table.Find(t.Context(), c)
	if err != nil {
		return string(wire.AsRefusal(err, "", "").Reason)
	}
	for _, p := range parents {
		text += p.DET
	}
	return text
}

func TestFind(t *testing.T) {
	table, traceOnly := newTable(), Context{TraceID: trace, SpanID: span}
	want := func(what string, c Context, want string) {
		t.Helper()
		if got := found(t, table, c); got != want {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	plain, leavePlain := enter(t, table, Call{Token: "p"}, "")
	task, leaveTask := enter(t, table, Call{Token: "t", Task: true}, "")
	want("two are open", traceOnly, "tp")
	want("by tracestate", Context{TraceID: trace, SpanID: span, State: "a=1, " + plain.State}, "p")
	want("another node's", Context{TraceID: wire.NewID(), SpanID: span, State: "irca=other." + span}, "")
	leaveTask()
	want("one is open", traceOnly, "p")
	_, leaveOther := enter(t, table, Call{Token: "o"}, "borrower")
	want("two actors", traceOnly, "malformed")
	leaveOther()
	leavePlain()
	want("none is open", traceOnly, "t")
	want("after its answer", plain, "p")
	_, leaveOther = enter(t, table, Call{Token: "o"}, "borrower")
	want("an open call and a task of two actors", traceOnly, "malformed")
	leaveOther()
	for range maxEnded {
		_, leave, _ := table.Enter(Call{Peer: new(identity.Peer), Claims: &det.Claims{TraceID: trace, Actor: "refused"}, Task: true})
		leave(false)
	}
	want("after sends that were refused", traceOnly, "t")

	for range maxEnded {
		_, leave := enter(t, table, Call{}, "")
		leave()
	}
	want("after a flood", plain, "det_expired")
	want("a task after a flood", task, "t")
	if len(table.bySpan) != maxEnded+1 || len(table.byTrace[trace]) != 1 {
		t.Errorf("it holds %d and %d calls", len(table.bySpan), len(table.byTrace[trace]))
	}

	table.state.Set(&xds.State{Denials: policy.NewDenials(wire.Denial{Kind: wire.KindInstance, Name: "one", Node: "caller"})})
	want("its caller is revoked", task, "revoked")
}
