package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

func sseDoor(egress *meshtest.Sidecar) egressDoor {
	return func(path string) sdk.Transport { return &sdk.SSEClientTransport{Endpoint: egress.URL(path)} }
}

func legacyPost(session, body string) meshtest.Request {
	r := meshtest.Request{Header: http.Header{"Content-Type": {mcp.JSON}, "Accept": {mcp.JSON + ", " + mcp.EventStream}}, Body: body}
	if session != "" {
		return r.With(mcp.SessionHeader, session)
	}
	return r
}

func TestClientsOfOldRevisions(t *testing.T) {
	t.Parallel()
	const withBatches = "2025-03-26"
	m := meshtest.Start(t, openPolicy+"  old: {tools: {route: {channels: [audit]}}}\n")
	address := meshtest.FreeAddress(t)
	serveSDK(t, withBatches, "tcp", address)
	m.Ingress("old", "--upstream", "http://"+address)
	m.Ingress("legacy", sdkCommand(mcp.Legacy)...)
	egress := m.Egress("agent")

	t.Run("HTTP+SSE", func(t *testing.T) {
		for _, path := range []string{"/mcp", "/mcp/all", "/mcp/legacy"} {
			exerciseSDKServer(t, connectSDK(t, sseDoor(egress), path, mcp.Legacy), "legacy")
		}
		if got := connectSDK(t, sseDoor(egress), "/mcp", "2024-11-05").mustCall(t, "old/echo", "{}"); got != "{}" {
			t.Errorf("got %s", got)
		}
		ping := legacyPost("", `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
		if answer := egress.Send("/mcp?sessionId="+wire.NewID(), ping); answer.Status != http.StatusNotFound {
			t.Errorf("an unknown session got %v", answer)
		}
		get, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, egress.URL("/mcp"), nil)
		get.Header = http.Header{"Accept": {mcp.EventStream}, "Origin": {"https://elsewhere.example"}}
		resp, err := http.DefaultClient.Do(get)
		if err != nil {
			t.Fatal(err)
		}
		if resp.Body.Close(); resp.StatusCode != http.StatusForbidden {
			t.Errorf("another origin got %s", resp.Status)
		}
	})

	batchAt := func(path string) string {
		call := func(id int, tool string) string {
			name, arguments := callAt(path, "old/"+tool, `{"n":9007199254740993}`)
			return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, id, name, arguments)
		}
		return "[" + call(1, "echo") + "," + call(2, "route") + `,{"jsonrpc":"2.0","method":"notifications/roots/list_changed"},{"jsonrpc":"2.0","id":3,"method":"ping","Method":"x"}]`
	}
	checkBatch := func(t *testing.T, path string, answers strictjson.Value) {
		t.Helper()
		got := slices.Collect(answers.Elements())
		for i, want := range []string{"9007199254740993", `"not_found"`, `"malformed"`} {
			if len(got) != 3 || string(got[i].Get("id").Raw()) != fmt.Sprint(i+1) || !bytes.Contains(got[i].Raw(), []byte(want)) {
				t.Fatalf("%s: got %s, want %s in answer %d of 3", path, answers.Raw(), want, i+1)
			}
		}
	}

	t.Run("batches over HTTP", func(t *testing.T) {
		for _, path := range []string{"/mcp", "/mcp/all", "/mcp/old"} {
			session := connectSDK(t, httpDoor(egress), path, withBatches).ID()
			checkBatch(t, path, egress.Send(path, legacyPost(session, batchAt(path))).Message)
			if answer := egress.Send(path, legacyPost(session, `[{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}]`)); answer.Status != http.StatusAccepted {
				t.Errorf("%s: notifications got %v", path, answer)
			}
			egress.Send(path, legacyPost(session, "[]")).MustBe(t, wire.Malformed)
			egress.Send(path, legacyPost(session, "["+strings.Repeat("{},", 100)+"{}]")).MustBe(t, wire.TooLarge)
			egress.Send(path, legacyPost(session, batchAt(path)).With("Idempotency-Key", "k")).MustBe(t, wire.Malformed)
			egress.Send(path, legacyPost("", batchAt(path)).With(mcp.VersionHeader, mcp.Legacy)).MustBe(t, wire.Malformed)
		}
		egress.Send("/mcp", legacyPost(connectSDK(t, httpDoor(egress), "/mcp", mcp.Legacy).ID(), batchAt("/mcp"))).MustBe(t, wire.Malformed)
		if answer := egress.Send("/mcp/old", legacyPost("lost", `[{"jsonrpc":"2.0","id":1,"method":"ping"}]`)); answer.Status != http.StatusNotFound {
			t.Errorf("a lost session got %v", answer)
		}
	})

	t.Run("batches over stdio", func(t *testing.T) {
		for version, path := range map[string]string{withBatches: "/mcp/old", mcp.Legacy: "/mcp"} {
			args := stdioEgressCommand(m, path)
			cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
			cmd.Env, cmd.Stdin = meshtest.Environ(), strings.NewReader(fmt.Sprintf(
				`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":%q,"capabilities":{},"clientInfo":{"name":"a","version":"1"}}}`+"\n"+
					`{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n%s\n", version, batchAt(path)))
			out, err := cmd.Output()
			_, second, _ := bytes.Cut(out, []byte("\n"))
			answer, _ := strictjson.Parse(second)
			if version == withBatches {
				checkBatch(t, path, answer)
			} else if refusal := mcp.RefusalIn(answer); err != nil || refusal == nil || refusal.Reason != wire.Malformed {
				t.Errorf("%s: got %s, %v", version, out, err)
			}
		}
	})

	t.Run("a cancel stops only its own client's request of that id", func(t *testing.T) {
		var agents [2]sdkAgent
		var cancels [2]context.CancelFunc
		results := make(chan string, 2)
		for i := range agents {
			agents[i] = connectSDK(t, httpDoor(egress), "/mcp/all", mcp.Legacy)
			params := agents[i].params("old/hold", fmt.Sprintf(`{"client":%d}`, i))
			params.SetProgressToken("same")
			ctx, cancel := context.WithCancel(t.Context())
			cancels[i] = cancel
			go func() {
				if text, err := agents[i].text(ctx, params); err == nil {
					results <- text
				}
			}()
			receive(t, agents[i].progress, "progress")
		}
		cancels[0]()
		meshtest.Eventually(t, "the tool is cancelled", func() bool { return agents[0].mustCall(t, "old/fate", `{"client":0}`) == "cancelled" })
		agents[0].mustCall(t, "old/release", `{"client":1}`)
		if got := receive(t, results, "the other call"); got != "released" {
			t.Errorf("the other call gave %s", got)
		}
	})
}

func TestAServerThatJoinsLateIsAnnounced(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, openPolicy)
	long := strings.Repeat("long_", 20)
	tools := []string{meshtest.Tool(long+"a", "A"), meshtest.Tool(long+"b", "B")}
	m.Ingress("early", "--upstream", meshtest.NewServer(t, tools...).URL)
	egress := m.Egress("agent")

	var checks []func()
	for name, door := range map[string]egressDoor{"http": httpDoor(egress), "stdio": stdioDoor(m), "sse": sseDoor(egress)} {
		for _, version := range []string{mcp.Modern, mcp.Legacy} {
			changed := make(chan bool, 8)
			agent := connectWith(t, door, "/mcp/all", version, sdk.ClientOptions{
				ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { changed <- true },
			})
			before := agent.toolNames(t)
			checks = append(checks, func() {
				receive(t, changed, "list_changed over "+name+" in "+version)
				after := agent.toolNames(t)
				if len(before) != 2 || len(slices.Compact(after)) != 4 || !slices.Equal(after[:2], before) {
					t.Fatalf("%s, %s: %v became %v", name, version, before, after)
				}
				for _, tool := range after {
					if _, err := agent.CallTool(t.Context(), &sdk.CallToolParams{Name: tool}); err != nil || len(tool) > 64 {
						t.Errorf("%s: %v", tool, err)
					}
				}
			})
		}
	}
	m.Ingress("late", "--upstream", meshtest.NewServer(t, tools...).URL)
	for _, check := range checks {
		check()
	}
}

func TestALargeResultArrivesIntact(t *testing.T) {
	t.Parallel()
	var large []byte
	for i := 0; len(large) < 50<<20; i++ { // numbered, so that a lost or repeated piece shows
		large = append(fmt.Appendf(large, "%08d", i), strings.Repeat("x", 1000)...)
	}
	small := meshtest.NewServer(t, meshtest.Tool("dump", "Dump"))
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(mcp.MethodHeader) != mcp.MethodCallTool {
			small.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", mcp.JSON)
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"resultType":"complete","content":[{"type":"text","text":"%s"}]}}`, large)
	}))
	t.Cleanup(upstream.Close)
	m := meshtest.Start(t, openPolicy)
	m.Ingress("big", "--upstream", upstream.URL)
	egress := m.Egress("agent")
	for _, path := range []string{"/mcp/big", "/mcp"} {
		if answer := egress.Send(path, meshtest.NewCall(callAt(path, "big/dump", "{}"))); firstText(answer) != string(large) {
			t.Errorf("%s: got %d bytes that differ, %v", path, len(answer.Body), answer.Err)
		}
	}
	args := stdioEgressCommand(m, "/mcp/big")
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env, cmd.Stdin = meshtest.Environ(), strings.NewReader(meshtest.NewCall("dump", "{}").Body+"\n")
	if out, err := cmd.Output(); err != nil || !bytes.Contains(out, large) {
		t.Errorf("stdio: got %d bytes that differ, %v", len(out), err)
	}
}
