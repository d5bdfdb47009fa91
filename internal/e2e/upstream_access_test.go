package e2e

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

func putFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		t.Fatal(err)
	}
	return path
}

// filesIn returns the content of each file under dir.
func filesIn(dir string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if content, err := os.ReadFile(path); err == nil {
			files[path] = string(content)
		}
		return nil
	})
	return files
}

func TestUpstreamCredentials(t *testing.T) {
	t.Parallel()
	m, dir := meshtest.Start(t, openPolicy), t.TempDir()
	tools := meshtest.NewServer(t, meshtest.Tool("echo", "Echo"))
	var token atomic.Value
	var status atomic.Int32 // for calls alone, so that the node stays in service
	token.Store("s3cret-1")
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code := 0
		if r.Header.Get(mcp.MethodHeader) == mcp.MethodCallTool {
			code = int(status.Load())
		}
		if r.Header.Get("Authorization") != "Bearer "+token.Load().(string) || r.Header.Get("X-Api-Key") != "s3cret-key" || r.URL.RawQuery != "k=s3cret-query" {
			code = http.StatusUnauthorized
		}
		if code == 0 {
			tools.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="/.well-known/oauth-protected-resource"`)
		http.Error(w, fmt.Sprint(r.URL, r.Header), code)
	}))
	t.Cleanup(server.Close)
	bearer := putFile(t, filepath.Join(dir, "token"), "s3cret-1\n")
	ingress := m.Ingress("crm", "--refresh", "1h", "--log-level", "debug", "--upstream", server.URL+"/mcp?k=s3cret-query", "--bearer-file", bearer,
		"--header-file", "X-Api-Key="+putFile(t, filepath.Join(dir, "key"), "\ufeffs3cret-key\r\n"),
		"--upstream-ca", putFile(t, filepath.Join(dir, "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
	egress := m.Egress("agent")
	var seen strings.Builder
	call := func() []meshtest.Answer {
		answers := []meshtest.Answer{egress.Call("crm/echo", "{}"), egress.Send("/mcp/crm", meshtest.NewCall("echo", "{}").With("Authorization", "Bearer mine"))}
		for _, a := range answers {
			fmt.Fprint(&seen, a.Header, string(a.Body))
		}
		return answers
	}

	for _, secret := range []string{"s3cret-1", "s3cret-2"} {
		token.Store(secret)
		putFile(t, bearer, secret)
		for _, a := range call() {
			a.MustBeOK(t)
		}
	}
	for _, code := range []int32{http.StatusUnauthorized, http.StatusForbidden} {
		status.Store(code)
		for _, a := range call() {
			if refusal := a.MustBe(t, wire.UpstreamUnavailable); a.Status != http.StatusOK || a.Header.Get("WWW-Authenticate") != "" || !strings.Contains(refusal.Message, "--bearer-file") {
				t.Errorf("HTTP %d became %v %v", code, a.Header, a)
			}
		}
		ingress.WaitLog(fmt.Sprintf("HTTP %d: its operator has to give the sidecar a valid credential with --bearer-file", code))
	}
	status.Store(http.StatusInternalServerError)
	call()
	token.Store("s3cret-3")
	call()
	ingress.WaitLog("not serving")
	status.Store(0)
	putFile(t, bearer, "s3cret-3")
	meshtest.Eventually(t, "the new token is in use", func() bool { return egress.Call("crm/echo", "{}").OK() })

	ingress.Stop()
	for where, text := range map[string]string{"answers": seen.String(), "logs": ingress.Log() + egress.Log() + m.Gateway.Log(), "files": fmt.Sprint(filesIn(ingress.Data), filesIn(m.Data))} {
		if at := strings.Index(text, "s3cret"); at >= 0 {
			t.Errorf("the %s hold a secret: %.300q", where, text[max(0, at-200):])
		}
	}
}

func TestOldSSEUpstream(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, openPolicy)
	tools := newSDKServer(mcp.Legacy)
	old := sdk.NewSSEHandler(func(*http.Request) *sdk.Server { return tools }, nil)
	var streams atomic.Int32
	server := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if r.Method == http.MethodGet {
			streams.Add(1)
			defer streams.Add(-1)
		}
		old.ServeHTTP(w, r)
	})
	ingress := m.Ingress("old", "--refresh", "1h", "--upstream", server.URL+"/v1/sse", "--bearer-file", putFile(t, filepath.Join(t.TempDir(), "token"), "token"))
	egress := m.Egress("agent")

	client := connectSDK(t, httpDoor(egress), "/mcp/old", mcp.Legacy)
	client.mustCall(t, "old/echo", "{}")
	egress.Call("old/echo", "{}").MustBeOK(t)
	m.Egress("other").Call("old/echo", "{}").MustBeOK(t)
	if got := streams.Load(); got != 4 {
		t.Errorf("%d connections, want one for the ingress and one for each of three sessions", got)
	}

	server.CloseClientConnections()
	meshtest.Eventually(t, "the ingress sees them gone", func() bool { return strings.Count(ingress.Log(), "server stopped by itself") == 4 })
	egress.Call("old/echo", "{}").MustBeOK(t)
	ingress.Stop()
	meshtest.Eventually(t, "no connection is left", func() bool { return streams.Load() == 0 })
}

// shellServer is a legacy stdio server that needs no file of the test's. Its tool
// echo returns what report prints.
func shellServer(before, report string) []string {
	return []string{"--", "sh", "-c", before + `
while read -r line; do
	id=${line#*'"id":'}; id=${id%%,*}
	case $line in
	*'"initialize"'*) body='"result":{"protocolVersion":"` + mcp.Legacy + `","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
	*'"tools/list"'*) body='"result":{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}' ;;
	*'"tools/call"'*) body='"result":{"content":[],"structuredContent":{"report":"'$(` + report + `)'"}}' ;;
	*'"id":'*) body='"error":{"code":-32601,"message":"no"}' ;;
	*) continue ;;
	esac
	printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$body"
done`}
}

func TestStdioHost(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, openPolicy)
	egress := m.Egress("agent")
	report := func(a meshtest.Answer) string { return a.MustBeOK(t).Structured().Get("report").Text() }

	t.Run("a banner, and secrets from a file", func(t *testing.T) {
		file := putFile(t, filepath.Join(t.TempDir(), ".env"), "\ufeff# keys\r\nexport KEY='s3cret one'\r\nIRCA_JOIN=x\r\n")
		ingress := m.Ingress("noisy", append([]string{"--env-file", file}, shellServer(`echo "Ready, with $KEY"; echo '{"level":"info"}'; echo "using $KEY" >&2`, `echo "$KEY$IRCA_JOIN"`)...)...)
		if got := report(egress.Call("noisy/echo", "{}")); got != "s3cret one" {
			t.Errorf("got %q", got)
		}
		putFile(t, file, "KEY=s3cret two")
		if got := report(egress.Send("/mcp/noisy", legacyCall(legacySession(t, egress, "/mcp/noisy")))); got != "s3cret two" {
			t.Errorf("a new process got %q", got)
		}
		ingress.Stop()
		if log := ingress.Log(); strings.Contains(log, "s3cret") || !strings.Contains(log, "Ready, with ${KEY}") || !strings.Contains(log, "using ${KEY}") {
			t.Error("the log should have the server's lines without the secret")
		}
	})

	t.Run("one that dies at start", func(t *testing.T) {
		broken := filepath.Join(t.TempDir(), "broken")
		ingress := m.Ingress("fragile", append([]string{"--refresh", "1h"}, shellServer(`if [ -e '`+broken+`' ]; then echo "no module named x" >&2; exit 3; fi`, "true")...)...)
		putFile(t, broken, "")
		const tries = 6
		for range tries {
			egress.Send("/mcp/fragile", legacyInitialize()).MustBe(t, wire.UpstreamUnavailable)
		}
		egress.Call("fragile/echo", "{}").MustBe(t, wire.UpstreamUnavailable)
		ingress.WaitLog("no module named x")
		ingress.WaitLog("exit status 3")
		ingress.WaitLog("waiting to restart")
		if starts := strings.Count(ingress.Log(), "no module named x"); starts > tries {
			t.Errorf("%d starts for %d requests", starts, tries+1)
		}
		os.Remove(broken)
		meshtest.Eventually(t, "it is started again", func() bool { return egress.Call("fragile/echo", "{}").OK() })
	})

	t.Run("the cap, and no leaks", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("only Linux ends the children of a killed sidecar")
		}
		ingress := m.Ingress("many", append([]string{"--max-children", "4"}, shellServer(`sleep 600 & echo "pids $$ $!" >&2`, "true")...)...)
		running := func() (n int) {
			for _, match := range regexp.MustCompile(`pids (\d+) (\d+)`).FindAllStringSubmatch(ingress.Log(), -1) {
				// The server has to be reaped. What it started is an orphan, which may never be.
				if _, err := os.Stat("/proc/" + match[1]); err == nil && !ingress.Ended() {
					n++
				} else if slices.ContainsFunc(match[1:], isLive) {
					n++
				}
			}
			return n
		}
		var sessions []string
		for range 5 {
			sessions = append(sessions, legacySession(t, egress, "/mcp/many"))
		}
		meshtest.Eventually(t, "the caller has two processes and the ingress one", func() bool { return running() == 3 })
		if a := egress.Send("/mcp/many", legacyCall(sessions[0])); a.Status != http.StatusNotFound {
			t.Errorf("a displaced session got %v", a)
		}
		egress.Send("/mcp/many", legacyCall(sessions[4])).MustBeOK(t)
		ingress.Kill()
		meshtest.Eventually(t, "none outlives the sidecar", func() bool { return running() == 0 })
	})

	t.Run("another user", func(t *testing.T) {
		args, data := m.SidecarArgs("guest")
		args = slices.Concat(args, []string{"--listen", "127.0.0.1:0", "--user", "54321:54322"},
			shellServer("", `echo $(id -u) $(id -G) $HOME $(ls '`+filepath.Dir(data)+`' >/dev/null 2>&1 && echo outside) $(cat '`+data+`/instance.json' >/dev/null 2>&1 && echo inside)`))
		if os.Geteuid() != 0 {
			if r := meshtest.Run(t, args...); r.Code != 1 || !strings.Contains(r.Err, "only root") {
				t.Errorf("got %+v", r)
			}
			return
		}
		// Only the directory's own mode is to keep the user out.
		for _, dir := range []string{data, filepath.Dir(data), filepath.Dir(filepath.Dir(data))} {
			if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
				t.Fatal(err)
			}
		}
		if r := meshtest.Run(t, args...); r.Code != 1 || !strings.Contains(r.Err, "chmod 700") {
			t.Errorf("with an open directory: %+v", r)
		}
		os.Remove(data)
		meshtest.Spawn(t, append([]string{meshtest.Binary()}, args...)...).WaitLog(meshtest.SidecarReady)
		if got, want := report(egress.Call("guest/echo", "{}")), "54321 54322 / outside"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func isLive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}
