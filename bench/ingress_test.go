package bench

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/api"
	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const busy = 32 // connections

// BenchmarkIngress compares the ingress alone with no proxy and with a bare one.
func BenchmarkIngress(b *testing.B) {
	upstream := startUpstream(b, shopTools())
	subjects := []subject{
		{name: "direct", conns: connect(b, busy, upstream, nil), prepare: orders("/mcp", scopedRead.tool, oneItem)},
		bareProxy(b, upstream),
	}
	for _, k := range kinds {
		s := startShop(b, upstream)
		agent := s.Enrol("agent")
		subjects = append(subjects, subject{
			"irca, " + k.name, []process{measured("proxy", s.ingress.Process)},
			connect(b, busy, s.ingress.Address, agent.TLS()), authorized(b, s, agent, k),
		})
	}
	const direct, bare = 0, 1

	time.Sleep(settling)
	idle := make([]string, len(subjects))
	for i := bare; i < len(subjects); i++ {
		p := subjects[i].processes[0]
		idle[i] = fmt.Sprintf("%.1f (%.1f)", p.megabytes(b, resident), p.megabytes(b, anonymous))
	}
	loaded := compare(b, subjects, busy, always(8000))
	alone := compare(b, subjects, 1, always(1000))

	t := newTable(b, fmt.Sprintf("Ingress: one tools/call with %d bytes of arguments. CPU, rate and peak memory at %d connections; latency at one.", len(order(0, oneItem)), busy),
		"", "CPU µs", "× bare", "calls/s", "p50 µs", "p99 µs", "added p50", "added p99", "idle MB (anonymous)", "peak MB")
	t.row(subjects[direct].name, "-", "-", loaded[direct].perSecond, alone[direct].p50, alone[direct].p99, "-", "-", "-", "-")
	for i := bare; i < len(subjects); i++ {
		cpu, latency := loaded[i].cpu["proxy"], alone[i]
		t.row(subjects[i].name, cpu, cpu.over(loaded[bare].cpu["proxy"]), loaded[i].perSecond,
			latency.p50, latency.p99, latency.p50.minus(alone[direct].p50), latency.p99.minus(alone[direct].p99),
			idle[i], subjects[i].processes[0].megabytes(b, peakResident))
	}
	t.print()
}

// bareProxy gets its certificates from a gateway, so that TLS costs it what it costs the ingress.
func bareProxy(b *testing.B, upstream string) subject {
	m := meshtest.Start(b, shopPolicy)
	dir := m.Enrol("shop").Dir
	proxy, address := startProgram(b, "bareproxy", "-upstream", upstream,
		"-svid", filepath.Join(dir, identity.SVIDFile), "-bundle", filepath.Join(dir, identity.BundleFile))
	return subject{
		"bare mTLS proxy", []process{measured("proxy", proxy)},
		connect(b, busy, address, m.Enrol("agent").TLS()), orders("/mcp", scopedRead.tool, oneItem),
	}
}

// authorized returns calls that carry what an egress would add: one DET each, or one for all if it is scoped.
func authorized(b *testing.B, s shop, agent *meshtest.Client, k kind) func(n int) []call {
	gateway := api.NewClient(s.Address, agent.TLS())
	b.Cleanup(gateway.Close)
	return func(n int) []call {
		calls := orders("/mcp", k.tool, oneItem)(n)
		if k == scopedRead {
			token := agent.Permit("shop", k.tool, "{}").DET
			for _, c := range calls {
				c.request.Header.Set(det.Header, token)
			}
			return calls
		}
		inParallel(b, busy, n, func(ctx context.Context, _, i int) error {
			request, salt := calls[i].request, det.NewSalt()
			message, err := strictjson.Parse(request.Body)
			if err != nil {
				return err
			}
			var granted wire.Authorization
			digest := det.Digest(salt, det.Canonical(mcp.MethodCallTool, message.Get("params")))
			err = gateway.Post(ctx, wire.PathAuthorize, wire.AuthorizeRequest{Capability: "shop/" + k.tool, ParamsDigest: digest}, &granted)
			request.Header.Set(det.Header, granted.DET)
			request.Header.Set(det.SaltHeader, salt.String())
			return err
		})
		return calls
	}
}
