package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

func TestUpstreamsComeAndGo(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, openPolicy)
	egress := m.Egress("agent")
	isFound := func(capability string) bool {
		return strings.Contains(string(egress.Find("echo").MustBeOK(t).Body), capability)
	}

	t.Run("one that starts late and stops", func(t *testing.T) {
		address := meshtest.FreeAddress(t)
		ingress := m.Launch("late", "--listen", "--upstream", "http://"+address, "--refresh", "100ms")
		ingress.WaitLog("waiting for the upstream")
		egress.Call("late/echo", "{}").MustBe(t, wire.NotFound)
		for _, version := range []string{mcp.Legacy, mcp.Modern} { // an upgrade, too
			stop := serveSDK(t, version, "tcp", address)
			meshtest.Eventually(t, "its tools are found", func() bool { return isFound("late/echo") })
			egress.Call("late/echo", "{}").MustBeOK(t)
			stop()
			meshtest.Eventually(t, "its tools are gone", func() bool { return !isFound("late/echo") })
			egress.Call("late/echo", "{}").MustBe(t, wire.UpstreamUnavailable)
		}
	})

	t.Run("one that loses its sessions", func(t *testing.T) {
		tools := newSDKServer(mcp.Legacy)
		server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil))
		t.Cleanup(func() {
			server.CloseClientConnections()
			server.Close()
		})
		m.Ingress("forgetful", "--upstream", server.URL)
		agents := []sdkAgent{connectSDK(t, httpDoor(egress), "/mcp", mcp.Modern), connectSDK(t, stdioDoor(m), "/mcp/forgetful", mcp.Legacy)}
		for range 3 {
			for _, agent := range agents {
				agent.mustCall(t, "forgetful/echo", "{}")
			}
			for session := range tools.Sessions() {
				session.Close()
			}
		}
	})

	t.Run("stdio children", func(t *testing.T) {
		ingress := m.Ingress("child", sdkCommand(mcp.Legacy)...)
		children := func() (alive []int) {
			for _, match := range regexp.MustCompile(`"child (\d+)"`).FindAllStringSubmatch(ingress.Log(), -1) {
				if pid, _ := strconv.Atoi(match[1]); syscall.Kill(pid, 0) == nil {
					alive = append(alive, pid)
				}
			}
			return alive
		}
		egress.Call("child/echo", "{}").MustBeOK(t)
		m.Egress("other").Call("child/echo", "{}").MustBeOK(t)
		meshtest.Eventually(t, "the ingress and each caller have a child", func() bool { return len(children()) == 3 })

		for _, pid := range children() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		meshtest.Eventually(t, "the ingress sees them gone", func() bool { return strings.Count(ingress.Log(), "server stopped by itself") >= 3 })
		egress.Call("child/echo", "{}").MustBeOK(t)
		meshtest.Eventually(t, "there is a new child", func() bool { return len(children()) > 0 })

		if ingress.Stop(); len(children()) > 0 {
			t.Errorf("processes %v outlived the sidecar", children())
		}
	})

	t.Run("every page is read", func(t *testing.T) {
		address := meshtest.FreeAddress(t)
		serveSDK(t, mcp.Modern, "tcp", address)
		m.Ingress("paged", "--upstream", "http://"+address)
		got := connectSDK(t, httpDoor(egress), "/mcp/paged", mcp.Modern).toolNames(t)
		if want := []string{"ask", "echo", "fate", "hold", "release", "route"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})

	t.Run("a broken tool costs no other", func(t *testing.T) {
		withSchema := func(name, members string) string {
			return fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object",%s}}`, name, members)
		}
		nested := func(depth int) string { return `"default":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) }
		broken := []string{
			`7`, `{"inputSchema":{"type":"object"}}`, `{"name":"no_schema"}`, meshtest.Tool("twice", "A"), meshtest.Tool("twice", "B"), meshtest.Tool("line\nbreak", "C"),
			withSchema("duplicate_key", `"type":"string"`), withSchema("surrogate", `"title":"\ud800"`), withSchema("vast_number", `"maximum":1e9999`),
			withSchema("too_deep", nested(200)), withSchema("too_large", `"title":"`+strings.Repeat("x", wire.MaxDefinition)+`"`),
		}
		sound := []string{meshtest.Tool("sound", "D"), withSchema("bad_reference", `"$ref":"#/nowhere"`), withSchema("deep", nested(126))}
		ingress := m.Ingress("mixed", "--upstream", meshtest.NewServer(t, slices.Concat(broken[:7], sound, broken[7:])...).URL)
		if got := strings.Count(ingress.Log(), "left a tool out"); got != len(broken) {
			t.Errorf("%d tools were reported as left out, want %d", got, len(broken))
		}
		got := connectSDK(t, httpDoor(egress), "/mcp/mixed", mcp.Modern).toolNames(t)
		if want := []string{"bad_reference", "deep", "sound"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		all := connectSDK(t, httpDoor(egress), "/mcp/all", mcp.Modern).toolNames(t)
		for _, name := range got {
			if egress.Call("mixed/"+name, "{}").MustBeOK(t); !slices.Contains(all, "mixed__"+name) {
				t.Errorf("/mcp/all lacks %s: %v", name, all)
			}
		}
	})
}
