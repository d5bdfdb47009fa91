package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// Each server speaks one revision only, so what crosses eras is the egress's doing.
func TestClientsAndServersOfBothEras(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, openPolicy)
	modernSocket, legacyAddress, egressSocket := shortSocketPath(t), meshtest.FreeAddress(t), shortSocketPath(t)
	serveSDK(t, mcp.Modern, "unix", modernSocket)
	serveSDK(t, mcp.Legacy, "tcp", legacyAddress)
	m.Ingress("modern-socket", "--upstream", "unix:"+modernSocket)
	m.Ingress("legacy-http", "--upstream", "http://"+legacyAddress)
	m.Ingress("modern-stdio", sdkCommand(mcp.Modern)...)
	m.Ingress("legacy-stdio", sdkCommand(mcp.Legacy)...)
	egress := m.Egress("agent")
	m.Egress("agent", "--egress", "unix:"+egressSocket)
	nodes := []string{"modern-socket", "legacy-http", "modern-stdio", "legacy-stdio"}

	for name, door := range map[string]egressDoor{"http": httpDoor(egress), "socket": socketDoor(egressSocket), "stdio": stdioDoor(m)} {
		for _, version := range []string{mcp.Modern, mcp.Legacy} {
			t.Run(name+"/"+version, func(t *testing.T) {
				for _, path := range []string{"/mcp", "/mcp/all"} {
					agent := connectSDK(t, door, path, version)
					if got := agent.InitializeResult().ProtocolVersion; got != version {
						t.Errorf("%s speaks %s", path, got)
					}
					for _, node := range nodes {
						t.Run(path+"/"+node, func(t *testing.T) { exerciseSDKServer(t, agent, node) })
					}
				}
				for _, node := range nodes {
					// Here the two meet as they would directly: a modern client falls back, and a legacy one cannot.
					if version == mcp.Modern || strings.HasPrefix(node, "legacy") {
						t.Run("/mcp/"+node, func(t *testing.T) { exerciseSDKServer(t, connectSDK(t, door, "/mcp/"+node, version), node) })
					}
				}
			})
		}
	}

	t.Run("argument bytes arrive unchanged", func(t *testing.T) {
		const arguments = `{ "z":9007199254740993, "a":[18446744073709551615,1.50,1E2,-0], "s":"\u00e9é<\/>" }`
		for _, node := range nodes {
			paths := []string{"/mcp", "/mcp/all"}
			if strings.HasPrefix(node, "modern") {
				paths = append(paths, "/mcp/"+node)
			}
			for _, path := range paths {
				answer := egress.Send(path, meshtest.NewCall(callAt(path, node+"/echo", arguments))).MustBeOK(t)
				if got := firstText(answer); got != arguments {
					t.Errorf("%s got %s through %s", node, got, path)
				}
			}
		}
	})

	t.Run("mirrored arguments", func(t *testing.T) {
		for region, want := range map[string]string{"north": "north", "Zürich": "=?base64?WsO8cmljaA==?="} {
			for name, door := range map[string]egressDoor{"http": httpDoor(egress), "stdio": stdioDoor(m)} {
				for _, path := range []string{"/mcp", "/mcp/all", "/mcp/modern-socket"} {
					agent := connectSDK(t, door, path, mcp.Modern)
					agent.toolNames(t) // from which the client learns what to mirror
					if got := agent.mustCall(t, "modern-socket/route", fmt.Sprintf(`{"region":%q}`, region)); got != want {
						t.Errorf("%s over %s: the header was %q, want %q", path, name, got, want)
					}
				}
			}
		}
		for _, path := range []string{"/mcp/all", "/mcp/modern-socket"} {
			// The stdio server has no headers to check, so that refusal can only be the mesh's.
			for _, node := range []string{"modern-socket", "modern-stdio"} {
				path := strings.Replace(path, "modern-socket", node, 1)
				answer := egress.Send(path, meshtest.NewCall(callAt(path, node+"/route", `{"region":"north"}`)).With("Mcp-Param-Region", "south"))
				if answer.MustBe(t, wire.Malformed); answer.Status != http.StatusBadRequest {
					t.Errorf("%s: got %v, want HTTP 400", path, answer)
				}
			}
		}
	})

	t.Run("what a server lacks is absent", func(t *testing.T) {
		for _, path := range []string{"/mcp", "/mcp/all", "/mcp/modern-socket"} {
			for method, member := range map[string]string{"prompts/list": "prompts", "resources/list": "resources"} {
				if answer := egress.Send(path, meshtest.NewRequest(method, "")); string(answer.Message.Get("result").Get(member).Raw()) != "[]" {
					t.Errorf("%s at %s: got %v", method, path, answer)
				}
			}
			absent := wire.NotFound
			if path == "/mcp" || path == "/mcp/all" { // which have no such methods
				absent = wire.PolicyDenied
			}
			egress.Send(path, meshtest.NewRequest("resources/read", `"uri":"a:b"`).With(mcp.NameHeader, "a:b")).MustBe(t, absent)
			egress.Send(path, meshtest.NewRequest("tasks/get", `"taskId":"a"`).With(mcp.NameHeader, "a")).MustBe(t, absent)
			batch := meshtest.NewCall(callAt(path, "modern-socket/echo", "{}"))
			batch.Body = "[" + batch.Body + "]"
			egress.Send(path, batch).MustBe(t, wire.Malformed)
		}
	})

	t.Run("a session belongs to its caller", func(t *testing.T) {
		other := m.Egress("other")
		for _, node := range []string{"legacy-http", "legacy-stdio"} {
			session := connectSDK(t, httpDoor(egress), "/mcp/"+node, mcp.Legacy).ID()
			call := meshtest.Request{
				Header: http.Header{"Content-Type": {mcp.JSON}, "Accept": {mcp.JSON + ", " + mcp.EventStream}, mcp.VersionHeader: {mcp.Legacy}, mcp.SessionHeader: {session}},
				Body:   `{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"echo","arguments":{}}}`,
			}
			if answer := other.Send("/mcp/"+node, call); answer.Status != http.StatusNotFound || !answer.Is(wire.NotFound) {
				t.Errorf("%s: another node got %v", node, answer)
			}
			egress.Send("/mcp/"+node, call).MustBeOK(t)
		}
	})
}

func firstText(answer meshtest.Answer) string {
	for content := range answer.Message.Get("result").Get("content").Elements() {
		return content.Get("text").Text()
	}
	return ""
}

func exerciseSDKServer(t *testing.T, agent sdkAgent, node string) {
	const arguments = `{"n":9007199254740993}`
	if got := agent.mustCall(t, node+"/echo", arguments); got != arguments {
		t.Errorf("the tool got %s, want %s", got, arguments)
	}

	if got := agent.mustCall(t, node+"/ask", "{}"); got != "decline" {
		t.Errorf("a question gave %q", got)
	}
	if agent.path != "/mcp/"+node && node == "legacy-stdio" && agent.InitializeResult().ProtocolVersion == mcp.Modern && !strings.Contains(t.Name(), "/stdio/") {
		// Overlapping calls of clients that could be asked go to different processes, and a hold needs one.
		agent = agent.mute()
	}

	// A hold ends only after its progress was seen, so a buffer on the way would stall it.
	hold := func(ctx context.Context) (key string, result chan string) {
		key, result = fmt.Sprintf(`{"key":%q}`, wire.NewID()), make(chan string, 1)
		params := agent.params(node+"/hold", key)
		params.SetProgressToken(key)
		go func() {
			text, err := agent.text(ctx, params)
			result <- fmt.Sprint(text, err)
		}()
		select {
		case token := <-agent.progress:
			if token != key {
				t.Fatalf("progress came with the token %v, want %s", token, key)
			}
		case got := <-result:
			t.Fatalf("got %s and no progress", got)
		case <-time.After(meshtest.Patience):
			t.Fatal("no progress came")
		}
		return key, result
	}
	key, result := hold(t.Context())
	agent.mustCall(t, node+"/release", key)
	if got := <-result; !strings.HasPrefix(got, "released") {
		t.Errorf("the hold gave %s", got)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	key, _ = hold(ctx)
	cancel()
	meshtest.Eventually(t, "the tool is cancelled", func() bool { return agent.mustCall(t, node+"/fate", key) == "cancelled" })
}
