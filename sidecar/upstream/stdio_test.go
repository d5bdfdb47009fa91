package upstream

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

const (
	initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize"}`
	ping       = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	discover   = `{"jsonrpc":"2.0","id":"p","method":"server/discover","params":{"_meta":{"` + mcp.VersionKey + `":"2026-07-28"}}}`

	done     = `{"jsonrpc":"2.0","id":ID,"result":{}}`
	progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":TOKEN}}`
	logged   = `{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"PAD"}}`
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// modern is a request with params, each followed by a comma.
func modern(id, params string) string {
	return `{"jsonrpc":"2.0","method":"m","params":{` + params + `"_meta":{"progressToken":"t","` + mcp.VersionKey + `":"2026-07-28"}},"id":` + id + `}`
}

func legacy(id, params string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"method":"m","params":{` + params + `"_meta":{"progressToken":"t"}}}`
}

// say is the param that has a puppet write lines.
func say(lines ...string) string {
	return `"say":` + string(must(json.Marshal(append([]string{}, lines...)))) + `,`
}

func filled(line, id string) string {
	return strings.NewReplacer("ID", id, "TOKEN", `"t"`, "PAD", "", "BAD", "\xff").Replace(line)
}

func events(id string, lines ...string) string {
	return filled("event: message\ndata: "+strings.Join(lines, "\n\nevent: message\ndata: ")+"\n\n", id)
}

func postAs(caller, session, body string) *hop.Request {
	return &hop.Request{Method: "POST", Body: []byte(body), Header: hop.Header{{Name: CallerHeader, Value: caller}, {Name: mcp.SessionHeader, Value: session}}}
}

func bare(method, caller, session string) *hop.Request {
	req := postAs(caller, session, "")
	req.Method = method
	return req
}

func text(resp *hop.Response) string { return string(must(hop.ReadAll(resp, 2*mcp.MaxMessage))) }

type pids struct{ PID, Grandchild int }

func pidsIn(answer string) pids {
	var m struct{ Result pids }
	if err := json.Unmarshal([]byte(answer), &m); err != nil || m.Result.PID == 0 {
		panic("no pid in " + answer)
	}
	return m.Result
}

// isRunning takes a zombie for ended, since an orphan may never be reaped.
func isRunning(pid int) bool {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); runtime.GOOS == "linux" {
		return err == nil && !bytes.Contains(stat, []byte(") Z "))
	}
	return exec.Command("kill", "-0", strconv.Itoa(pid)).Run() == nil
}

// A rig is a stdio upstream with a log and a clock that the test can reach.
type rig struct {
	*host
	t       *testing.T
	elapsed atomic.Int64
	logMu   sync.Mutex
	log     strings.Builder
}

func newRig(t *testing.T, kind string, config StdioConfig) *rig {
	r := &rig{t: t}
	config.Command, config.Env = []string{os.Args[0], "serve", kind}, []string{"GORACE=atexit_sleep_ms=0", "PATH=" + os.Getenv("PATH")}
	config.Logger = slog.New(slog.NewTextHandler(r, nil))
	config.Now = func() time.Time { return time.Unix(0, r.elapsed.Add(1)) }
	r.host = must(NewStdio(config)).(*host)
	t.Cleanup(func() { r.Close() })
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.logMu.Lock()
	defer r.logMu.Unlock()
	return r.log.Write(p)
}

func (r *rig) hasLogged(part string) bool {
	r.logMu.Lock()
	defer r.logMu.Unlock()
	return strings.Contains(r.log.String(), strings.Trim(strconv.Quote(part), `"`))
}

func (r *rig) awaitLog(part string) {
	r.t.Helper()
	eventually(r.t, part, func() bool { return r.hasLogged(part) })
}

func (r *rig) awaitProcesses(n int) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(n, " processes"), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.processes == n
	})
}

func (r *rig) expect(status int, req *hop.Request) *hop.Response {
	r.t.Helper()
	resp, err := r.Do(r.t.Context(), req)
	if err != nil {
		r.t.Fatalf("%s %.200s: %v", req.Method, req.Body, err)
	}
	if resp.Status != status {
		r.t.Fatalf("%s %.200s: status %d, want %d", req.Method, req.Body, resp.Status, status)
	}
	return resp
}

func (r *rig) expectError(req *hop.Request, notSent bool, part string) {
	r.t.Helper()
	if _, err := r.Do(r.t.Context(), req); err == nil || errors.Is(err, hop.ErrNotSent) != notSent || !strings.Contains(err.Error(), part) {
		r.t.Fatalf("got %v; want %q, not sent %t", err, part, notSent)
	}
}

func (r *rig) session(caller string) string {
	r.t.Helper()
	return r.expect(200, postAs(caller, "", initialize)).Header.Get(mcp.SessionHeader)
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.400q\nwant %.400q", got, want)
	}
}

func expectNext(t *testing.T, resp *hop.Response, want string) {
	t.Helper()
	got := make([]byte, len(want))
	must(io.ReadFull(resp.Body, got))
	equal(t, string(got), want)
}

func TestSDKClientAndServer(t *testing.T) {
	for _, version := range []string{"2025-11-25", mcp.Modern} {
		t.Run(version, func(t *testing.T) {
			r := newRig(t, "sdk", StdioConfig{})
			server := hop.NewServer(hop.ServerConfig{Handler: hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
				req.Header.Set(CallerHeader, "a")
				return r.Do(ctx, req)
			})})
			l := must(hop.Listen("127.0.0.1:0"))
			go func() { _ = server.Serve(l) }()
			t.Cleanup(func() { _ = server.Shutdown(t.Context()) })

			var progressed, changed atomic.Bool
			client := sdk.NewClient(&sdk.Implementation{Name: "c", Version: "1"}, &sdk.ClientOptions{
				ProgressNotificationHandler: func(_ context.Context, req *sdk.ProgressNotificationClientRequest) {
					progressed.Store(req.Params.ProgressToken == "mine")
				},
				ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { changed.Store(true) },
			})
			session := must(client.Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: "http://" + l.Addr().String()}, &sdk.ClientSessionOptions{ProtocolVersion: version}))
			defer session.Close()
			equal(t, session.InitializeResult().ProtocolVersion, version)
			call := func(name string) string {
				result := must(session.CallTool(t.Context(), &sdk.CallToolParams{Name: name, Meta: sdk.Meta{"progressToken": "mine"}}))
				return result.Content[0].(*sdk.TextContent).Text
			}
			equal(t, call("work"), "done")
			eventually(t, "progress", progressed.Load)
			eventually(t, "the change of tools", func() bool {
				time.Sleep(50 * time.Millisecond) // the server debounces changes
				return call("grow") == "grew" && changed.Load()
			})
			if version != mcp.Modern {
				equal(t, call("ask"), "asked")
			}
		})
	}
}

func TestCallersNeverShareAChild(t *testing.T) {
	r := newRig(t, "puppet", StdioConfig{})
	pid := func(caller, session, body string) int {
		return pidsIn(text(r.expect(200, postAs(caller, session, body)))).PID
	}
	first, second := r.session("a"), r.session("a")
	seen := map[int]bool{}
	for range 2 {
		for _, p := range []int{pid("a", first, ping), pid("a", second, ping), pid("a", "", modern("1", "")), pid("b", first, modern("1", ""))} {
			seen[p] = true
		}
	}
	if len(seen) != 4 {
		t.Errorf("%d children, want 4", len(seen))
	}
	for _, req := range []*hop.Request{postAs("b", first, ping), bare("GET", "b", first), bare("DELETE", "b", first), postAs("a", "unknown", ping)} {
		r.expect(404, req)
	}
	r.expectError(postAs("", first, ping), true, CallerHeader)
	r.expect(204, bare("DELETE", "a", first))
	r.expect(404, postAs("a", first, ping))
	r.awaitProcesses(3)
}

func TestBadRequestsStartNothing(t *testing.T) {
	r := newRig(t, "puppet", StdioConfig{})
	for _, body := range []string{"", "{", "{}", ping, "[" + initialize + "]", modern("null", ""), modern(`1,"id":2`, ""), `{"method":"notifications/initialized"}`} {
		r.expect(400, postAs("a", "", body))
	}
	r.expect(400, bare("GET", "a", ""))
	r.expect(405, bare("PUT", "a", ""))
	modernGet := bare("GET", "a", "")
	modernGet.Header.Set(mcp.VersionHeader, mcp.Modern)
	r.expect(405, modernGet)
	r.awaitProcesses(0)
}

func TestMessagesPassUnchanged(t *testing.T) {
	r := newRig(t, "puppet", StdioConfig{})
	session := r.session("a")
	r.expect(200, postAs("a", session, "{\r\n \"id\": 1.0,\n \"method\": \"a\\nb\", \"n\": 9007199254740993\n}\n"))
	r.awaitLog(`read {   "id": 1.0,  "method": "a\nb", "n": 9007199254740993 } `)
	r.awaitLog("Puppet 1.0 is ready")

	const id = `"\u00e9"`
	for _, line := range []string{
		`{"result":{"id":7,"a":1,"a":1e999,"progressToken":1}, "id" : ID }`,
		`{"result":"BAD\ud800","id":ID}`,
		`{"result":` + strings.Repeat("[", 1000) + strings.Repeat("]", 1000) + `,"id":ID}`,
		`{"id":ID,"result":{"x":NaN}}`,
	} {
		for _, body := range []string{legacy(id, say(line)), modern(id, say(line))} {
			resp := r.expect(200, postAs("a", session, body))
			equal(t, resp.Header.Get("Content-Type"), "application/json")
			equal(t, text(resp), filled(line, id))
		}
	}
	equal(t, text(r.expect(200, postAs("a", session, legacy(id, say(`{"id":"é","result":1}`))))), `{"id":"é","result":1}`)
}

func TestLegacyRouting(t *testing.T) {
	const changed, ask = `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`, `{"jsonrpc":"2.0","id":1,"method":"roots/list"}`
	r := newRig(t, "puppet", StdioConfig{})
	session := r.session("a")
	notify := func(lines ...string) {
		r.expect(202, postAs("a", session, `{"method":"n","params":{`+say(lines...)+`"x":0}}`))
	}

	call := r.expect(200, postAs("a", session, legacy("1", say(changed, progress, ask))))
	equal(t, call.Header.Get("Content-Type"), "text/event-stream")
	expectNext(t, call, events("1", progress, ask))
	r.expect(400, postAs("a", session, ping)) // its id is taken
	r.expect(202, postAs("a", session, `{"id":1,"result":{"roots":[]}}`))
	r.awaitLog(`"roots":[]`)
	notify(filled(done, "1"), ask)
	equal(t, text(call), events("1", done))

	first := r.expect(200, bare("GET", "a", session))
	expectNext(t, first, events("", changed, ask))
	second := r.expect(200, bare("GET", "a", session))
	equal(t, text(first), "")
	notify(logged)
	expectNext(t, second, events("", logged))

	r.expect(200, postAs("a", session, legacy("2", say(progress)))).Body.Close()
	r.expect(204, bare("DELETE", "a", session))
	equal(t, text(second), "")
	if r.awaitProcesses(0); r.hasLogged("notifications/cancelled") {
		t.Error("a legacy client's disconnection cancelled its call")
	}
}

func TestModernCallsWithEqualIDsStayApart(t *testing.T) {
	const tagged = `{"jsonrpc":"2.0","method":"notifications/tools/list_changed","params":{"_meta":{"` + jsonrpc.SubscriptionKey + `":ID}}}`
	const ended = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":ID}}`
	r := newRig(t, "puppet", StdioConfig{})
	open := r.expect(200, postAs("a", "", modern(`"x"`, say(tagged))))
	var calls sync.WaitGroup
	for i := range 20 {
		calls.Go(func() {
			result := fmt.Sprintf(`{"id":ID,"result":{"n":%d,"_meta":{%q:ID}}}`, i, jsonrpc.SubscriptionKey)
			equal(t, text(must(r.Do(t.Context(), postAs("a", "", modern(`"x"`, say(progress, tagged, result)))))), events(`"x"`, progress, tagged, result))
		})
	}
	calls.Wait()
	r.expect(200, postAs("a", "", modern("5", say(filled(ended, "1"), done))))
	equal(t, text(open), events(`"x"`, tagged, ended))
	for code, status := range map[string]int{"-32601": 404, "-32022": 400, "-32602": 200} {
		r.expect(status, postAs("a", "", modern("1", say(`{"id":ID,"error":{"code":`+code+`}}`))))
	}
}

func TestModernCancellation(t *testing.T) {
	r := newRig(t, "puppet", StdioConfig{})
	r.expect(200, postAs("a", "", modern("7", say(progress)))).Body.Close()
	r.awaitLog(`"params":{"requestId":1}`)

	ctx, cancel := context.WithCancel(t.Context())
	resp := must(r.Do(ctx, postAs("a", "", modern("7", say(progress)))))
	stray := postAs("a", "", `{"method":"notifications/cancelled","params":{"requestId":2,"reason":"stray"}}`)
	stray.Header.Set(mcp.VersionHeader, mcp.Modern)
	r.expect(202, stray)
	cancel()
	r.awaitLog(`"params":{"requestId":2}`)
	if _, err := hop.ReadAll(resp, 1000); !errors.Is(err, context.Canceled) || r.hasLogged("stray") {
		t.Errorf("ended with %v; a client's own cancellation reached the child: %t", err, r.hasLogged("stray"))
	}
}

func TestProbeOfALegacyServerFallsBack(t *testing.T) {
	for kind, status := range map[string]int{"refuses": 400, "silent": 400, "exits": 400, "offers nothing": 200} {
		r := newRig(t, kind, StdioConfig{})
		if kind == "silent" {
			r.probeTimeout = 20 * time.Millisecond
		}
		for range 3 {
			if answer := text(r.expect(status, postAs("a", "", discover))); !strings.Contains(answer, `"id":"p"`) {
				t.Errorf("%s: %s", kind, answer)
			}
			r.awaitProcesses(0)
		}
		r.expect(200, postAs("a", r.session("a"), ping))
	}
}

func TestRefusedInitializeLeavesNoSession(t *testing.T) {
	r := newRig(t, "puppet", StdioConfig{})
	resp := r.expect(200, postAs("a", "", `{"id":0,"method":"initialize","params":{`+say(logged, `{"id":0,"error":{}}`)+`"x":0}}`))
	equal(t, resp.Header.Get(mcp.SessionHeader)+text(resp), `{"id":0,"error":{}}`)
	r.awaitProcesses(0)
}

func TestSlowReaderLosesOnlyItsOwnStream(t *testing.T) {
	r := newRig(t, "puppet", StdioConfig{})
	const flood = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":TOKEN,"message":"PAD"}}`
	slow := r.expect(200, postAs("a", "", modern("1", say(flood)+`"pad":1048576,"times":20,`)))
	r.expect(200, postAs("a", "", modern("1", "")))
	if n, err := io.Copy(io.Discard, slow.Body); !errors.Is(err, errSlowReader) || n > maxBacklog+3<<20 {
		t.Errorf("read %d bytes, then %v", n, err)
	}
	r.awaitLog(`"requestId":1`)
}

func TestASlowStartIsNotTakenForTheLegacyEra(t *testing.T) {
	r := newRig(t, "slow", StdioConfig{})
	r.probeTimeout = slowStart * 3 / 4
	server := hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
		req.Header.Set(CallerHeader, "a")
		return r.Do(ctx, req)
	})
	// Without the allowance no attempt can succeed. With it, only a stall of the machine fails one.
	eventually(t, "a modern session", func() bool {
		r.startup.Store(0)
		session, _, err := mcp.Connect(t.Context(), server)
		return err == nil && session.Version == mcp.Modern
	})
}

func TestLineLimit(t *testing.T) {
	c := &child{log: slog.New(slog.DiscardHandler)}
	for size, want := range map[int]error{mcp.MaxMessage: io.EOF, mcp.MaxMessage + 1: errLongLine} {
		if err := c.consume(io.MultiReader(bytes.NewReader(make([]byte, size)), strings.NewReader("\r\n")), redactor(nil)); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", size, err, want)
		}
	}
}

func TestDeathFailsOpenCalls(t *testing.T) {
	r := newRig(t, "puppet", StdioConfig{})
	session := r.session("a")
	open := r.expect(200, postAs("a", session, legacy("1", say(progress))))
	r.expectError(postAs("a", session, legacy("2", `"exit":7,`)), false, "exit status 7")
	if _, err := hop.ReadAll(open, 1000); err == nil {
		t.Error("the open stream ended cleanly")
	}
	r.expect(404, postAs("a", session, ping))
	r.expectError(postAs("a", "", modern("1", `"exit":8,`)), false, "exit status 8")
	r.expect(200, postAs("a", "", modern("1", "")))
}

func TestRepeatedCrashesBackOff(t *testing.T) {
	r := newRig(t, "puppet", StdioConfig{})
	crash := postAs("a", "", modern("1", `"exit":3,`))
	r.expectError(crash, false, "exit status 3")
	for _, wait := range []time.Duration{firstBackoff, 2 * firstBackoff} {
		r.expectError(crash, false, "exit status 3")
		r.elapsed.Add(int64(wait * 3 / 4))
		r.expectError(crash, true, "keeps failing: the server ended (exit status 3)")
		r.session("b")
		r.elapsed.Add(int64(wait / 4))
	}
	r.session("a") // which clears the record
	r.expectError(crash, false, "exit status 3")
	r.session("a")
}

func TestCommandThatCannotRun(t *testing.T) {
	dir := t.TempDir()
	for want, config := range map[string]StdioConfig{
		"no command":     {},
		"install it":     {Command: []string{"no-such-command"}},
		"does not exist": {Command: []string{"sh"}, Dir: dir + "/none"},
	} {
		if _, err := NewStdio(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := os.WriteFile(dir+"/server", []byte("#!/no/such/interpreter\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, host: must(NewStdio(StdioConfig{Command: []string{"./server"}, Dir: dir})).(*host)}
	defer r.Close()
	r.expectError(postAs("a", "", initialize), true, "cannot start")
}

func TestChildInheritsNoEnvironment(t *testing.T) {
	t.Setenv("SECRET", "leaked")
	s := must(NewStdio(StdioConfig{Command: []string{"sh", "-c", `read line; echo "{\"id\":0,\"result\":\"$SECRET\"}"`}}))
	defer s.Close()
	equal(t, text(must(s.Do(t.Context(), postAs("a", "", initialize)))), `{"id":0,"result":""}`)
}

func TestEviction(t *testing.T) {
	r := newRig(t, "puppet", StdioConfig{PoolConfig: PoolConfig{MaxChildren: 4}})
	b1, a1, a2 := r.session("b"), r.session("a"), r.session("a")
	r.expect(200, postAs("a", a1, ping))
	a3 := r.session("a") // at its share, so it displaces its own
	r.expect(404, postAs("a", a2, ping))
	c1, c2 := r.session("c"), r.session("c") // and now the pool is full
	r.expect(404, postAs("b", b1, ping))

	r.expect(200, bare("GET", "a", a1))
	r.expect(200, postAs("a", a3, legacy("1", say(progress))))
	r.expectError(postAs("a", "", initialize), true, "none can make room")
	r.expect(200, bare("GET", "c", c1))
	r.expect(200, bare("GET", "c", c2))
	r.expectError(postAs("b", "", initialize), true, "none can make room")
}

func TestIdleChildrenStop(t *testing.T) {
	r := newRig(t, "puppet", StdioConfig{PoolConfig: PoolConfig{IdleTimeout: 20 * time.Millisecond}})
	idle, listening := r.session("a"), r.session("a")
	r.expect(200, bare("GET", "a", listening))
	r.expect(200, postAs("a", "", modern("1", say(progress))))
	r.elapsed.Add(int64(time.Second))
	r.awaitProcesses(2)
	r.expect(404, postAs("a", idle, ping))
	r.expect(200, postAs("a", listening, ping))
}

func TestNothingOutlivesClose(t *testing.T) {
	r := newRig(t, "stubborn", StdioConfig{})
	r.grace = 20 * time.Millisecond
	p := pidsIn(text(r.expect(200, postAs("a", "", initialize))))
	if r.Close(); isRunning(p.PID) {
		t.Error("the child is running")
	}
	eventually(t, "the grandchild to end", func() bool { return !isRunning(p.Grandchild) })
	r.expectError(postAs("a", "", initialize), true, "closed")
}

func TestNothingOutlivesAKilledSidecar(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can promise this")
	}
	sidecar := exec.CommandContext(t.Context(), os.Args[0], "serve", "sidecar")
	out := must(sidecar.StdoutPipe())
	if err := sidecar.Start(); err != nil {
		t.Fatal(err)
	}
	p := pidsIn(must(bufio.NewReader(out).ReadString('\n')))
	if !isRunning(p.PID) || !isRunning(p.Grandchild) {
		t.Fatal("they ended too soon")
	}
	_ = sidecar.Process.Kill()
	_ = sidecar.Wait()
	eventually(t, "both to end", func() bool { return !isRunning(p.PID) && !isRunning(p.Grandchild) })
}

func TestEnvironment(t *testing.T) {
	got := Environment(
		[]string{"PATH=/bin", "LC_ALL=C", "HOME=/a", "SECRET=1", "TOKEN=a=b", "IRCA_JOIN=x"},
		[]string{"TOKEN", "HOME=/b", "UNSET", "EMPTY=", "IRCA_JOIN", "IRCA_DATA=y"})
	equal(t, strings.Join(got, " "), "EMPTY= HOME=/b LC_ALL=C PATH=/bin TOKEN=a=b")
}

func TestAReusedIDDoesNotGetADroppedRequestsAnswer(t *testing.T) {
	r := newRig(t, "puppet", StdioConfig{})
	session := r.session("a")
	r.expect(200, postAs("a", session, legacy("5", say(logged)))).Body.Close()
	late := `{"jsonrpc":"2.0","id":5,"result":{"late":true}}`
	equal(t, text(r.expect(200, postAs("a", session, legacy("5", say(late, done))))), filled(done, "5"))
}
