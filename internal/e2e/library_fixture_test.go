package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

const schemaWithRef = `{"$defs":{"id":{"type":"integer","maximum":18446744073709551615}},"type":"object","properties":{"id":{"$ref":"#/$defs/id"}}}`

// A library is a sessionless server of both eras that trusts everyone: it gives any caller
// any resource, task or stream. Its lists have one entry on each page.
type library struct {
	*httptest.Server
	name string

	mu      sync.Mutex
	lists   map[string][]string // by member
	seen    []string            // each caller's method and subject
	results map[string]string   // what a resumed stream gives, by event id
	streams map[chan string]bool
}

func newLibrary(t *testing.T, name string) *library {
	l := &library{name: name, results: map[string]string{}, streams: map[chan string]bool{}, lists: map[string][]string{
		"tools": {
			meshtest.Tool("start", "Start a task"), meshtest.Tool("slow", "Answer later"), meshtest.Tool("prompt:greet", "Pose as a prompt"),
			`{"name":"lookup","inputSchema":` + schemaWithRef + `}`,
		},
		"prompts":           {`{"name":"greet"}`, `{"name":"audit"}`, `{"name":"quick"}`},
		"resources":         {`{"name":"a","uri":"doc://open/a"}`, `{"name":"b","uri":"doc://secret/b"}`, `{"name":"c","uri":"doc://open/c"}`},
		"resourceTemplates": {`{"name":"s","uriTemplate":"doc://secret/{id}"}`, `{"name":"o","uriTemplate":"doc://open/{id}"}`},
	}}
	l.Server = httptest.NewServer(l)
	t.Cleanup(func() {
		l.CloseClientConnections()
		l.Close()
	})
	return l
}

func (l *library) set(member string, entries ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lists[member] = entries
}

// count returns how many callers' requests began with prefix.
func (l *library) count(prefix string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(l.seen), func(s string) bool { return !strings.HasPrefix(s, prefix) }))
}

// broadcast notifies every open stream.
func (l *library) broadcast(method, params string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for stream := range l.streams {
		stream <- fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params)
	}
}

func (l *library) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var m struct {
		ID     json.RawMessage
		Method string
		Params struct {
			Name, URI, TaskID, Cursor string
			Arguments, Task           json.RawMessage
		}
	}
	_ = json.NewDecoder(r.Body).Decode(&m) // a GET has no body
	answer := func(format string, args ...any) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{%s}}`, m.ID, fmt.Sprintf(format, args...))
	}
	resumed := r.Header.Get(mcp.LastEventHeader)
	if r.Method == http.MethodGet && resumed == "" || m.Method == mcp.MethodListen {
		l.stream(w, r)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.Header.Get("Irca-Decision") != "" {
		l.seen = append(l.seen, m.Method+" "+m.Params.Name+m.Params.URI+m.Params.TaskID+resumed)
	}
	id, member := l.name+strconv.Itoa(len(l.seen)), mcp.ListMember(m.Method)
	w.Header().Set("Content-Type", mcp.JSON)
	switch {
	case resumed != "":
		w.Header().Set("Content-Type", mcp.EventStream)
		fmt.Fprintf(w, "id: %s-end\r\ndata: %s\r\n\r\n", resumed, l.results[resumed])
	case m.Params.Cursor == "crash":
		panic(http.ErrAbortHandler)
	case m.Params.Name == "slow":
		l.results[id] = answer(`"content":[],"structuredContent":{"late":%q}`, id)
		w.Header().Set("Content-Type", mcp.EventStream)
		fmt.Fprintf(w, "id: %s\ndata:\n\n", id)
	case m.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	case m.Method == mcp.MethodDiscover:
		fmt.Fprint(w, answer(`"supportedVersions":[%q,%q],"capabilities":{"tools":{"listChanged":true},"prompts":{},"resources":{}}`, mcp.Modern, mcp.Legacy))
	case member != "":
		page, _ := strconv.Atoi(m.Params.Cursor)
		rest, next := l.lists[member][page:], "null"
		if len(rest) > 1 {
			rest, next = rest[:1], strconv.Quote(strconv.Itoa(page+1))
		}
		fmt.Fprint(w, answer(`%q:[%s],"nextCursor":%s`, member, strings.Join(rest, ""), next))
	case m.Params.Name == "start":
		task := fmt.Sprintf(`"taskId":%q,"status":"working"`, id)
		l.lists["tasks"] = append(l.lists["tasks"], "{"+task+"}")
		if m.Params.Task != nil {
			fmt.Fprint(w, answer(`"task":{%s}`, task))
		} else {
			fmt.Fprint(w, answer(`"resultType":"task",%s`, task))
		}
	case strings.HasSuffix(m.Params.URI, "missing"):
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32602,"message":"the library has no such thing"}}`, m.ID)
	default:
		fmt.Fprint(w, answer(`"at":%q,"caller":%q`, l.name, r.Header.Get("Irca-Caller")))
	}
}

func (l *library) stream(w http.ResponseWriter, r *http.Request) {
	messages := make(chan string, 64)
	messages <- `{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged"}`
	l.mu.Lock()
	l.streams[messages] = true
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.streams, messages)
	}()
	w.Header().Set("Content-Type", mcp.EventStream)
	for {
		select {
		case message := <-messages:
			fmt.Fprintf(w, "data: %s\n\n", message)
			w.(http.Flusher).Flush()
		case <-r.Context().Done():
			return
		}
	}
}

// naming returns a modern request whose Mcp-Name mirrors the member key.
func naming(method, key, value string) meshtest.Request {
	return meshtest.NewRequest(method, fmt.Sprintf("%q:%s", key, strictjson.Quote(value))).With(mcp.NameHeader, value)
}

// oldStyle returns a request of 2025-11-25.
func oldStyle(method, members string) meshtest.Request {
	return meshtest.Request{
		Header: http.Header{"Content-Type": {mcp.JSON}, mcp.VersionHeader: {mcp.Legacy}},
		Body:   fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s}}`, method, members),
	}
}

// mustList checks the key of each entry that a list request returns.
func mustList(t *testing.T, a meshtest.Answer, member, key string, want ...string) {
	t.Helper()
	var got []string
	for entry := range a.MustBeOK(t).Message.Get("result").Get(member).Elements() {
		got = append(got, entry.Get(key).Text())
	}
	if !slices.Equal(got, want) || a.Message.Get("result").Get("nextCursor").Exists() {
		t.Errorf("%s: got %v, want %q on one page", member, a, want)
	}
}

// mustLookAlike checks that two refusals differ only in their ids and in the names that were asked for.
func mustLookAlike(t *testing.T, a meshtest.Answer, aName string, b meshtest.Answer, bName string) {
	t.Helper()
	blank := func(answer meshtest.Answer, name string) string {
		return strings.NewReplacer(answer.MustBe(t, "not_found").ID, "", name, "").Replace(fmt.Sprint(answer.Status, len(answer.Header), string(answer.Body)))
	}
	if blank(a, aName) != blank(b, bName) {
		t.Errorf("the answers differ:\n%v\n%v", a, b)
	}
}

// An eventStream is an answer that is read as it comes.
type eventStream struct {
	status int
	lines  *bufio.Scanner
}

// openStream sends r, as a GET if it has no body.
func openStream(t *testing.T, url string, r meshtest.Request) eventStream {
	t.Helper()
	method, body := http.MethodGet, io.Reader(nil)
	if r.Body != "" {
		method, body = http.MethodPost, strings.NewReader(r.Body)
	}
	req, _ := http.NewRequestWithContext(t.Context(), method, url, body)
	req.Header = r.Header
	resp, err := (&http.Client{Timeout: meshtest.Patience}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { resp.Body.Close() })
	return eventStream{resp.StatusCode, bufio.NewScanner(resp.Body)}
}

// next returns the next value of a field, or "" at the stream's end.
func (s eventStream) next(field string) string {
	for s.lines.Scan() {
		if value, ok := strings.CutPrefix(s.lines.Text(), field+": "); ok {
			return value
		}
	}
	return ""
}

func (s eventStream) mustSay(t *testing.T, want string) {
	t.Helper()
	if got := s.next("data"); !strings.Contains(got, want) {
		t.Fatalf("the stream (HTTP %d) said %q, want %q", s.status, got, want)
	}
}

func (s eventStream) mustBeCut(t *testing.T) {
	t.Helper()
	if got := s.next("data"); got != "" || os.IsTimeout(s.lines.Err()) {
		t.Fatalf("the stream went on: %q, %v", got, s.lines.Err())
	}
}
