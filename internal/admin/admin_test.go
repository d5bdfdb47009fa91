package admin

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
)

func TestProfilesAndCausesAreForLocalClients(t *testing.T) {
	listener, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	const cause = "dial tcp upstream.example:9000"
	defer Serve(listener, Config{Ready: func() error { return errors.New(cause) }, Logger: slog.New(slog.DiscardHandler)})()
	for _, c := range []struct {
		header, value string
		isLocal       bool
	}{
		{"Host", listener.Addr().String(), true},
		{"Host", "localhost", true},
		{"Host", "[::1]:8473", true},
		{"Host", "dashboard.example", false},
		{"Forwarded", "for=192.0.2.1", false},
		{"X-Forwarded-For", "192.0.2.1", false},
		{"X-Real-IP", "192.0.2.1", false},
	} {
		get := func(path string) (int, string) {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+listener.Addr().String()+path, nil)
			req.Header.Set(c.header, c.value)
			req.Host = req.Header.Get("Host")
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			return resp.StatusCode, string(body)
		}
		if status, _ := get("/debug/pprof/goroutine"); (status == http.StatusOK) != c.isLocal {
			t.Errorf("%+v: a profile got HTTP %d", c, status)
		}
		if status, body := get("/readyz"); status != http.StatusServiceUnavailable || strings.Contains(body, cause) != c.isLocal {
			t.Errorf("%+v: the probe got HTTP %d and %q", c, status, body)
		}
	}
}
