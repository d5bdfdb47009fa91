package bench

import (
	"fmt"
	"testing"

	"irca/internal/meshtest"
)

// BenchmarkExtProc compares the ingress with itself behind an Envoy.
func BenchmarkExtProc(b *testing.B) {
	upstream := startUpstream(b, shopTools())
	var subjects []subject
	for _, k := range kinds {
		m := meshtest.Start(b, shopPolicy, profilingFlags()...)
		ingress := m.EnvoyIngress([]string{*envoyProgram}, "shop", append(profilingFlags(), "--upstream", "http://"+upstream+"/mcp")...)
		behind := shop{m, ingress}.front(b, k).subject
		behind.name += ", ext_proc"
		behind.processes = append(behind.processes, measured("envoy", ingress.Envoy))
		subjects = append(subjects, startShop(b, upstream).front(b, k).subject, behind)
	}
	loaded := compare(b, subjects, busy, always(1500))
	alone := compare(b, subjects, 1, always(200))

	t := newTable(b, fmt.Sprintf("The ingress alone and behind Envoy. CPU and rate at %d connections; latency at one.", busy),
		"", "ingress CPU µs", "Envoy CPU µs", "calls/s", "p50 µs", "p99 µs")
	for i, s := range subjects {
		t.row(s.name, loaded[i].cpu["proxy"], loaded[i].cpu["envoy"], loaded[i].perSecond, alone[i].p50, alone[i].p99)
	}
	t.print()
}
