package meshtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// A Request is a modern MCP request, open to being bent before it is sent.
type Request struct {
	Header http.Header
	Body   string
}

// NewRequest returns a request whose params have the given members, written as JSON.
func NewRequest(method, members string) Request {
	if members != "" {
		members += ","
	}
	return Request{
		Header: http.Header{
			"Content-Type": {mcp.JSON}, "Accept": {mcp.JSON + ", " + mcp.EventStream},
			mcp.VersionHeader: {mcp.Modern}, mcp.MethodHeader: {method},
		},
		Body: fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s"_meta":{%q:%q,%q:{}}}}`, method, members, mcp.VersionKey, mcp.Modern, mcp.CapabilitiesKey),
	}
}

// NewCall returns a tools/call.
func NewCall(tool, arguments string) Request {
	r := NewRequest(mcp.MethodCallTool, fmt.Sprintf(`"name":%q,"arguments":%s`, tool, arguments))
	r.Header.Set(mcp.NameHeader, tool)
	return r
}

// With returns r with a header set.
func (r Request) With(name, value string) Request {
	r.Header = r.Header.Clone()
	r.Header.Set(name, value)
	return r
}

// Send posts r and reads the whole answer.
func (r Request) Send(ctx context.Context, client *http.Client, url string) Answer {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(r.Body))
	if err != nil {
		return Answer{Err: err}
	}
	req.Header, req.GetBody = r.Header, nil // or else Go resends a POST that has an Idempotency-Key
	resp, err := client.Do(req)
	if err != nil {
		return Answer{Err: err}
	}
	defer resp.Body.Close()
	a := Answer{Status: resp.StatusCode, Header: resp.Header}
	a.Body, a.Err = io.ReadAll(resp.Body)
	last := a.Body
	if at := bytes.LastIndex(last, []byte("data: ")); at >= 0 && resp.Header.Get("Content-Type") == mcp.EventStream {
		last = last[at+len("data: "):]
	}
	a.Message, _ = strictjson.Parse(last) // absent if it is not JSON
	return a
}

// An Answer is all that came back.
type Answer struct {
	Err     error // of the transport
	Status  int
	Header  http.Header
	Body    []byte
	Message strictjson.Value // the body, or the last event of a stream
}

// Structured returns the result's structuredContent.
func (a Answer) Structured() strictjson.Value {
	return a.Message.Get("result").Get("structuredContent")
}

// Refusal returns the mesh's refusal, in any of its forms, or nil.
func (a Answer) Refusal() *wire.Refusal {
	for _, v := range []strictjson.Value{a.Structured().Get("error"), a.Message.Get("result").Get("_meta").Get("irca/refusal"), a.Message.Get("error")} {
		if v.Get("reason").Exists() {
			return &wire.Refusal{ID: v.Get("id").Text(), Reason: wire.Reason(v.Get("reason").Text()), Message: v.Get("message").Text()}
		}
	}
	return mcp.RefusalIn(a.Message)
}

// Is reports whether the answer is a refusal for reason.
func (a Answer) Is(reason wire.Reason) bool {
	return a.Refusal() != nil && a.Refusal().Reason == reason
}

// OK reports whether a result came, and is no refusal.
func (a Answer) OK() bool {
	return a.Err == nil && a.Message.Get("result").Exists() && a.Refusal() == nil
}

func (a Answer) String() string {
	return fmt.Sprintf("HTTP %d %.600s (error: %v)", a.Status, a.Body, a.Err)
}

// MustBeOK fails the test unless a result came.
func (a Answer) MustBeOK(t testing.TB) Answer {
	t.Helper()
	if !a.OK() {
		t.Fatalf("got %v, want a result", a)
	}
	return a
}

// MustBe fails the test unless the answer is a refusal for reason.
func (a Answer) MustBe(t testing.TB, reason wire.Reason) *wire.Refusal {
	t.Helper()
	if !a.Is(reason) {
		t.Fatalf("got %v, want the refusal %s", a, reason)
	}
	return a.Refusal()
}

var agentClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: Patience}

// Send posts a request to one of an egress's endpoints.
func (s *Sidecar) Send(path string, r Request) Answer {
	return r.Send(s.t.Context(), agentClient, s.URL(path))
}

// Call uses an egress's call_tool.
func (s *Sidecar) Call(capability, arguments string) Answer {
	return s.CallOnce(capability, arguments, "")
}

// CallOnce is Call with an idempotency key.
func (s *Sidecar) CallOnce(capability, arguments, key string) Answer {
	return s.Send("/mcp", NewCall("call_tool", fmt.Sprintf(`{"capability":%q,"arguments":%s,"idempotency_key":%q}`, capability, arguments, key)))
}

// Find uses an egress's find_tools.
func (s *Sidecar) Find(intent string) Answer {
	return s.Send("/mcp", NewCall("find_tools", fmt.Sprintf(`{"intent":%q}`, intent)))
}
