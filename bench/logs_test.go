package bench

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"irca/gateway/evidence"
	"irca/gateway/state"
	"irca/gateway/store"
	"irca/identity"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

// BenchmarkLogs times what reads a gateway's audit logs, with the files in the page cache.
func BenchmarkLogs(b *testing.B) {
	upstream := startUpstream(b, shopTools())
	for _, records := range []int{10_000, scaled(10_000_000)} {
		roomy := []string{"--audit-max-mib", "16384"}
		m := meshtest.Start(b, shopPolicy, roomy...)
		s := shop{m, m.Ingress("shop", append(roomy, "--upstream", "http://"+upstream+"/mcp")...)}
		s.ingress.Stop()
		s.Gateway.Stop()
		h := writeHistory(b, s, records/3)
		s.StartGateway()
		gateway := measured("gateway", s.Gateway)
		indexing := cpuOver(b, gateway, func() { awaitIndex(b, audit.Dir(s.Data)) })
		start := time.Now()
		shipping := cpuOver(b, gateway, func() {
			s.ingress.Resume()
			awaitShipped(b, s)
		})
		fmt.Printf("\nThe gateway indexed its own log for %.2f µs of CPU a record. It took in and indexed the ingress's for %.2f, in %.1f s, and peaked at %.0f MB.\n",
			micros(indexing)/float64(h.calls), micros(shipping)/float64(2*h.calls), time.Since(start).Seconds(), gateway.megabytes(b, peakResident))

		t := newTable(b, fmt.Sprintf("%d records: a third in the gateway's log, and the rest in the mirror of one ingress.", 3*h.calls), "", "ms", "CPU ms", "peak MB")
		restart := func(name string, p *meshtest.Process, ready string) {
			var elapsed series
			for range rounds() {
				p.Kill()
				elapsed = append(elapsed, timeResume(b, p, ready))
			}
			t.row(name+", from kill -9 to ready", elapsed, "-", measured(name, p).megabytes(b, peakResident))
		}
		restart("ingress", s.ingress.Process, meshtest.SidecarReady)
		s.ingress.Stop()
		restart("gateway", s.Gateway, meshtest.GatewayReady)
		s.Gateway.Stop()
		for _, c := range h.commands(b, s) {
			var elapsed, cpu, peak series
			for start := time.Now(); len(elapsed) < rounds() && time.Since(start) < 10*time.Second; {
				took, used, megabytes := c.run(b)
				elapsed, cpu, peak = append(elapsed, millis(took)), append(cpu, millis(used)), append(peak, megabytes)
			}
			t.row(c.name, elapsed, cpu, peak)
		}
		t.row("SHA-256 of the same files, on one core", hashFiles(b, s.Data), "-", "-")
		t.print()
	}
}

// A history is calls by 100 callers, of which one in 10,000 was refused.
type history struct {
	calls, refusals int
	oldest, newest  string    // decisions
	lastThousand    time.Time // when they began
}

func writeHistory(b *testing.B, s shop, calls int) history {
	file, err := store.Open(filepath.Join(s.Data, store.FileName))
	must(b, err)
	mesh, err := state.Open(file, state.PolicyFile{}, time.Now)
	must(b, err)
	must(b, file.Close())
	instance, err := identity.NewEnroller(identity.EnrolConfig{Dir: s.ingress.Data, Node: "shop"})
	must(b, err)
	gateway, err := audit.Open(audit.Config{Dir: audit.Dir(s.Data), Name: audit.GatewayName, Key: mesh.Current().Keys.Audit, MaxBytes: 1 << 40})
	must(b, err)
	ingress, err := audit.Open(audit.Config{Dir: audit.Dir(s.ingress.Data), Name: audit.InstanceName("shop", instance.Instance()), Key: instance.Key(), MaxBytes: 1 << 40})
	must(b, err)

	h, definition := history{calls: calls}, "sha256:"+wire.NewID()+wire.NewID()
	for i := range calls {
		r := audit.Record{
			Event: audit.Granted, ID: wire.NewID(), Caller: workerName(i % 100), Instance: instance.Instance(), Capability: "shop/order", Effect: wire.Write,
			Channel: "sales", DET: wire.NewID(), Key: wire.NewID(), ParamsDigest: wire.NewID() + wire.NewID(), SchemaDigest: definition, Revision: 1,
		}
		if h.newest = r.ID; i == 0 {
			h.oldest = r.ID
		} else if i == calls-1000 {
			h.lastThousand = time.Now()
		}
		granted, ended := r, audit.Record{Event: audit.Completed, ID: r.ID, Caller: r.Caller, Capability: r.Capability, Outcome: "executed"}
		granted.PolicyDigest, r.Event = mesh.Current().Policy.Digest, audit.Dispatched
		if i%10_000 == 1 {
			ended.Event, ended.Reason = audit.Refused, wire.Replayed
			h.refusals++
		}
		must(b, gateway.Append(&granted))
		must(b, ingress.Append(&r))
		if i%10_000 == 0 { // or the disk may fall too far behind
			must(b, ingress.Commit(&ended))
		} else {
			must(b, ingress.Append(&ended))
		}
	}
	must(b, gateway.Close())
	must(b, ingress.Close())
	return h
}

func segmentsOf(b *testing.B, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	must(b, err)
	return paths
}

// awaitIndex waits until each segment that is large enough has an index.
func awaitIndex(b *testing.B, dir string) {
	for _, path := range segmentsOf(b, dir) {
		if info, err := os.Stat(path); err == nil && info.Size() >= audit.MinIndexed {
			meshtest.Eventually(b, path+" is indexed", func() bool {
				_, err := os.Stat(strings.TrimSuffix(path, "jsonl") + "index")
				return err == nil
			})
		}
	}
}

func awaitShipped(b *testing.B, s shop) {
	mirror := filepath.Join(audit.Dir(s.Data), audit.InstanceName("shop", s.ingress.Instance()))
	size := func(dir string) (total int64) {
		for _, path := range segmentsOf(b, dir) {
			info, err := os.Stat(path)
			must(b, err)
			total += info.Size()
		}
		return total
	}
	for had, all := int64(0), size(audit.Dir(s.ingress.Data)); had < all; had = size(mirror) {
		meshtest.Eventually(b, "the mirror grows", func() bool { time.Sleep(100 * time.Millisecond); return size(mirror) > had })
	}
	awaitIndex(b, mirror)
	time.Sleep(evidence.TendInterval)
}

// A command is the arguments of irca, and the test of what it prints.
type command struct {
	name, line string
	status     int
	isRight    func(*output) bool
}

func (h history) commands(b *testing.B, s shop) []command {
	lines := func(least, most int) func(*output) bool {
		return func(o *output) bool { return o.lines >= least && o.lines <= most }
	}
	says := func(text string, times int) func(*output) bool {
		return func(o *output) bool { return bytes.Count(o.start, []byte(text)) == times }
	}
	export := filepath.Join(b.TempDir(), "export")
	file, err := os.Create(export)
	must(b, err)
	logs, err := evidence.Open(s.Data)
	must(b, err)
	must(b, errors.Join(logs.Export(file, time.Time{}, time.Time{}), file.Sync(), file.Close()))
	data, all := "--data "+s.Data+" ", 3*h.calls
	return []command{
		{"why, of the newest call", "why " + data + h.newest, 0, says("id="+h.newest, 3)},
		{"why, of the oldest", "why " + data + h.oldest, 0, says("id="+h.oldest, 3)},
		{"why, of an unknown id", "why " + data + wire.NewID(), 1, says("no record", 1)},
		{"why, in the ingress's own log, which has no index", "why --data " + s.ingress.Data + " " + h.oldest, 0, says("id="+h.oldest, 2)},
		{"audit show --refusals", "audit show --refusals " + data, 0, lines(h.refusals, h.refusals)},
		{"audit show --since, for 1,000 calls", "audit show " + data + "--since " + h.lastThousand.Format(time.RFC3339Nano), 0, lines(3000, 3100)},
		{"audit show --caller, for a hundredth", "audit show " + data + "--caller " + workerName(99), 0, lines(h.calls/100*3, h.calls/100*3)},
		{"audit show", "audit show " + data, 0, lines(all, all+100)},
		{"audit show --json", "audit show --json " + data, 0, lines(all, all+100)},
		{"audit export", "audit export " + data, 0, lines(all, all+all/100+200)},
		{"audit verify", "audit verify " + data, 0, says("Every log verifies.", 1)},
		{"audit verify FILE", "audit verify " + export, 0, says("Every log verifies", 1)},
	}
}

// An output keeps the start of what is written to it, and counts the lines.
type output struct {
	start []byte
	lines int
}

func (o *output) Write(p []byte) (int, error) {
	if o.lines += bytes.Count(p, []byte("\n")); len(o.start) < 64<<10 {
		o.start = append(o.start, p...)
	}
	return len(p), nil
}

// run samples the peak, since what wait(2) reports includes this process's memory.
func (c command) run(b *testing.B) (elapsed, cpu time.Duration, megabytes float64) {
	cmd, printed := exec.Command(meshtest.Binary(), strings.Fields(c.line)...), new(output)
	cmd.Env, cmd.Stdout, cmd.Stderr = meshtest.Environ(), printed, printed
	start, ended := time.Now(), make(chan time.Duration)
	must(b, cmd.Start())
	go func() {
		_ = cmd.Wait() // the status is checked below
		ended <- time.Since(start)
	}()
	for {
		select {
		case elapsed := <-ended:
			if cmd.ProcessState.ExitCode() != c.status || !c.isRight(printed) {
				b.Fatalf("irca %s: %v, and %d lines:\n%.2000s", c.line, cmd.ProcessState, printed.lines, printed.start)
			}
			return elapsed, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), megabytes
		case <-time.After(5 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // it may just have ended
			var kibibytes float64
			if _, value, ok := strings.Cut(string(status), peakResident+":"); ok {
				_, _ = fmt.Sscan(value, &kibibytes)
			}
			megabytes = max(megabytes, kibibytes*1024/1e6)
		}
	}
}

func hashFiles(b *testing.B, data string) (ms float64) {
	start := time.Now()
	for _, path := range append(segmentsOf(b, audit.Dir(data)), segmentsOf(b, filepath.Join(audit.Dir(data), "*"))...) {
		file, err := os.Open(path)
		must(b, err)
		_, err = io.Copy(sha256.New(), file)
		must(b, errors.Join(err, file.Close()))
	}
	return millis(time.Since(start))
}
