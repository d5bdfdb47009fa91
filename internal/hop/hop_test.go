package hop

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"math/big"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// within bounds waits that only a bug makes long.
const within = 10 * time.Second

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func await[T any](t testing.TB, ch <-chan T, what string) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(within):
		t.Fatalf("timed out waiting for %s", what)
		panic("unreachable")
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(within); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// mutualTLS returns a config that serves as both ends and trusts only itself.
func mutualTLS() *tls.Config {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		RootCAs:      roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert,
	}
}

func listen(t testing.TB) net.Listener {
	l := must(Listen("127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	return l
}

func serveOn(t testing.TB, s *Server, l net.Listener) (addr string) {
	served := make(chan error, 1)
	go func() { served <- s.Serve(l) }()
	t.Cleanup(func() {
		_ = s.Shutdown(t.Context()) // already over, so this cuts
		if err := await(t, served, "Serve to return"); err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	return l.Addr().String()
}

func serve(t testing.TB, config ServerConfig) (addr string) {
	return serveOn(t, NewServer(config), listen(t))
}

func clientOf(t testing.TB, addr string, config *tls.Config) *Client {
	c := NewClient(ClientConfig{Network: "tcp", Address: addr, TLS: config, MaxIdle: time.Minute, DialTimeout: within})
	t.Cleanup(c.Close)
	return c
}

func echo(_ context.Context, req *Request) (*Response, error) {
	return Reply(http.StatusOK, "", req.Body), nil
}

func post(body string) *Request {
	return &Request{Method: http.MethodPost, Path: "/", Body: []byte(body)}
}

// call returns the body of the answer to req.
func call(ctx context.Context, h Handler, req *Request) (string, error) {
	resp, err := h.Do(ctx, req)
	if err != nil {
		return "", err
	}
	body, err := ReadAll(resp, 64<<20)
	return string(body), err
}

func expect(t testing.TB, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func TestHopCarriesBodiesOfEverySize(t *testing.T) {
	config := mutualTLS()
	origin := serve(t, ServerConfig{Handler: HandlerFunc(echo)})
	proxy := serve(t, ServerConfig{Handler: clientOf(t, origin, nil), TLS: config})
	client := clientOf(t, proxy, config)
	for _, edge := range []int{1, smallBuffer, maxInlineBody, maxHead, defaultMaxBody - 1} {
		for size := edge - 1; size <= edge+1; size++ {
			want := strings.Repeat("0123456", size/7+1)[:size]
			if got, err := call(t.Context(), client, post(want)); err != nil || got != want {
				t.Fatalf("%d bytes came back as %d, %v", size, len(got), err)
			}
		}
	}
}
