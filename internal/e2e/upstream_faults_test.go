package e2e

import (
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

func serveHTTP(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

// A framing writes a server's answer in one of the ways that real servers do.
type framing func(w http.ResponseWriter, answer string)

func framed(contentType, format string) framing {
	return func(w http.ResponseWriter, answer string) {
		w.Header().Set("Content-Type", contentType)
		fmt.Fprintf(w, format, answer)
	}
}

func compressed[W io.WriteCloser](coding string, open func(io.Writer) W, contentType, format string) framing {
	return func(w http.ResponseWriter, answer string) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Encoding", coding)
		z := open(w)
		defer z.Close()
		fmt.Fprintf(z, format, answer)
	}
}

// unframed writes what net/http would not.
func unframed(rest func(answer string) string) framing {
	return func(w http.ResponseWriter, answer string) {
		conn, _, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\n", rest(answer))
	}
}

func TestAnswersInAnyFraming(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, openPolicy)
	tools := meshtest.NewServer(t, meshtest.Tool("echo", "Echo"))
	var current atomic.Pointer[framing]
	use := func(f framing) { current.Store(&f) }
	m.Ingress("odd", "--refresh", "1h", "--upstream", serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		tools.ServeHTTP(answer, r)
		frame := compressed("gzip", gzip.NewWriter, mcp.JSON, "%s")
		if r.Header.Get(mcp.MethodHeader) == mcp.MethodCallTool {
			frame = *current.Load()
		}
		frame(w, answer.Body.String())
	}).URL)
	egress := m.Egress("agent")
	client := connectSDK(t, httpDoor(egress), "/mcp/odd", mcp.Modern)

	for name, frame := range map[string]framing{
		"CRLF":                 framed(mcp.EventStream, "event: message\r\ndata: %s\r\n\r\n"),
		"comments":             framed(mcp.EventStream, ": ping\n\nid: 1\n: between\ndata:%s\nretry: 5\n\n: bye\n\n"),
		"an empty first event": framed(mcp.EventStream, "id: 0\ndata: \n\ndata: %s\n\n"),
		"charset in a stream":  framed("text/event-stream;charset=UTF-8", "data: %s\n\n"),
		"charset in JSON":      framed("application/json; charset=utf-8", "%s"),
		"gzip":                 compressed("gzip", gzip.NewWriter, mcp.JSON, "%s"),
		"a gzipped stream":     compressed("GZIP", gzip.NewWriter, mcp.EventStream, "data: %s\n\n"),
		"deflate":              compressed("deflate", zlib.NewWriter, mcp.JSON, "%s"),
		"no length":            unframed(func(answer string) string { return "\r\n" + answer }),
		"a stale length beside chunks": unframed(func(answer string) string {
			return fmt.Sprintf("Content-Length: 7\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(answer), answer)
		}),
	} {
		t.Run(name, func(t *testing.T) {
			use(frame)
			before := len(tools.Calls())
			client.mustCall(t, "odd/echo", "{}")
			first := egress.CallOnce("odd/echo", "{}", name).MustBeOK(t)
			// The repeat comes from the ledger, under an id of another length.
			repeat := meshtest.NewCall("echo", "{}").With("Idempotency-Key", name)
			repeat.Body = strings.Replace(repeat.Body, `"id":1`, `"id":"a longer id"`, 1)
			again := egress.Send("/mcp/odd", repeat).MustBeOK(t)
			if got := len(tools.Calls()) - before; got != 2 || string(first.Structured().Raw()) != string(again.Structured().Raw()) {
				t.Errorf("%d calls, want 2; first %v, again %v", got, first, again)
			}
		})
	}

	t.Run("a line of several MiB", func(t *testing.T) {
		use(framed(mcp.EventStream, "data: %s\r\n\r\n"))
		arguments := `{"text":"` + strings.Repeat("x", 3<<20) + `"}`
		for _, a := range []meshtest.Answer{egress.Call("odd/echo", arguments), egress.Send("/mcp/odd", meshtest.NewCall("echo", arguments))} {
			if got := a.MustBeOK(t).Structured().Get("arguments").Raw(); string(got) != arguments {
				t.Errorf("got %d bytes of %d", len(got), len(arguments))
			}
		}
	})

	t.Run("a wrong length is never taken for a result", func(t *testing.T) {
		for _, off := range []int{-9, -1, 9} {
			use(unframed(func(answer string) string {
				return fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(answer)+off, answer)
			}))
			egress.Call("odd/echo", "{}").MustBe(t, wire.OutcomeUnknown)
			if a := egress.Send("/mcp/odd", meshtest.NewCall("echo", "{}")); a.OK() {
				t.Errorf("off by %d: %v", off, a)
			}
		}
	})
}

func TestParticularUpstreams(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, openPolicy)
	egress := m.Egress("agent")
	tools := newSDKServer(mcp.Legacy)
	type mode struct{ http.Handler }
	var current atomic.Pointer[mode]
	restart := func() {
		current.Store(&mode{sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil)})
	}
	restart()
	var gets atomic.Int32
	var address atomic.Value
	server := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Host != address.Load() || r.Header.Get("Origin") != "":
			w.WriteHeader(http.StatusMisdirectedRequest)
		case r.URL.Path == "/team/a/mcp":
			http.Redirect(w, r, "http://"+r.Host+"/team/a/mcp/", http.StatusTemporaryRedirect)
		case r.URL.Path != "/team/a/mcp/":
			http.NotFound(w, r)
		case r.Method == http.MethodGet:
			gets.Add(1)
			w.WriteHeader(http.StatusMethodNotAllowed)
		default:
			current.Load().ServeHTTP(w, r)
		}
	})
	address.Store(server.Listener.Addr().String())
	m.Ingress("picky", "--refresh", "1h", "--upstream", server.URL+"/team/a/mcp")

	t.Run("a Host check, a path, a 307 and 405 on GET", func(t *testing.T) {
		connectSDK(t, httpDoor(egress), "/mcp/picky", mcp.Legacy).mustCall(t, "picky/echo", "{}")
		egress.Call("picky/echo", "{}").MustBeOK(t)
		meshtest.Eventually(t, "the client's GET has arrived", func() bool { return gets.Load() > 0 })
	})

	t.Run("a dead session", func(t *testing.T) {
		session := legacySession(t, egress, "/mcp/picky")
		egress.Send("/mcp/picky", legacyCall(session)).MustBeOK(t)
		restart()
		if a := egress.Send("/mcp/picky", legacyCall(session)); a.Status != http.StatusNotFound {
			t.Errorf("got %v, want the 404 on which a client starts again", a)
		}
		egress.Send("/mcp/picky", legacyCall(legacySession(t, egress, "/mcp/picky"))).MustBeOK(t)
		egress.Call("picky/echo", "{}").MustBeOK(t)
	})

	t.Run("a redirect does not reveal the inner address", func(t *testing.T) {
		session := legacySession(t, egress, "/mcp/picky")
		var followed atomic.Int32
		inner := serveHTTP(t, func(http.ResponseWriter, *http.Request) { followed.Add(1) })
		current.Store(&mode{http.RedirectHandler(inner.URL+"/inner", http.StatusTemporaryRedirect)})
		for _, a := range []meshtest.Answer{egress.Send("/mcp/picky", legacyCall(session)), egress.Call("picky/echo", "{}")} {
			if seen := fmt.Sprint(a.Header, string(a.Body)); a.Refusal() == nil || strings.Contains(seen, "127.0.0.1") || strings.Contains(seen, "inner") || followed.Load() > 0 {
				t.Errorf("got %s; followed %d times", seen, followed.Load())
			}
		}
	})
}

func legacyRequest(session, body string) meshtest.Request {
	r := meshtest.Request{Body: body, Header: http.Header{"Content-Type": {mcp.JSON}, "Accept": {mcp.JSON + ", " + mcp.EventStream}}}
	if session == "" {
		return r
	}
	return r.With(mcp.SessionHeader, session).With(mcp.VersionHeader, mcp.Legacy)
}

func legacyInitialize() meshtest.Request {
	return legacyRequest("", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"`+mcp.Legacy+`","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`)
}

func legacySession(t *testing.T, egress *meshtest.Sidecar, path string) string {
	t.Helper()
	session := egress.Send(path, legacyInitialize()).MustBeOK(t).Header.Get(mcp.SessionHeader)
	egress.Send(path, legacyRequest(session, `{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	return session
}

func legacyCall(session string) meshtest.Request {
	return legacyRequest(session, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{}}}`)
}

// A call that is running when its sidecar is told to stop may still need the egress.
func TestEgressOutlastsTheIngress(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, openPolicy)
	front, back := meshtest.NewServer(t, meshtest.Tool("echo", "Echo")), meshtest.NewServer(t, meshtest.Tool("echo", "Echo"))
	m.Ingress("back", "--upstream", back.URL)
	both := m.Egress("front", "--listen", meshtest.FreeAddress(t), "--upstream", front.URL)
	egress, answered := m.Egress("agent"), make(chan meshtest.Answer, 1)
	go func() { answered <- egress.Call("front/echo", `{"hold":true}`) }()
	meshtest.Eventually(t, "the call is running", func() bool { return len(front.Calls()) == 1 })

	both.Signal(syscall.SIGTERM)
	m.Gateway.WaitLog("deregistered")
	both.Call("back/echo", "{}").MustBeOK(t)
	front.Release()
	(<-answered).MustBeOK(t)
	if code := both.Wait(); code != 0 {
		t.Errorf("exit status %d", code)
	}
}
