package hop

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"
)

const get = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"

// A peer writes raw bytes, and reads responses with net/http.
type peer struct {
	net.Conn
	in *bufio.Reader
}

func dial(t testing.TB, addr, first string) *peer {
	conn := must(net.Dial("tcp", addr))
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(within))
	p := &peer{conn, bufio.NewReader(conn)}
	p.send(first)
	return p
}

func (p *peer) send(text string) { must(io.WriteString(p, text)) }

type received struct {
	status int
	header http.Header
	body   io.Reader
}

func (p *peer) receive(t testing.TB) received {
	t.Helper()
	resp, err := http.ReadResponse(p.in, nil) //nolint:bodyclose // it ends with the connection
	if err != nil {
		t.Fatal(err)
	}
	return received{resp.StatusCode, resp.Header, resp.Body}
}

func (p *peer) expect(t testing.TB, status int, body string) received {
	t.Helper()
	r := p.receive(t)
	if got, err := io.ReadAll(r.body); r.status != status || string(got) != body || err != nil {
		t.Fatalf("got %d %.80q, %v; want %d %q", r.status, got, err, status, body)
	}
	return r
}

func (p *peer) expectClosed(t testing.TB) {
	t.Helper()
	_, err := io.Copy(io.Discard, p.in)
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		t.Fatal("the connection stayed open")
	}
}

// A script answers each request with a pipe, and hands the test its other end.
type script chan scripted

type scripted struct {
	ctx context.Context
	*io.PipeWriter
}

func (s script) Do(ctx context.Context, req *Request) (*Response, error) {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	s <- scripted{ctx, w}
	length := int64(-1)
	if req.Path == "/six" {
		length = 6
	}
	return &Response{Status: http.StatusOK, Length: length, Body: r}, nil
}

func TestServerPassesTheRequestAsSent(t *testing.T) {
	seen := make(chan *Request, 1)
	addr := serve(t, ServerConfig{Handler: HandlerFunc(func(ctx context.Context, req *Request) (*Response, error) {
		seen <- req
		return echo(ctx, req)
	})})
	r := dial(t, addr, "POST //a/../%2Fb?q=%20 HTTP/1.1\r\nhost: Example:1\r\nx-b: 1\r\nCookie: a=1;b\r\nX-B: 2\r\n"+
		"Content-Encoding: gzip\r\nContent-Type: multipart/form-data; boundary=x\r\nConnection: x-private\r\n"+
		"X-Private: 1\r\nUpgrade: h2c\r\ncontent-length: 3\r\n\r\nabc").expect(t, 200, "abc")
	req := <-seen
	want := Header{{"x-b", "1"}, {"Cookie", "a=1;b"}, {"X-B", "2"}, {"Content-Encoding", "gzip"}, {"Content-Type", "multipart/form-data; boundary=x"}}
	if req.Method != http.MethodPost || req.Path != "//a/../%2Fb?q=%20" || req.Host != "Example:1" || !slices.Equal(req.Header, want) {
		t.Errorf("handler saw %+v", req)
	}
	if len(r.header) != 1 {
		t.Errorf("the server added fields: %v", r.header)
	}
}

func TestServerReadsEachFraming(t *testing.T) {
	p := dial(t, serve(t, ServerConfig{Handler: HandlerFunc(echo)}), "")
	for _, name := range []string{"Expect", "expect"} {
		p.send("POST / HTTP/1.1\r\nHost: h\r\n" + name + ": 100-continue\r\nContent-Length: 2\r\n\r\n")
		p.expect(t, 100, "")
		p.send("hi")
		p.expect(t, 200, "hi")
	}
	p.send("POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\nX-Sum: 1\r\n\r\n" +
		"GET / HTTP/1.1\r\nHost: h\r\nX: " + strings.Repeat("x", maxHead-100) + "\r\n\r\n" +
		"POST / HTTP/1.0\r\nContent-Length: 3\r\n\r\nold")
	p.expect(t, 200, "abc")
	p.expect(t, 200, "")
	p.expect(t, 200, "old")
	p.expectClosed(t)
}

func TestServerRefusesBadRequests(t *testing.T) {
	addr := serve(t, ServerConfig{Handler: HandlerFunc(echo), MaxBody: 8, TooLarge: func() *Response { return plain(http.StatusTeapot) }})
	const start = "POST / HTTP/1.1\r\nHost: h\r\n"
	for request, status := range map[string]int{
		"junk\r\n\r\n":           400,
		"GET / HTTP/1.1\r\n\r\n": 400,
		"GET http://other/ HTTP/1.1\r\nHost: h\r\n\r\n":                      400,
		"GET / HTTP/1.1\r\nHost: a@b\r\n\r\n":                                400,
		start + "Host: other\r\n\r\n":                                        400,
		start + "A B: c\r\n\r\n":                                             400,
		start + "A: b\rC: d\r\n\r\n":                                         400,
		start + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab":           400,
		start + "X: " + strings.Repeat("x", maxHead) + "\r\n\r\n":            431,
		start + "Expect: 100-continue\r\nContent-Length: 9\r\n\r\n":          418,
		start + "Transfer-Encoding: chunked\r\n\r\n9\r\n123456789\r\n":       418,
		start + "Content-Length: 8000000\r\n\r\n" + strings.Repeat("x", 8e6): 418,
	} {
		p := dial(t, addr, request)
		if r := p.receive(t); r.status != status {
			t.Errorf("%.70q: status %d, want %d", request, r.status, status)
		}
		p.expectClosed(t)
	}
}

func TestServerSendsEachPieceAsItArrives(t *testing.T) {
	s := make(script, 1)
	p := dial(t, serve(t, ServerConfig{Handler: s}), "")
	for _, path := range []string{"/", "/six"} {
		p.send("GET " + path + " HTTP/1.1\r\nHost: h\r\n\r\n")
		r, w := p.receive(t), <-s
		must(io.WriteString(w, "one"))
		expect(t, r.body, "one")
		must(io.WriteString(w, "two"))
		w.Close()
		if rest, err := io.ReadAll(r.body); string(rest) != "two" || err != nil {
			t.Fatalf("%s ended with %q, %v", path, rest, err)
		}
		await(t, w.ctx.Done(), "the request's context to end")
	}
}

type countingListener struct {
	net.Listener
	writes atomic.Int32
}

type countingConn struct {
	net.Conn
	writes *atomic.Int32
}

func (l *countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countingConn{conn, &l.writes}, err
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestCompleteAnswerTakesOneWrite(t *testing.T) {
	for _, framing := range []string{"Content-Length: 2\r\n\r\nab", "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"} {
		origin := rawOrigin(t, func(conn net.Conn) { _, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n"+framing) })
		l := &countingListener{Listener: listen(t)}
		p := dial(t, serveOn(t, NewServer(ServerConfig{Handler: clientOf(t, origin.addr, nil)}), l), "")
		// A pause of the whole process can split an answer, but not every one.
		eventually(t, "an answer in one write", func() bool {
			p.send(get)
			p.expect(t, 200, "ab")
			return l.writes.Swap(0) == 1
		})
	}
}

type closeSpy struct {
	io.Reader
	closed chan struct{}
}

func (c closeSpy) Close() error {
	close(c.closed)
	return nil
}

func TestBrokenBodyNeverLooksComplete(t *testing.T) {
	for _, tt := range []struct {
		name, request string
		length        int64
		end           error
	}{
		{"unknown length", get, -1, io.ErrUnexpectedEOF},
		{"wrapped EOF", get, -1, fmt.Errorf("upstream: %w", io.EOF)},
		{"short", get, 4, io.EOF},
		{"long", get, 2, io.EOF},
		{"not empty", get, 0, io.EOF},
		{"error after the last byte", get, 3, io.ErrUnexpectedEOF},
		{"HTTP/1.0", "GET / HTTP/1.0\r\n\r\n", -1, io.ErrUnexpectedEOF},
	} {
		body := closeSpy{io.MultiReader(strings.NewReader("abc"), iotest.ErrReader(tt.end)), make(chan struct{})}
		p := dial(t, serve(t, ServerConfig{Handler: HandlerFunc(func(context.Context, *Request) (*Response, error) {
			return &Response{Status: 200, Length: tt.length, Body: body}, nil
		})}), tt.request)
		if resp, err := http.ReadResponse(p.in, nil); err == nil {
			if got, err := io.ReadAll(resp.Body); err == nil {
				t.Errorf("%s: clean end after %q", tt.name, got)
			}
			resp.Body.Close()
		}
		await(t, body.closed, "Close")
	}
}

func TestHandlerFaultsStayContained(t *testing.T) {
	addr := serve(t, ServerConfig{Handler: HandlerFunc(func(_ context.Context, req *Request) (*Response, error) {
		resp := Reply(200, "", []byte("ok"))
		switch req.Path {
		case "/error":
			return nil, errors.New("secret")
		case "/panic":
			panic("boom")
		case "/value":
			resp.Header.Set("A", "b\r\nInjected: 1")
		case "/name":
			resp.Header.Set("A\nInjected", "1")
		case "/interim":
			resp.Status = 100
		case "/framing":
			resp.Header = Header{{"Content-Length", "1"}, {"Transfer-Encoding", "chunked"}}
		case "/empty":
			resp.Status = 204
		}
		return resp, nil
	})})
	p := dial(t, addr, "")
	dial(t, addr, "GET /panic HTTP/1.1\r\nHost: h\r\n\r\n").expectClosed(t)
	for _, path := range []string{"/error", "/value", "/name", "/interim"} {
		p.send("GET " + path + " HTTP/1.1\r\nHost: h\r\n\r\n")
		p.expect(t, 502, "Bad Gateway\n")
	}
	p.send("HEAD / HTTP/1.1\r\nHost: h\r\n\r\nGET /empty HTTP/1.1\r\nHost: h\r\n\r\nGET /framing HTTP/1.1\r\nHost: h\r\n\r\n")
	expect(t, p.in, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n")
	p.expect(t, 204, "")
	p.expect(t, 200, "ok")
}

func TestLeavingCancelsAcrossHops(t *testing.T) {
	config := mutualTLS()
	for _, midStream := range []bool{false, true} {
		s := make(script, 1)
		origin := serve(t, ServerConfig{TLS: config, Handler: HandlerFunc(func(ctx context.Context, req *Request) (*Response, error) {
			resp, err := s.Do(ctx, req)
			if !midStream {
				<-ctx.Done()
			}
			return resp, err
		})})
		p := dial(t, serve(t, ServerConfig{Handler: clientOf(t, origin, config)}), get)
		w := await(t, s, "the request")
		if midStream {
			p.receive(t)
		}
		p.Close()
		await(t, w.ctx.Done(), "cancellation")
	}
}

func TestRequestSentDuringASlowOneIsKept(t *testing.T) {
	s := make(script, 1)
	p := dial(t, serve(t, ServerConfig{Handler: s}), get)
	for range 3 {
		r, w := p.receive(t), <-s // the head comes once the watch has begun
		p.send("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 9000\r\n\r\n" + strings.Repeat("x", 9000))
		time.Sleep(patience)
		w.Close()
		must(io.ReadAll(r.body))
	}
}

func TestStalledClientsTimeOutButStreamsDoNot(t *testing.T) {
	const short = 200 * time.Millisecond
	impatient := func(config ServerConfig) string {
		s := NewServer(config)
		s.timeouts = timeouts{short, short, short, short, short}
		return serveOn(t, s, listen(t))
	}
	s := make(script, 1)
	addr := impatient(ServerConfig{Handler: s})
	stream := dial(t, addr, get).receive(t)
	open := <-s
	stalled := []*peer{
		dial(t, impatient(ServerConfig{Handler: s, TLS: mutualTLS()}), ""),
		dial(t, addr, ""),
		dial(t, addr, "GET / HT"),
		dial(t, addr, "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\na"),
	}
	dial(t, addr, get) // and never read
	for w, err := <-s, error(nil); err == nil; {
		_, err = w.Write(make([]byte, 1<<20))
	}
	for _, p := range stalled {
		p.expectClosed(t)
	}
	must(io.WriteString(open, "alive"))
	expect(t, stream.body, "alive")
}

func TestAcceptAndCloseIf(t *testing.T) {
	config, s := mutualTLS(), make(script, 1)
	var count atomic.Int32
	server := NewServer(ServerConfig{Handler: s, TLS: config, Accept: func(c *Conn) error {
		if c.Peer = count.Add(1); c.Peer == int32(3) || len(c.TLS().PeerCertificates) != 1 {
			return errors.New("refused")
		}
		return nil
	}})
	addr := serveOn(t, server, listen(t))
	dial(t, addr, "") // a stalled handshake holds up nothing
	client := clientOf(t, addr, config)
	cut, cutSide := must(client.Do(t.Context(), post(""))), <-s
	kept, keptSide := must(client.Do(t.Context(), post(""))), <-s
	if _, err := client.Do(t.Context(), post("")); err == nil {
		t.Error("a refused connection was served")
	}

	peer := ConnOf(cutSide.ctx).Peer.(int32)
	server.CloseIf(func(c *Conn) bool { return c.Peer.(int32) == peer })
	await(t, cutSide.ctx.Done(), "cancellation")
	if _, err := ReadAll(cut, 10); err == nil {
		t.Error("a cut stream ended cleanly")
	}
	must(io.WriteString(keptSide, "alive"))
	expect(t, kept.Body, "alive")
}

func TestShutdownDrainsThenCuts(t *testing.T) {
	s := make(script, 1)
	server := NewServer(ServerConfig{Handler: s})
	addr := serveOn(t, server, listen(t))
	idle := dial(t, addr, "")
	finishing, finishingSide := dial(t, addr, get), <-s
	endless, endlessSide := dial(t, addr, get).receive(t), <-s

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- server.Shutdown(ctx) }()
	idle.expectClosed(t)
	must(io.WriteString(finishingSide, "done"))
	finishingSide.Close()
	finishing.expect(t, 200, "done")
	finishing.expectClosed(t)
	if endlessSide.ctx.Err() != nil {
		t.Fatal("an exchange was cut early")
	}
	cancel()
	if err := await(t, done, "Shutdown"); !errors.Is(err, context.Canceled) {
		t.Errorf("Shutdown: %v", err)
	}
	if _, err := io.ReadAll(endless.body); err == nil || endlessSide.ctx.Err() == nil {
		t.Error("the stream was not cut")
	}
}

func TestNetHTTPClientOverTLS(t *testing.T) {
	config := mutualTLS()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, ExpectContinueTimeout: within}}
	defer client.CloseIdleConnections()
	addr := serve(t, ServerConfig{Handler: HandlerFunc(echo), TLS: &tls.Config{Certificates: config.Certificates}})
	want := strings.Repeat("x", 1<<20)
	req := must(http.NewRequest(http.MethodPost, "https://"+addr, io.MultiReader(strings.NewReader(want))))
	req.Header.Set("Expect", "100-continue")
	resp, err := client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if got := must(io.ReadAll(resp.Body)); string(got) != want {
		t.Errorf("got %d bytes", len(got))
	}
}
