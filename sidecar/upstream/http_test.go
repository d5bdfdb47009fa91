package upstream

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"irca/internal/hop"
)

func describe(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Location", "/private")
	fmt.Fprintf(w, "%s %s %s", r.Host, r.RequestURI, must(io.ReadAll(r.Body)))
}

func open(t *testing.T, url string) Upstream {
	s := must(NewHTTP(HTTPConfig{URL: url}))
	t.Cleanup(func() { s.Close() })
	return s
}

func TestHTTPAddresses(t *testing.T) {
	dir := t.TempDir()
	server := httptest.NewServer(http.HandlerFunc(describe))
	defer server.Close()
	socket := must(hop.Listen("unix:" + dir + "/s"))
	go func() { _ = server.Config.Serve(socket) }()
	defer socket.Close()
	host := server.Listener.Addr().String()
	for url, want := range map[string]string{
		server.URL:                       host + " /mcp",
		server.URL + "/":                 host + " /",
		server.URL + "/a%2Fb?k=v":        host + " /a%2Fb?k=v",
		"unix:" + dir + "/s":             "localhost:80 /mcp",
		"unix://" + dir + "/s:/rpc?k=:/": "localhost:80 /rpc?k=:/",
	} {
		resp := must(open(t, url).Do(t.Context(), &hop.Request{Method: "POST", Host: "public", Path: "/other?x", Body: []byte("body")}))
		equal(t, text(resp)+resp.Header.Get("Location"), want+" body")
	}
}

func TestHTTPSVerifiesTheServer(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(describe))
	defer server.Close()
	if _, err := open(t, server.URL).Do(t.Context(), postAs("a", "", "")); !errors.Is(err, hop.ErrNotSent) || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
}

func TestBadURLs(t *testing.T) {
	for url, want := range map[string]string{
		"":                     "must start with",
		"localhost:8000/mcp":   "must start with",
		"http":                 "malformed",
		"ws://host":            "must start with",
		"http://":              "malformed",
		"http://a:secret@h:x/": "malformed",
		"http://a:secret@h/":   "credentials",
		"unix:":                "no path",
	} {
		if _, err := NewHTTP(HTTPConfig{URL: url}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", url, err, want)
		}
	}
}

func TestRedirects(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if status, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
			w.Header().Set("Location", r.URL.RawQuery)
			w.WriteHeader(status)
		} else {
			describe(w, r)
		}
	}))
	defer server.Close()
	host := server.Listener.Addr().String()
	for _, tt := range []struct {
		path     string
		followed bool
		requests int32 // for two calls
	}{
		{"/307?/mcp/", true, 3},
		{"/308?" + server.URL + "/mcp/", true, 3},
		{"/307?/307?/mcp/", false, 4},
		{"/302?/mcp/", false, 2},
		{"/307?https://" + host + "/mcp/", false, 2},
		{"/307?http://127.0.0.1/mcp/", false, 2},
	} {
		s := open(t, server.URL+tt.path)
		for range 2 {
			resp, err := s.Do(t.Context(), postAs("a", "", "body"))
			if tt.followed {
				equal(t, text(must(resp, err)), host+" /mcp/ body")
			} else if err == nil || !strings.Contains(err.Error(), "final address") {
				t.Errorf("%s: %v", tt.path, err)
			}
		}
		if n := requests.Swap(0); n != tt.requests {
			t.Errorf("%s: %d requests, want %d", tt.path, n, tt.requests)
		}
	}
}
