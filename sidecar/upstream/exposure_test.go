package upstream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/hop"
)

// procWith makes up the tables of a system with one socket.
func procWith(address, state string) fstest.MapFS {
	at, words := netip.MustParseAddrPort(address), ""
	for word := range slices.Chunk(at.Addr().AsSlice(), 4) {
		words += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
	}
	proc, name := fstest.MapFS{"net/tcp": {Data: []byte("  sl  local_address rem_address   st\n")}}, "net/tcp6"
	if at.Addr().Is4() {
		name = "net/tcp"
	}
	proc[name] = &fstest.MapFile{Data: fmt.Appendf(nil, "   0: %s:%04X 00000000:0000 %s 0\n", words, at.Port(), state)}
	return proc
}

// None of these has a credential, so nothing is contacted.
func TestExposure(t *testing.T) {
	for _, tt := range []struct{ url, socket, state, want string }{
		{"http://127.0.0.1:8000", "127.0.0.1:8000", "0A", ""},
		{"http://[::1]:8000", "[::1]:8000", "0A", ""},
		{"http://127.0.0.1:8000", "[::ffff:127.0.0.1]:8000", "0A", ""},
		{"http://127.0.0.1:8000", "0.0.0.0:8001", "0A", ""},
		{"http://127.0.0.1:8000", "192.0.2.1:8000", "01", ""},
		{"http://127.0.0.1:8000", "192.0.2.9:8000", "0A", ""}, // the sidecar's own
		{"unix:/s", "0.0.0.0:80", "0A", ""},
		{"http://127.0.0.1:8000", "0.0.0.0:8000", "0A", "at 0.0.0.0:8000"},
		{"http://LOCALHOST", "[::]:80", "0A", "at [::]:80"},
		{"http://127.0.0.1:8000", "192.0.2.1:8000", "0A", "at 192.0.2.1:8000"},
		{"https://crm.example/mcp", "127.0.0.1:1", "0A", "crm.example, which is not a loopback"},
	} {
		got := must(FindExposure(t.Context(), HTTPConfig{URL: tt.url}, procWith(tt.socket, tt.state), "192.0.2.9:8000"))
		if (got == nil) != (tt.want == "") || got != nil && !strings.Contains(got.Problem, tt.want) {
			t.Errorf("%+v: got %+v", tt, got)
		}
	}
	if _, err := FindExposure(t.Context(), HTTPConfig{URL: "http://localhost"}, fstest.MapFS{}, ""); !errors.Is(err, ErrNoSocketTable) {
		t.Errorf("without /proc: %v", err)
	}
}

func TestACredentialHelpsOnlyIfItIsDemanded(t *testing.T) {
	tools := sdk.NewServer(&sdk.Implementation{Name: "fixture", Version: "1"}, nil)
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil)
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/locked" && r.Header.Get("Key")+r.URL.RawQuery == "" {
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			handler.ServeHTTP(w, r)
		}
	})
	proc := procWith(strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "0.0.0.0", 1), "0A")
	for path, exposed := range map[string]bool{"/locked": false, "/open": true} {
		for _, config := range []HTTPConfig{{URL: server.URL + path + "?key"}, {URL: server.URL + path, Header: hop.Header{{Name: "Key", Value: "k"}}}} {
			if got := must(FindExposure(t.Context(), config, proc, "")); (got != nil) != exposed {
				t.Errorf("%s: got %+v", config.URL, got)
			}
		}
	}
}

func TestTheKernelsTableIsUnderstood(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	want := serve(t, http.NotFound).Listener.Addr().String()
	for line := range strings.Lines(string(must(os.ReadFile("/proc/net/tcp")))) {
		if address, ok := parseListener(line); ok && address.String() == want {
			return
		}
	}
	t.Errorf("%s was not found", want)
}
