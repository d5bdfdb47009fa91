package bench

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/api"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/metrics"
	"irca/internal/wire"
	"irca/sidecar/guard"
	"irca/sidecar/ingress"
	"irca/sidecar/ledger"
	"irca/sidecar/mcp"
	"irca/xds"
)

var tenuoPython = flag.String("tenuo", "../.tools/tenuo/bin/python", "`interpreter` that has the packages of tenuo/requirements.txt")

// BenchmarkCheck compares all that the guard does for an exact read with tenuo's check, neither with any network.
func BenchmarkCheck(b *testing.B) {
	m := meshtest.Start(b, shopPolicy)
	g, agent := startGuard(b, m, startUpstream(b, shopTools())), m.Enrol("agent")
	svid, err := agent.Source().GetX509SVID()
	must(b, err)
	peer, err := identity.PeerOf(svid.Certificates)
	must(b, err)
	check := func(c call) error {
		message, err := mcp.ParseRequest(c.request)
		if err != nil {
			return err
		}
		header := c.request.Header
		pass, err := g.Admit(b.Context(), guard.Request{Peer: &peer, Token: header.Get(det.Header), Salt: header.Get(det.SaltHeader), Message: message})
		if err != nil {
			return err
		}
		defer pass.Close()
		if _, err = pass.Dispatch(); err == nil {
			pass.Answered(ledger.Outcome{})
		}
		return err
	}
	checkAll := func(calls []call) {
		for _, c := range calls {
			must(b, check(c))
		}
	}

	prepare := authorized(b, shop{Mesh: m}, agent, exactRead)
	calls := prepare(3)
	checkAll(calls[:1])
	calls[2].request.Body = calls[0].request.Body
	for reason, c := range map[wire.Reason]call{wire.Replayed: calls[0], wire.DETInvalid: forged(calls[1]), wire.ParamsMismatch: calls[2]} {
		if err := check(c); err == nil || wire.AsRefusal(err, "", "").Reason != reason {
			b.Fatalf("got %v, want the refusal %s", err, reason)
		}
	}

	n, self, tenuo := scaled(3000), process{pid: os.Getpid()}, startTenuo(b)
	var ours, fresh, reused series
	for range rounds() {
		calls := prepare(n)
		runtime.GC() // of what minting left
		before, err := self.cpu()
		must(b, err)
		checkAll(calls)
		after, err := self.cpu()
		must(b, err)
		f, r := tenuo(n)
		ours, fresh, reused = append(ours, micros(after-before)/float64(n)), append(fresh, f), append(reused, r)
	}
	if *profiles != "" {
		calls := prepare(10 * n)
		file, err := os.Create(filepath.Join(*profiles, b.Name()+".cpu"))
		must(b, err)
		must(b, pprof.StartCPUProfile(file))
		checkAll(calls)
		pprof.StopCPUProfile()
		must(b, file.Close())
	}

	t := newTable(b, "One check in process. Ours parses the request, makes every check, spends the DET and appends two records. Tenuo's is called from Python.", "", "CPU µs")
	t.row("irca, exact DET", ours)
	t.row("tenuo, a warrant for each call", fresh)
	t.row("tenuo, one warrant, decoded once", reused)
	t.print()
	goals := newTargets(b)
	goals.atMost("CPU ÷ tenuo's with a warrant for each call", ours.over(fresh), 1)
	goals.atMost("CPU ÷ tenuo's with one warrant", ours.over(reused), 1)
	goals.atMost("the aim, against the faster", ours.over(reused), 0.5)
	goals.print()
}

// startGuard runs the shop's guard in this process, wired as its sidecar would wire it.
func startGuard(b *testing.B, m *meshtest.Mesh, upstream string) *guard.Guard {
	node, boot, state, logger := m.Enrol("shop"), wire.NewID(), xds.NewHolder(), slog.New(slog.DiscardHandler)
	log, err := audit.Open(audit.Config{Dir: audit.Dir(node.Dir), Name: audit.InstanceName("shop", node.Instance()), Key: node.Key(), Now: time.Now, Logger: logger})
	must(b, err)
	b.Cleanup(func() { must(b, log.Close()) })
	gateway := api.NewClient(m.Address, node.TLS())
	b.Cleanup(gateway.Close)
	registry, err := metrics.New("")
	must(b, err)

	g := guard.New(guard.Config{
		Node: "shop", Instance: node.Instance(), Boot: boot, MaxInFlight: guard.DefaultMaxInFlight,
		Identity: node.Source(), Gateway: gateway, State: state, Audit: log, Now: time.Now,
		Metrics: registry.Ingress(metrics.Backlogs{}),
	})
	registrar := ingress.NewRegistrar(ingress.RegistrarConfig{
		Guard: g, Upstream: connect(b, 1, upstream, nil)[0], Gateway: gateway, Key: node.Key(),
		Address: meshtest.FreeAddress(b), Refresh: ingress.DefaultRefresh, Logger: logger,
	})
	follower := &xds.Client{Address: m.Address, TLS: node.TLS(), Boot: boot, Holder: state, Now: time.Now, Logger: logger, Connected: registrar.Resend}
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	running.Go(func() { follower.Run(b.Context()) })
	running.Go(func() { registrar.Run(b.Context()) })
	meshtest.Eventually(b, "the guard is registered", func() bool { return registrar.Ready() == nil })
	return g
}

// startTenuo returns a function that has tenuo/check.py check n orders, and returns its two times.
func startTenuo(b *testing.B) func(n int) (fresh, reused float64) {
	cmd := exec.CommandContext(b.Context(), *tenuoPython, "tenuo/check.py")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	must(b, err)
	out, err := cmd.StdoutPipe()
	must(b, err)
	must(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() }) // its context has killed it
	return func(n int) (fresh, reused float64) {
		arguments := make([]string, n)
		for i := range arguments {
			arguments[i] = order(i, oneItem)
		}
		_, err := fmt.Fprintf(in, "[%s]\n", strings.Join(arguments, ","))
		must(b, err)
		_, err = fmt.Fscan(out, &fresh, &reused)
		must(b, err)
		return fresh, reused
	}
}
