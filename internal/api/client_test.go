package api

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"irca/internal/hop"
	"irca/internal/wire"
)

func TestAddress(t *testing.T) {
	for urls, want := range map[string]string{
		"https://a":                     "a:443",
		"https://a:1/, https://[::1]:2": "a:1,[::1]:2",
		"https://a:1,":                  "",
		"https://a:1,b:2":               "",
	} {
		if got, err := Address(urls); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", urls, got, err, want)
		}
	}
}

func TestOnlyWhatIsSafeGoesToTheNextGateway(t *testing.T) {
	refuse := func(elsewhere string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(ElsewhereHeader, elsewhere)
			http.Error(w, `{"error":{"reason":"gateway_unavailable"}}`, http.StatusServiceUnavailable)
		}
	}
	dies := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for _, tt := range []struct {
		name  string
		first http.HandlerFunc // nil if it is down
		path  string
		moves bool
	}{
		{"down", nil, wire.PathRotate, true},
		{"declines", refuse("1"), wire.PathRotate, true},
		{"refuses", refuse(""), wire.PathAuthorize, false},
		{"dies at a mint", dies, wire.PathAuthorize, true},
		{"dies at a refund", dies, wire.PathRefund, false},
		{"dies at a rotation", dies, wire.PathRotate + "?os_user=root", false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var reached atomic.Bool
			first := httptest.NewTLSServer(tt.first)
			second := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				reached.Store(true)
				_, _ = w.Write([]byte("{}"))
			}))
			defer first.Close()
			defer second.Close()
			if tt.first == nil {
				first.Close()
			}
			trust := &tls.Config{RootCAs: second.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
			client := NewClient(strings.ReplaceAll(first.URL+","+second.URL, "https://", ""), trust)
			defer client.Close()
			if err := client.Post(t.Context(), tt.path, wire.Empty{}, new(wire.Empty)); (err == nil) != tt.moves || reached.Load() != tt.moves || errors.Is(err, hop.ErrNotSent) {
				t.Errorf("got %v, and the second was reached: %v", err, reached.Load())
			}
		})
	}
}
