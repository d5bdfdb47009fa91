package upstream

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

// oldServer serves one HTTP+SSE client at /sse. It answers a request with an empty
// result, unless its method is "wait", which holds its POST until a ping comes, or a status.
func oldServer(endpoint string) http.HandlerFunc {
	lines, pinged := make(chan string, 8), make(chan struct{}, 8)
	return func(w http.ResponseWriter, r *http.Request) {
		m, _ := jsonrpc.Scan(must(io.ReadAll(r.Body)))
		var status int
		switch _, err := fmt.Sscan(m.Method, &status); {
		case r.Method == http.MethodGet:
			w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
			for line := ": hello\r\n\r\nevent: ping\r\ndata: 1\r\n\r\nevent: endpoint\r\ndata: " + endpoint; ; {
				fmt.Fprint(w, line, "\r\n\r\n")
				w.(http.Flusher).Flush()
				select {
				case line = <-lines:
				case <-r.Context().Done():
					return
				}
			}
		case r.URL.RequestURI() != "/messages?id=1":
			w.WriteHeader(http.StatusMethodNotAllowed)
		case err == nil:
			w.WriteHeader(status)
		default:
			switch m.Method {
			case "wait":
				lines <- "data: " + filled(progress, "")
				<-pinged
			case "ping":
				pinged <- struct{}{}
			}
			lines <- "data: " + filled(done, string(m.At(m.ID)))
		}
	}
}

func TestSSE(t *testing.T) {
	s := open(t, serve(t, oldServer("messages?id=1")).URL+"/sse")
	resp := must(s.Do(t.Context(), postAs("a", "", initialize)))
	session := resp.Header.Get(mcp.SessionHeader)
	equal(t, text(resp), filled(done, "0"))
	send := func(caller, method string) (*hop.Response, error) {
		return s.Do(t.Context(), postAs(caller, session, strings.Replace(legacy("7", ""), `"m"`, `"`+method+`"`, 1)))
	}

	waiting := must(send("a", "wait"))
	equal(t, text(must(s.Do(t.Context(), postAs("a", session, ping)))), filled(done, "1"))
	equal(t, text(waiting), events("7", progress, done))

	for status, wasSent := range map[string]bool{"401": false, "413": false, "500": true} {
		if _, err := send("a", status); err == nil || errors.Is(err, hop.ErrNotSent) == wasSent {
			t.Errorf("HTTP %s: %v", status, err)
		}
	}
	for i, step := range []struct {
		caller, method string
		want           int
	}{{"a", "m", 200}, {"b", "m", 404}, {"a", "404", 404}, {"a", "m", 404}} {
		if resp := must(send(step.caller, step.method)); resp.Status != step.want {
			t.Errorf("step %d: got %d %s", i, resp.Status, text(resp))
		}
	}
}

func TestSSEEndpointStaysOnItsOrigin(t *testing.T) {
	var reached atomic.Bool
	other := serve(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	for _, endpoint := range []string{other.URL + "/m?secret", strings.TrimPrefix(other.URL, "http:") + "/m?secret"} {
		_, err := open(t, serve(t, oldServer(endpoint)).URL+"/sse").Do(t.Context(), postAs("a", "", initialize))
		if !errors.Is(err, hop.ErrNotSent) || !strings.Contains(err.Error(), "origin") || strings.Contains(err.Error(), "secret") || reached.Load() {
			t.Errorf("%s: %v", endpoint, err)
		}
	}
}

func TestTransportIsDecidedOnce(t *testing.T) {
	old := oldServer("/messages?id=1")
	var status atomic.Int32
	both := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.RawQuery == "" {
			w.WriteHeader(int(status.Load()))
		} else {
			old(w, r)
		}
	})
	s := open(t, both.URL)
	for _, want := range []int{http.StatusOK, http.StatusBadRequest} {
		status.Store(int32(want))
		if resp := must(s.Do(t.Context(), postAs("a", "", initialize))); resp.Status != want || text(resp) != "" {
			t.Errorf("got %d, want %d", resp.Status, want)
		}
	}

	status.Store(http.StatusOK)
	stated := must(NewHTTP(HTTPConfig{URL: both.URL, SSE: true}))
	defer stated.Close()
	equal(t, text(must(stated.Do(t.Context(), postAs("a", "", initialize)))), filled(done, "0"))

	if resp := must(open(t, serve(t, http.NotFound).URL).Do(t.Context(), postAs("a", "", initialize))); text(resp) != "404 page not found\n" {
		t.Errorf("a server of neither transport: got %d", resp.Status)
	}
}

func FuzzReadEndpoint(f *testing.F) {
	f.Add(": x\n\ndata: /a\r\nevent:endpoint\r\n\r\n")
	f.Fuzz(func(t *testing.T, stream string) {
		if data, ok := readEndpoint(bufio.NewReader(strings.NewReader(stream))); ok && (!strings.Contains(stream, data) || !strings.Contains(stream, "endpoint")) {
			t.Errorf("got %q", data)
		}
	})
}
