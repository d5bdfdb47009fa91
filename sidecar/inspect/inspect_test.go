package inspect

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var question = Question{Phase: Results, ID: "1", Caller: "agent", Capability: "bank/pay", Protocol: "mcp", Message: []byte(`{"text":"secret"}`)}

func ask(t *testing.T, url string, q Question) error {
	return NewClient(nil).Ask(t.Context(), Service{URL: url, Timeout: time.Minute}, q)
}

func TestOnlyAClearYesAllows(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n\r\n"
	const unclear = `the inspection service's answer is not {"allow": true} or {"allow": false}`
	const failed = "the inspection service failed: "
	for answer, want := range map[string]string{
		ok + `{"allow":true,"score":0.1}`:           "<nil>",
		ok + `{"allow":false}`:                      "denied by the inspection service",
		ok + `{"allow":false,"code":"card_number"}`: "denied by the inspection service as card_number",
		ok + `{"allow":false,"code":"a secret"}`:    "denied by the inspection service",
		ok:                                          unclear,
		ok + `{}`:                                   unclear,
		ok + `{"Allow":true}`:                       unclear,
		ok + `{"allow":"true"}`:                     unclear,
		ok + `{"allow":false,"allow":true}`:         unclear,
		ok + `{"allow":true} secret`:                unclear,
		ok + `{"allow":true}` + strings.Repeat(" ", maxVerdict):                failed + "its answer broke off, or is larger than 64 KiB",
		"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n" + `{"allow":true}`:     failed + "its answer broke off, or is larger than 64 KiB",
		"HTTP/1.1 500 secret\r\n\r\n" + `{"allow":true}`:                       failed + "it answered HTTP 500",
		"HTTP/1.1 307 Elsewhere\r\nLocation: /next\r\n\r\n" + `{"allow":true}`: failed + "it answered HTTP 307",
		"secret\r\n\r\n": failed + "it gave no HTTP answer",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, answer)
		}))
		if got := fmt.Sprint(ask(t, server.URL, question)); got != want {
			t.Errorf("%.80q: got %s, want %s", answer, got, want)
		}
		server.Close()
	}
}

func TestTheQuestionOnAUnixSocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "irca") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	listener, err := net.Listen("unix", filepath.Join(dir, "s"))
	if err != nil {
		t.Fatal(err)
	}
	asked := make(chan string, 4)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		asked <- r.URL.Path + " " + string(body)
		fmt.Fprint(w, `{"allow":true}`)
	})}}
	server.Start()
	defer server.Close()
	url := "unix:" + listener.Addr().String() + ":/check"

	for message, want := range map[string]error{`{"a":1,"a":2}`: ErrUnreadable, "\"\xff\"": ErrUnreadable, "1 2": ErrUnreadable, strings.Repeat("1", MaxMessage+1): ErrTooLarge} {
		if err := ask(t, url, Question{Message: []byte(message)}); !errors.Is(err, want) {
			t.Errorf("%.20q: got %v, want %v", message, err, want)
		}
	}
	noToken := NewClient(func() (string, error) { return "", os.ErrNotExist })
	if err := noToken.Ask(t.Context(), Service{url, time.Minute}, question); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("without its credential: got %v", err)
	}
	if err := ask(t, url, question); err != nil {
		t.Fatal(err)
	}
	const want = `/check {"version":1,"phase":"results","id":"1","caller":"agent","capability":"bank/pay","protocol":"mcp","message":{"text":"secret"}}`
	if got := <-asked; got != want {
		t.Errorf("the first question was %s", got)
	}
}

func TestAnUntrustedCertificateIsNoVerdict(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"allow":true}`) }))
	defer server.Close()
	if err := ask(t, server.URL, question); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
}

// The check is called directly, so that nothing is dialled if it is wrong.
func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	for address, want := range map[string]bool{"127.0.0.1:80": true, "[::1]:80": true, "192.0.2.1:80": false, "0.0.0.0:80": false, "[2001:db8::1]:80": false, "": false} {
		if err := onlyLoopback("tcp", address, nil); (err == nil) != want {
			t.Errorf("%q: got %v", address, err)
		}
	}
}
