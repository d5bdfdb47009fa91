package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"irca/internal/meshtest"
)

// BenchmarkStartUp times a first start, which makes keys and stores, and for a sidecar enrols.
func BenchmarkStartUp(b *testing.B) {
	type row struct {
		name, ready        string
		args               func(*meshtest.Mesh) []string
		elapsed, cpu, size series
	}
	sidecar := func(node, listenFlag string, flags ...string) func(*meshtest.Mesh) []string {
		return func(m *meshtest.Mesh) []string {
			args, _ := m.SidecarArgs(node)
			return append(append(args, listenFlag, meshtest.FreeAddress(b)), flags...)
		}
	}
	rows := []*row{
		{name: "gateway", ready: meshtest.GatewayReady, args: func(m *meshtest.Mesh) []string {
			return []string{"gateway", "--data", filepath.Join(b.TempDir(), "data"), "--policy", m.PolicyFile, "--listen", meshtest.FreeAddress(b)}
		}},
		{name: "egress", ready: meshtest.SidecarReady, args: sidecar("agent", "--egress")},
	}
	for _, tools := range []int{100, scaled(10_000)} {
		upstream := "http://" + startUpstream(b, generatedTools(tools)) + "/mcp"
		rows = append(rows, &row{name: fmt.Sprintf("ingress, %d tools", tools), ready: meshtest.SidecarReady, args: sidecar("shop", "--listen", "--upstream", upstream)})
	}

	for range rounds() {
		for _, r := range rows {
			m := meshtest.Start(b, shopPolicy)
			started, elapsed := timeStart(b, r.args(m), r.ready)
			p := measured(r.name, started)
			cpu, err := p.cpu()
			must(b, err)
			r.elapsed, r.cpu, r.size = append(r.elapsed, millis(elapsed)), append(r.cpu, millis(cpu)), append(r.size, p.megabytes(b, resident))
			started.Kill()
			m.Gateway.Kill()
		}
	}

	t := newTable(b, "Start-up: from exec to ready, with an empty data directory.", "", "ms", "CPU ms", "resident MB")
	for _, r := range rows {
		t.row(r.name, r.elapsed, r.cpu, r.size)
	}
	t.print()
}

// timeStart looks at the log far more often than WaitLog, whose pauses are as long as a start.
func timeStart(b *testing.B, args []string, ready string) (*meshtest.Process, time.Duration) {
	start := time.Now()
	p := meshtest.Spawn(b, append([]string{meshtest.Binary()}, args...)...)
	for !strings.Contains(p.Log(), ready) {
		if time.Sleep(time.Millisecond); p.Ended() || time.Since(start) > meshtest.Patience {
			b.Fatalf("irca %s did not become ready", args[0])
		}
	}
	return p, time.Since(start)
}
