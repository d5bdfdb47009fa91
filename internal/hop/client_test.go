package hop

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// An origin reads request heads with net/http, and answers in raw bytes.
type origin struct {
	addr                     string
	opened, closed, requests atomic.Int32
}

func rawOrigin(t testing.TB, answer func(net.Conn)) *origin {
	l := listen(t)
	o := &origin{addr: l.Addr().String()}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			o.opened.Add(1)
			go func() {
				defer o.closed.Add(1)
				defer conn.Close()
				in := bufio.NewReader(conn)
				for _, err := http.ReadRequest(in); err == nil; _, err = http.ReadRequest(in) {
					o.requests.Add(1)
					answer(conn)
				}
			}()
		}
	}()
	return o
}

func say(text string) func(net.Conn) {
	return func(conn net.Conn) { _, _ = io.WriteString(conn, text) }
}

func (c *Client) idleCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.idle)
}

func TestClientReadsEachFraming(t *testing.T) {
	const inChunks = "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	for _, tt := range []struct {
		method, answer, want string
		kept, broken         bool
	}{
		{answer: "200 OK\r\ncontent-length: 2\r\n\r\nab", want: "ab", kept: true},
		{answer: inChunks + "1\r\na\r\n1;x=y\r\nb\r\n0\r\nX-Sum: 1\r\n\r\n", want: "ab", kept: true},
		{answer: "100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + ok, want: "ok", kept: true},
		{answer: "204 No Content\r\n\r\n", kept: true},
		{answer: "200 OK\r\nX: " + strings.Repeat("x", maxHead-100) + "\r\nContent-Length: 2\r\n\r\nab", want: "ab", kept: true},
		{answer: "304 Not Modified\r\nContent-Length: 5\r\n\r\n", kept: true},
		{answer: "307 Temporary Redirect\r\nLocation: /x\r\nContent-Length: 0\r\n\r\n", kept: true},
		{method: "HEAD", answer: "200 OK\r\nContent-Length: 5\r\n\r\n", kept: true},
		{answer: "200 OK\r\n\r\nuntil EOF", want: "until EOF"},
		{answer: "200 OK\r\nConnection: close\r\nContent-Length: 1\r\n\r\na", want: "a"},
		{answer: "200 OK\r\nContent-Length: 3\r\n\r\nab", broken: true},
		{answer: inChunks + "1\r\na", broken: true},
		{answer: inChunks + "1\r\na\r\n", broken: true},
		{answer: inChunks + "1\r\na\r\n1", broken: true},
		{answer: inChunks + "1\r\na\r\n0\r\n", broken: true},
		{answer: "200 OK\r\nX: " + strings.Repeat("x", maxHead) + "\r\n\r\n", broken: true},
		{answer: "200 OK\r\nA: b\rC: d\r\n\r\n", broken: true},
		{answer: "101 Switching Protocols\r\n\r\n", broken: true},
		{answer: "", broken: true},
	} {
		o := rawOrigin(t, func(conn net.Conn) {
			if say("HTTP/1.1 " + tt.answer)(conn); !tt.kept {
				conn.Close()
			}
		})
		client, req := clientOf(t, o.addr, nil), post("")
		if tt.method != "" {
			req.Method = tt.method
		}
		for range 2 {
			got, err := call(t.Context(), client, req)
			if got != tt.want || (err != nil) != tt.broken || errors.Is(err, ErrNotSent) || errors.Is(err, io.EOF) || (client.idleCount() == 1) != tt.kept {
				t.Errorf("%.60q: got %q, %v, with %d idle", tt.answer, got, err, client.idleCount())
			}
		}
		if o.requests.Load() != 2 || tt.kept && o.opened.Load() != 1 {
			t.Errorf("%.60q: %d requests on %d connections", tt.answer, o.requests.Load(), o.opened.Load())
		}
	}
}

func TestClientAgainstNetHTTP(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
		w.Header()["x-seen"] = []string{r.Host + r.RequestURI, strings.Join(r.Header["A"], "+"), r.Header.Get("User-Agent") + r.Header.Get("Content-Type")}
		w.Header().Set("Keep-Alive", "timeout=5")
		_, _ = io.Copy(w, r.Body)
	}))
	defer server.Close()
	addr := server.Listener.Addr().String()
	resp := must(clientOf(t, addr, nil).Do(t.Context(), &Request{
		Method: "POST", Path: "/a//b?c", Header: Header{{"A", "1"}, {"a", "2"}, {"Content-Length", "1"}}, Body: []byte("abc"),
	}))
	want := Header{{"x-seen", addr + "/a//b?c"}, {"x-seen", "1+2"}, {"x-seen", ""}}
	if body := must(ReadAll(resp, 3)); string(body) != "abc" || resp.Length != 3 || !slices.Equal(resp.Header, want) {
		t.Errorf("got %+v, %q", resp.Header, body)
	}
}

func TestErrNotSent(t *testing.T) {
	o := rawOrigin(t, say(ok))
	closed := clientOf(t, o.addr, nil)
	closed.Close()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	config, anonymous := mutualTLS(), mutualTLS()
	anonymous.RootCAs, anonymous.Certificates = config.RootCAs, nil
	secure := serve(t, ServerConfig{Handler: HandlerFunc(echo), TLS: config})
	check := func(name string) func(*Response, error) {
		return func(_ *Response, err error) {
			if !errors.Is(err, ErrNotSent) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	ctx, client := t.Context(), clientOf(t, o.addr, nil)
	check("no listener")(NewClient(ClientConfig{Network: "unix", Address: t.TempDir() + "/none"}).Do(ctx, post("")))
	check("stalled handshake")(NewClient(ClientConfig{Network: "tcp", Address: listen(t).Addr().String(), TLS: config, DialTimeout: patience}).Do(ctx, post("")))
	check("untrusted server")(clientOf(t, secure, mutualTLS()).Do(ctx, post("")))
	check("untrusted client")(clientOf(t, secure, anonymous).Do(ctx, post("")))
	check("closed")(closed.Do(ctx, post("")))
	check("cancelled")(client.Do(cancelled, post("")))
	check("method")(client.Do(ctx, &Request{Method: "GET /\r\n"}))
	check("path")(client.Do(ctx, &Request{Method: "GET", Path: "/ HTTP/1.1\r\nA: b"}))
	check("host")(client.Do(ctx, &Request{Method: "GET", Host: "h\r\nA: b"}))
	check("value")(client.Do(ctx, &Request{Method: "GET", Header: Header{{"A", "b\nC: d"}}}))
	if n := o.requests.Load(); n != 0 {
		t.Errorf("%d requests arrived", n)
	}
}

func TestRequestIsNeverResent(t *testing.T) {
	var answered atomic.Bool
	o := rawOrigin(t, func(conn net.Conn) {
		if answered.Swap(true) {
			conn.Close()
		}
		say(ok)(conn)
	})
	client, req := clientOf(t, o.addr, nil), &Request{Method: "GET", Header: Header{{"Idempotency-Key", "k"}}}
	must(call(t.Context(), client, req))
	if _, err := call(t.Context(), client, req); err == nil || errors.Is(err, ErrNotSent) || o.requests.Load() != 2 {
		t.Errorf("%v after %d requests", err, o.requests.Load())
	}
}

func TestSpoiledIdleConnectionIsReplaced(t *testing.T) {
	for _, spoil := range []func(net.Conn){func(conn net.Conn) { conn.Close() }, say("HTTP/1.1 408 Timeout\r\n\r\n")} {
		conns := make(chan net.Conn, 2)
		client := clientOf(t, rawOrigin(t, func(conn net.Conn) {
			say(ok)(conn)
			conns <- conn
		}).addr, nil)
		must(call(t.Context(), client, post("")))
		spoil(<-conns)
		eventually(t, "the news to arrive", func() bool { return !client.idle[0].isQuiet() })
		if got, err := call(t.Context(), client, post("")); got != "ok" {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestIdleConnectionsEnd(t *testing.T) {
	o := rawOrigin(t, say(ok))
	brief := NewClient(ClientConfig{Network: "tcp", Address: o.addr, MaxIdle: patience})
	lasting := clientOf(t, o.addr, nil)
	for i, client := range []*Client{brief, brief, lasting} {
		must(call(t.Context(), client, post("")))
		lasting.Reconnect()
		eventually(t, "the connection to close", func() bool { return int(o.closed.Load()) == i+1 })
	}
}

const firstEvent = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nevent\r\n"

func TestOpenStreamEnds(t *testing.T) {
	for _, how := range []string{"cancel", "close the body", "close the client"} {
		o := rawOrigin(t, say(firstEvent))
		client := clientOf(t, o.addr, nil)
		ctx, cancel := context.WithCancel(t.Context())
		resp := must(client.Do(ctx, post("")))
		expect(t, resp.Body, "event")
		read := make(chan error)
		go func() {
			_, err := io.ReadAll(resp.Body)
			read <- err
		}()
		map[string]func(){"cancel": cancel, "close the body": func() { resp.Body.Close() }, "close the client": client.Close}[how]()
		if err := await(t, read, how); err == nil || errors.Is(err, ErrNotSent) || errors.Is(err, context.Canceled) != (how == "cancel") {
			t.Errorf("%s: %v", how, err)
		}
		eventually(t, "the connection to close", func() bool { return o.closed.Load() == 1 })
		cancel()
	}
}

func TestLateLastChunkKeepsTheConnection(t *testing.T) {
	rest := make(chan string)
	o := rawOrigin(t, func(conn net.Conn) {
		say(firstEvent)(conn)
		say(<-rest)(conn)
	})
	client := clientOf(t, o.addr, nil)
	keeps := func(end string) bool {
		closed := o.closed.Load()
		ctx, cancel := context.WithCancel(t.Context())
		resp := must(client.Do(ctx, post("")))
		expect(t, resp.Body, "event")
		resp.Body.Close()
		cancel()
		rest <- end
		eventually(t, "a verdict", func() bool { return client.idleCount() == 1 || o.closed.Load() > closed })
		return client.idleCount() == 1
	}
	eventually(t, "a connection to be kept", func() bool { return keeps(lastChunk) })
	if keeps("4\r\nmore\r\n"+lastChunk) || keeps("") {
		t.Error("kept a connection with more to come")
	}
}

func TestEarlyAnswerToALargeBody(t *testing.T) {
	client := clientOf(t, rawOrigin(t, func(conn net.Conn) {
		say(ok)(conn)
		<-t.Context().Done() // reading nothing more
	}).addr, nil)
	if got, err := call(t.Context(), client, post(strings.Repeat("x", 32<<20))); got != "ok" || client.idleCount() != 0 {
		t.Errorf("got %q, %v, with %d idle", got, err, client.idleCount())
	}
}

func TestAbandonedCallsNeverCrossAnswers(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body[:len(body)/2])
		w.(http.Flusher).Flush()
		_, _ = w.Write(body[len(body)/2:])
	}))
	defer server.Close()
	client := clientOf(t, serve(t, ServerConfig{Handler: clientOf(t, server.Listener.Addr().String(), nil)}), nil)
	var workers sync.WaitGroup
	for seed := range uint64(8) {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 60 {
				want := strings.Repeat(string(rune('a'+random.IntN(26))), random.IntN(3*maxInlineBody))
				limit := []time.Duration{within, time.Duration(random.IntN(2000)) * time.Microsecond}[random.IntN(2)]
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				if got, err := call(ctx, client, post(want)); err == nil && got != want || err != nil && limit == within {
					t.Errorf("sent %.9q, got %.20q, %v", want, got, err)
				}
				cancel()
			}
		})
	}
	workers.Wait()
}

func TestReadAllLimit(t *testing.T) {
	for _, length := range []int64{3, -1} {
		for limit, want := range map[int]error{2: ErrTooLarge, 3: nil} {
			body := closeSpy{strings.NewReader("abc"), make(chan struct{})}
			if _, err := ReadAll(&Response{Length: length, Body: body}, limit); !errors.Is(err, want) {
				t.Errorf("length %d, limit %d: %v", length, limit, err)
			}
			await(t, body.closed, "Close")
		}
	}
}
