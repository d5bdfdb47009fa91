package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"irca/gateway/store"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

// BenchmarkDenials measures what a long list of denials costs. Half are DETs and half
// are nodes that could call the shop, so its ingress has to have them all.
func BenchmarkDenials(b *testing.B) {
	upstream := startUpstream(b, shopTools())
	t := newTable(b, "Denials in force. A change is one more revocation, until the ingress enforces it and the gateway answers.", "denials",
		"change: ms", "gateway CPU ms", "ingress CPU ms", "bytes to it", "gateway MB", "ingress MB", "start: gateway ms", "ingress ms", "bytes to it")
	var subjects []subject
	for _, count := range []int{0, scaled(10_000), scaled(100_000)} {
		s := startShop(b, upstream)
		s.ingress.Stop()
		s.Gateway.Stop()
		deny(b, s.Data, count)
		gatewayStart, ingressStart := millisOf(s.StartGateway), millisOf(s.ingress.Resume)
		gateway, ingress := measured("gateway", s.Gateway), measured("ingress", s.ingress.Process)
		atStart := bytesRead(b, ingress)

		var took, gatewayCPU, ingressCPU, sent series
		for range 3 * rounds() {
			before := bytesRead(b, ingress)
			ingressCPU = append(ingressCPU, millis(cpuOver(b, ingress, func() {
				gatewayCPU = append(gatewayCPU, millis(cpuOver(b, gateway, func() { took = append(took, millisOf(func() { revokeOne(b, s) })) })))
			})))
			sent = append(sent, bytesRead(b, ingress)-before)
		}
		t.row(count, took, gatewayCPU, ingressCPU, sent, gateway.megabytes(b, resident), ingress.megabytes(b, resident), gatewayStart, ingressStart, atStart)
		agent := s.Enrol("agent")
		subjects = append(subjects, subject{fmt.Sprint(count), []process{ingress}, connect(b, busy, s.ingress.Address, agent.TLS()), authorized(b, s, agent, scopedRead)})
	}
	t.print()

	t = newTable(b, fmt.Sprintf("The ingress under scoped reads, at %d connections.", busy), "denials", "CPU µs", "peak MB")
	for i, r := range compare(b, subjects, busy, always(10_000)) {
		t.row(subjects[i].name, r.cpu["ingress"], subjects[i].processes[0].megabytes(b, peakResident))
	}
	t.print()
}

// deny fills the store of a gateway that is stopped.
func deny(b *testing.B, data string, count int) {
	var denials []store.Denial
	for i := range count / 2 {
		denials = append(denials,
			store.Denial{Denial: wire.Denial{Kind: wire.KindDET, Name: wire.NewID()}, Expires: time.Now().Add(time.Hour)},
			store.Denial{Denial: wire.Denial{Kind: wire.KindNode, Name: workerName(i)}})
	}
	s, err := store.Open(filepath.Join(data, store.FileName))
	must(b, err)
	must(b, s.Change(func(c store.Change) error { return c.Deny(denials...) }))
	must(b, s.Close())
}

func revokeOne(b *testing.B, s shop) {
	var change wire.Change
	s.Post(wire.PathRevoke, wire.RevokeRequest{Kind: wire.KindDET, Name: wire.NewID(), Wait: wire.Wait{WaitMillis: meshtest.Patience.Milliseconds()}}, &change)
	if change.Acknowledged != 1 {
		b.Fatalf("the ingress does not enforce the change: %+v", change)
	}
}

// millisOf returns how many milliseconds work takes.
func millisOf(work func()) float64 {
	start := time.Now()
	work()
	return millis(time.Since(start))
}

// bytesRead counts what a process has read from sockets and files.
func bytesRead(b *testing.B, p process) (count float64) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", p.pid))
	must(b, err)
	_, err = fmt.Sscanf(string(text), "rchar: %g", &count)
	must(b, err)
	return count
}
