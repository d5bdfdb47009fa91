package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"irca/internal/hop"
	"irca/internal/meshtest"
	"irca/sidecar/mcp"
)

// BenchmarkStdioServer compares a server that the ingress runs as its child with the same one on HTTP.
func BenchmarkStdioServer(b *testing.B) {
	upstream, command := startUpstream(b, shopTools()), stdioUpstream(b, shopTools())
	for _, load := range []struct{ size, calls int }{{oneItem, 1000}, {1 << 20, 4}} {
		m := meshtest.Start(b, shopPolicy, profilingFlags()...)
		child := shop{m, m.Ingress("shop", slices.Concat(profilingFlags(), []string{"--"}, command)...)}
		calls := orders("/mcp/shop", scopedRead.tool, load.size)
		comparePaths(b, fmt.Sprintf("Scoped reads by the server's transport: %d bytes of arguments", len(order(0, load.size))),
			[]subject{startShop(b, upstream).through(b, "HTTP", calls), child.through(b, "stdio", calls)}, always(load.calls))
	}
}

// stdioUpstream returns the command of a server that offers these tools on its pipes.
func stdioUpstream(b *testing.B, definitions []string) []string {
	binary, file := filepath.Join(b.TempDir(), "upstream"), filepath.Join(b.TempDir(), "tools.json")
	must(b, os.WriteFile(file, []byte("["+strings.Join(definitions, ",")+"]"), 0o600))
	build := exec.Command("go", "build", "-o", binary, "./upstream")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	must(b, build.Run())
	return []string{binary, "-tools", file}
}

// throughStdio is through for an egress that the agent runs as its child.
func (s shop) throughStdio(b *testing.B, name string, prepare func(int) []call) subject {
	args, _ := s.SidecarArgs("agent")
	cmd := exec.CommandContext(b.Context(), meshtest.Binary(), slices.Concat(args, profilingFlags(), []string{"--stdio"})...)
	stderr, err := os.Create(filepath.Join(b.TempDir(), "log"))
	must(b, err)
	defer stderr.Close()
	cmd.Env, cmd.Stderr = meshtest.Environ(), stderr
	in, err := cmd.StdinPipe()
	must(b, err)
	out, err := cmd.StdoutPipe()
	must(b, err)
	must(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() }) // its context has killed it

	egress := process{"egress", cmd.Process.Pid, func() string {
		log, err := os.ReadFile(stderr.Name())
		must(b, err)
		return string(log)
	}}
	meshtest.Eventually(b, "the egress is ready", func() bool { return strings.Contains(egress.log(), meshtest.SidecarReady) })
	return subject{name, s.path(egress), []hop.Handler{pipes{in, bufio.NewReader(out)}}, prepare}
}

// pipes carry one message each way for a call.
type pipes struct {
	in  io.Writer
	out *bufio.Reader
}

func (p pipes) Do(_ context.Context, req *hop.Request) (*hop.Response, error) {
	if _, err := p.in.Write(append(req.Body, '\n')); err != nil {
		return nil, err
	}
	line, err := p.out.ReadBytes('\n')
	return hop.Reply(http.StatusOK, mcp.JSON, line), err
}
