package bench

import (
	"bufio"
	"context"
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
