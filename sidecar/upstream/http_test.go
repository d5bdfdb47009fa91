package upstream

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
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
	if _, err := open(t, server.URL).Do(t.Context(), postAs("a", "", "")); !errors.Is(err, hop.ErrNotSent) || !strings.Contains(err.Error(), "--upstream-ca") {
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

func TestBadCredentials(t *testing.T) {
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		must(0, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	for want, config := range map[string]HTTPConfig{
		"no such file":      {HeaderFiles: []HeaderFile{{Name: "Key", Path: "secret"}}},
		"on one line":       {HeaderFiles: []HeaderFile{{Name: "Key", Path: file("secret\nInjected: 1")}}},
		"must hold":         {HeaderFiles: []HeaderFile{{Name: "Key", Path: file("\n")}}},
		"can be set":        {HeaderFiles: []HeaderFile{{Name: CallerHeader, Path: file("secret")}}},
		"HTTP forbids":      {Header: hop.Header{{Name: "Key", Value: "secret\n"}}},
		"no certificate":    {CAFile: file("secret")},
		"needs an upstream": {URL: "http://localhost", CAFile: file("")},
	} {
		config.URL = cmp.Or(config.URL, "https://localhost")
		if _, err := NewHTTP(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestConfiguredHeadersWinExceptOverTheProtocols(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Host, r.Header["Baggage"], r.Header[CallerHeader])
	})
	s := must(NewHTTP(HTTPConfig{URL: server.URL, Header: hop.Header{{Name: "Host", Value: "named"}, {Name: "baggage", Value: "ours"}, {Name: CallerHeader, Value: "b"}}}))
	defer s.Close()
	req := postAs("a", "", "")
	req.Header.Set("Baggage", "theirs")
	equal(t, text(must(s.Do(t.Context(), req))), "named[ours] [a]")
}

func TestACompressedStreamIsNotHeld(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", r.URL.RawQuery)
		z := gzip.NewWriter(w)
		fmt.Fprint(z, "first")
		z.Flush()
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	resp := must(open(t, server.URL+"/?gzip").Do(t.Context(), postAs("a", "", "")))
	defer resp.Body.Close()
	equal(t, string(must(io.ReadAll(io.LimitReader(resp.Body, 5)))), "first")
	if _, err := open(t, server.URL+"/?br").Do(t.Context(), postAs("a", "", "")); err == nil || !strings.Contains(err.Error(), `"br"`) {
		t.Errorf("got %v", err)
	}
}
