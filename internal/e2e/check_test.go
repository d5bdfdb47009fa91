package e2e

import (
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"irca/internal/meshtest"
	"irca/sidecar"
	"irca/sidecar/check"
)

// mustCheck runs irca check, and wants the named checks to fail with these words and no others to.
func mustCheck(t *testing.T, failures map[string]string, args ...string) map[string]check.Status {
	t.Helper()
	r := meshtest.Run(t, append([]string{"check", "--json"}, args...)...)
	var report check.Report
	if err := json.Unmarshal([]byte(r.Out), &report); err != nil || r.Code != min(len(failures), 1) || report.OK != (r.Code == 0) {
		t.Fatalf("got %+v", r)
	}
	statuses := map[string]check.Status{}
	for _, result := range report.Checks {
		statuses[result.Name] = result.Status
		words, fails := failures[result.Name]
		if fails != (result.Status == check.Failed) || fails && (result.Fix == "" || !strings.Contains(result.Detail+result.Fix, words)) {
			t.Errorf("got %+v, want failures %v", result, failures)
		}
	}
	return statuses
}

func TestCheck(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, bankPolicy)
	server := meshtest.NewServer(t, bankTools()...)
	args, data := m.SidecarArgs("bank")
	enrolled := slices.Concat(args[1:len(args)-2], []string{"--listen", meshtest.FreeAddress(t)})
	join, upstream := args[len(args)-2:], []string{"--upstream", server.URL}
	with := func(flags ...string) []string { return slices.Concat(enrolled, upstream, flags) }
	type failures = map[string]string

	mustCheck(t, failures{"certificate": "irca join-token bank"}, with()...)
	mustCheck(t, nil, with(join...)...)
	if _, err := os.Stat(data); err == nil {
		t.Error("the check made the data directory")
	}

	ingress := meshtest.Spawn(t, slices.Concat([]string{meshtest.Binary(), "sidecar"}, with(join...))...)
	ingress.WaitLog(meshtest.SidecarReady) // so the token was not spent
	for name, status := range mustCheck(t, nil, with("--channels", "#Finance")...) {
		if status != check.OK && name != "exposure" {
			t.Errorf("beside a running sidecar, %s is %s", name, status)
		}
	}
	m.Egress("agent").Call("bank/score", "{}").MustBeOK(t)

	ingress.Stop()
	before := filesIn(data)
	locked := serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	mustCheck(t, failures{"gateway": "irca gateway", "upstream": "start the server"}, with("--gateway", "https://"+meshtest.FreeAddress(t), "--upstream", "http://"+meshtest.FreeAddress(t))...)
	mustCheck(t, failures{"gateway": "another mesh", "upstream": "--bearer-file"}, with("--gateway", "https://"+meshtest.Start(t, openPolicy).Address, "--upstream", locked.URL)...)
	mustCheck(t, failures{"channels": `"fnance", only audit, finance`, "upstream": "path"}, with("--channels", "fnance", "--upstream", serveHTTP(t, http.NotFound).URL)...)
	mustCheck(t, failures{"certificate": "belongs to node bank", "flags": "need a command"}, with("--node", "clerk", "--env-file", "x")...)
	mustCheck(t, failures{"upstream": "exit status 3"}, append(slices.Clone(enrolled), "--", "sh", "-c", "exit 3")...)

	for off, want := range map[time.Duration]string{time.Hour: "ahead of", -time.Hour: "behind", 2 * time.Second: "within"} {
		report := check.Run(t.Context(), sidecar.Config{Node: "bank", Gateway: "https://" + m.Address, DataDir: data, Now: func() time.Time { return time.Now().Add(off) }})
		if clock := report.Checks[2]; report.OK != (want == "within") || !strings.Contains(clock.Detail, want) {
			t.Errorf("with a clock %v off: %+v", off, report)
		}
	}

	m.Operate("revoke", "node", "bank")
	if r := meshtest.Run(t, append([]string{"check"}, with()...)...); r.Code != 1 || !strings.Contains(r.Out, "is revoked") || !strings.Contains(r.Out, "fix: ") {
		t.Errorf("got %+v", r)
	}
	if !maps.Equal(before, filesIn(data)) {
		t.Error("a check changed the data directory")
	}
}

func TestAnExposedUpstreamIsReported(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's table of sockets")
	}
	m := meshtest.Start(t, openPolicy)
	server := meshtest.NewServer(t, meshtest.Tool("echo", "Echo"))
	wildcard, err := net.Listen("tcp4", "0.0.0.0:0")
	if err != nil {
		t.Fatal(err)
	}
	defer wildcard.Close()
	go func() {
		_ = http.Serve(wildcard, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.RemoteAddr, "127.0.0.1:") {
				server.ServeHTTP(w, r)
			}
		}))
	}()
	ingress := m.Ingress("open", "--upstream", "http://"+strings.Replace(wildcard.Addr().String(), "0.0.0.0", "127.0.0.1", 1))
	ingress.WaitLog(wildcard.Addr().String() + ", so callers can reach it around the sidecar")
	mustCheck(t, map[string]string{"exposure": "listen on 127.0.0.1"}, ingress.Args[2:]...)
}
