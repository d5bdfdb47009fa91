package bench

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"irca/identity/det"
	"irca/internal/api"
	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const busy = 32 // connections

// BenchmarkIngress compares the ingress alone with no proxy and with its rivals.
func BenchmarkIngress(b *testing.B) {
	upstream := startUpstream(b, shopTools())
	r := newRivals(b, upstream)
	subjects := []subject{directly(b, upstream), r.nginx(b).subject, r.bare(b).subject, r.envoy(b, true).subject, r.envoy(b, false).subject}
	for _, k := range append(slices.Clip(kinds), keyedWrite) {
		subjects = append(subjects, startShop(b, upstream).front(b, k).subject)
	}
	const direct, nginx, bare, cached, fresh, scoped, exact, write, keyed = 0, 1, 2, 3, 4, 5, 6, 7, 8

	time.Sleep(idling)
	idle := make([]string, len(subjects))
	for i := nginx; i < len(subjects); i++ {
		p := subjects[i].processes[0]
		idle[i] = fmt.Sprintf("%.1f (%.1f)", p.megabytes(b, resident), p.megabytes(b, anonymous))
	}
	loaded := compare(b, subjects, busy, always(6000))
	alone := compare(b, subjects, 1, always(600))
	cpu := func(i int) series { return loaded[i].cpu["proxy"] }

	t := newTable(b, fmt.Sprintf("Ingress: one tools/call with %d bytes of arguments. CPU, rate and peak memory at %d connections; latency at one.", len(order(0, oneItem)), busy),
		"", "CPU µs", "× bare", "calls/s", "p50 µs", "p99 µs", "added p50", "added p99", "idle MB (anonymous)", "peak MB")
	t.row(subjects[direct].name, "-", "-", loaded[direct].perSecond, alone[direct].p50, alone[direct].p99, "-", "-", "-", "-")
	var bars []bar
	for i := nginx; i < len(subjects); i++ {
		bars = append(bars, bar{subjects[i].name, cpu(i), i >= scoped})
		latency := alone[i]
		t.row(subjects[i].name, cpu(i), cpu(i).over(cpu(bare)), loaded[i].perSecond,
			latency.p50, latency.p99, latency.p50.minus(alone[direct].p50), latency.p99.minus(alone[direct].p99),
			idle[i], subjects[i].processes[0].megabytes(b, peakResident))
	}
	t.print()
	plot(b, fmt.Sprintf("CPU for one tools/call at %d connections, in µs", busy), bars)

	goals := newTargets(b)
	for _, goal := range []struct {
		ours, theirs int
		ratio        float64
	}{{scoped, cached, 0.5}, {scoped, bare, 0.75}, {exact, fresh, 0.5}, {exact, bare, 1.75}, {write, bare, 4.4}, {keyed, bare, 4.4}} {
		goals.atMost("CPU of "+subjects[goal.ours].name+" ÷ "+subjects[goal.theirs].name, cpu(goal.ours).over(cpu(goal.theirs)), goal.ratio)
	}
	goals.print()
}

func directly(b *testing.B, upstream string) subject {
	return subject{name: "direct", conns: connect(b, busy, upstream, nil), prepare: orders("/mcp", scopedRead.tool, oneItem)}
}

// front returns the shop's ingress, and shows that it refuses a forged DET and counts that.
func (s shop) front(b *testing.B, k kind) front {
	agent := s.Enrol("agent")
	f := newFront(b, "irca, "+k.name, measured("proxy", s.ingress.Process), s.ingress.Address, agent, authorized(b, s, agent, k))
	answer, err := forged(f.prepare(1)[0]).send(b.Context(), f.conns[0])
	must(b, err)
	message, _ := strictjson.Parse(answer)
	meshtest.Answer{Body: answer, Message: message}.MustBe(b, wire.DETInvalid)

	metrics, err := get("http://" + adminAddress.FindStringSubmatch(s.ingress.Log())[1] + "/metrics")
	must(b, err)
	if want := `irca_refusals_total{reason="det_invalid",role="ingress"} 1`; !bytes.Contains(metrics, []byte(want)) {
		b.Fatalf("the metrics lack %s", want)
	}
	return f
}

// forged changes one character of the signature of a call's DET.
func forged(c call) call {
	token := []byte(c.request.Header.Get(det.Header))
	at := bytes.LastIndexByte(token, '.') - 10
	if token[at] == 'A' {
		token[at] = 'B'
	} else {
		token[at] = 'A'
	}
	c.request.Header.Set(det.Header, string(token))
	return c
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
			asked := wire.AuthorizeRequest{Capability: "shop/" + k.tool, ParamsDigest: det.Digest(salt, det.Canonical(mcp.MethodCallTool, message.Get("params")))}
			if k == keyedWrite {
				asked.IdempotencyKey = wire.NewID()
			}
			err = gateway.Post(ctx, wire.PathAuthorize, asked, &granted)
			request.Header.Set(det.Header, granted.DET)
			request.Header.Set(det.SaltHeader, salt.String())
			return err
		})
		return calls
	}
}
