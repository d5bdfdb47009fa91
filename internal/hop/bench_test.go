package hop

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkHop sends small requests over 32 mTLS connections. The load and the
// origin share the process, so a proxy's cost is its CPU time less that of "none".
func BenchmarkHop(b *testing.B) {
	config := mutualTLS()
	origin := serve(b, ServerConfig{Handler: HandlerFunc(echo), TLS: config})
	for _, proxy := range []struct{ name, addr string }{
		{"none", origin},
		{"hop", serve(b, ServerConfig{Handler: clientOf(b, origin, config), TLS: config})},
		{"ReverseProxy", reverseProxy(b, origin, config)},
	} {
		b.Run(proxy.name, func(b *testing.B) {
			client, req := clientOf(b, proxy.addr, config), post(strings.Repeat("x", 200))
			req.Header = Header{{"Content-Type", "application/json"}, {"Accept", "application/json, text/event-stream"}, {"Mcp-Method", "tools/call"}}
			b.SetParallelism(max(32/runtime.GOMAXPROCS(0), 1))
			b.ReportAllocs()
			start := cpuTime()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if got, err := call(context.Background(), client, req); len(got) != len(req.Body) {
						b.Errorf("got %q, %v", got, err)
					}
				}
			})
			b.ReportMetric(float64(cpuTime()-start)/float64(b.N), "cpu-ns/op")
		})
	}
}

func reverseProxy(b *testing.B, origin string, config *tls.Config) (addr string) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: origin})
	proxy.Transport = &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: 64}
	server := httptest.NewUnstartedServer(proxy)
	server.TLS = config
	server.StartTLS()
	b.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

type filler struct{}

func (filler) Read(p []byte) (int, error) { return len(p), nil }

// BenchmarkStream relays 50 MiB. Its B/op shows that memory stays flat.
func BenchmarkStream(b *testing.B) {
	const size = 50 << 20
	origin := serve(b, ServerConfig{Handler: HandlerFunc(func(context.Context, *Request) (*Response, error) {
		return &Response{Status: http.StatusOK, Length: -1, Body: io.NopCloser(io.LimitReader(filler{}, size))}, nil
	})})
	config := mutualTLS()
	client := clientOf(b, serve(b, ServerConfig{Handler: clientOf(b, origin, nil), TLS: config}), config)
	b.SetBytes(size)
	b.ReportAllocs()
	for b.Loop() {
		resp := must(client.Do(b.Context(), post("")))
		if n, err := io.Copy(io.Discard, resp.Body); n != size {
			b.Fatal(n, err)
		}
		resp.Body.Close()
	}
}
