package hop

import (
	"context"
	"net"
	"os"
	"strings"
	"testing"
)

func TestParseAddress(t *testing.T) {
	for addr, want := range map[string]string{
		"127.0.0.1:80":                     "tcp 127.0.0.1:80",
		"[::1]:80":                         "tcp [::1]:80",
		"unix:a.sock":                      "unix a.sock",
		"unix:/run/a.sock":                 "unix /run/a.sock",
		"unix:///run/a.sock":               "unix /run/a.sock",
		"8080":                             "neither HOST:PORT",
		"host:":                            "neither HOST:PORT",
		"http://host":                      "neither HOST:PORT",
		"unix:":                            "has no path",
		"unix:@a":                          "abstract socket",
		"unix:" + strings.Repeat("a", 200): "choose a shorter one",
	} {
		network, address, err := ParseAddress(addr)
		if err == nil && network+" "+address != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s %s, %v; want %s", addr, network, address, err, want)
		}
	}
}

func TestListenOnASocket(t *testing.T) {
	t.Chdir(t.TempDir())
	stale := must(net.ListenUnix("unix", &net.UnixAddr{Name: "s"}))
	stale.SetUnlinkOnClose(false)
	stale.Close()

	serveOn(t, NewServer(ServerConfig{Handler: HandlerFunc(func(_ context.Context, req *Request) (*Response, error) {
		return Reply(200, "", []byte(req.Host)), nil
	})}), must(Listen("unix:s")))
	if mode := must(os.Stat("s")).Mode().Perm(); mode != 0o600 {
		t.Errorf("mode %v", mode)
	}
	must(os.Create("file")).Close()
	for addr, want := range map[string]string{"unix:s": "in use", "unix:file": "not a socket"} {
		if _, err := Listen(addr); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", addr, err)
		}
	}
	client := NewClient(ClientConfig{Network: "unix", Address: "s"})
	defer client.Close()
	if got, err := call(t.Context(), client, post("")); got != "localhost" {
		t.Errorf("got %q, %v", got, err)
	}
}
