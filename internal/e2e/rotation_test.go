package e2e

import (
	"crypto/tls"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"irca/identity"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

// certificateOf returns what the SVID in a sidecar's directory says.
func certificateOf(t *testing.T, s *meshtest.Sidecar) identity.Peer {
	t.Helper()
	source, err := identity.Load(s.Data, time.Now)
	if err != nil {
		t.Fatal(err)
	}
	svid, _ := source.GetX509SVID()
	peer, err := identity.PeerOf(svid.Certificates)
	if err != nil {
		t.Fatal(err)
	}
	return peer
}

func TestRotationFailsNoCall(t *testing.T) {
	t.Parallel()
	b := startBank(t, "--svid-ttl", "8s")
	agent := b.Egress("agent")
	first := []identity.Peer{certificateOf(t, agent), certificateOf(t, b.ingress)}
	stream := b.heldCall(t, func() meshtest.Answer { return agent.Call("bank/note", `{"hold":true}`) })

	var stop atomic.Bool
	var callers sync.WaitGroup
	for _, tool := range []string{"score", "rates", "note"} {
		callers.Go(func() {
			for ; !stop.Load(); time.Sleep(20 * time.Millisecond) {
				if a := agent.Call("bank/"+tool, `{}`); !a.OK() {
					t.Errorf("%s: %v", tool, a)
					return
				}
			}
		})
	}
	defer callers.Wait()
	defer stop.Store(true)
	for range 3 {
		b.Operate("rotate", "--wait")
	}
	for i, s := range []*meshtest.Sidecar{agent, b.ingress} {
		meshtest.Eventually(t, "the first certificate has expired, and a new issuer has signed", func() bool {
			return time.Since(first[i].Expires) > 2*time.Second && certificateOf(t, s).Issuer > first[i].Issuer
		})
	}
	b.server.Release()
	(<-stream).MustBeOK(t)
}

func TestRotationAfterALeakVoidsTheOldKeysAtOnce(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent, thief := b.Egress("agent"), b.Enrol("agent")
	agent.Call("bank/rates", `{}`).MustBeOK(t)
	old := thief.Permit("bank", "rates", `{}`)
	thief.Present(old).MustBeOK(t)
	open := thief.Permit("bank", "note", `{"hold":true}`)
	stream := b.heldCall(t, func() meshtest.Answer { return thief.Present(open) })

	b.Operate("rotate", "--leaked", "--wait")
	if a := <-stream; a.OK() {
		t.Errorf("the open stream ended with a result: %v", a)
	}
	if a := thief.Present(old); a.OK() {
		t.Errorf("the old certificate works on an open connection: %v", a)
	}
	thief.HTTP.CloseIdleConnections()
	if a := thief.Present(old); b.ingress.Envoy != nil { // whose handshake knows only the root
		a.MustBe(t, wire.StaleState)
	} else if a.Err == nil {
		t.Errorf("the old certificate completes a handshake: %v", a)
	}
	thief.Ask(wire.PathDiscover, wire.DiscoverRequest{Intent: "rates"}).MustBe(t, wire.StaleState)

	honest := b.Enrol("agent")
	honest.Present(old).MustBe(t, wire.DETInvalid)
	stolen, _ := thief.Source().GetX509SVID()
	current, _ := honest.Source().GetX509SVID()
	padded := tls.Certificate{PrivateKey: stolen.PrivateKey, Certificate: [][]byte{stolen.Certificates[0].Raw, current.Certificates[1].Raw, stolen.Certificates[1].Raw}}
	if a := presenting(t, thief, padded).Present(honest.Permit("bank", "rates", `{}`)); a.Err == nil && a.Status != wire.StatusNoSidecar {
		t.Errorf("the old certificate passes for one of the new issuer: %v", a)
	}
	for _, tool := range []string{"rates", "score", "note"} {
		agent.Call("bank/"+tool, `{}`).MustBeOK(t)
	}
}

func TestASidecarThatSleptPastItsCertificateComesBack(t *testing.T) {
	t.Parallel()
	b := startBank(t, "--svid-ttl", "6s")
	agent := b.Egress("agent")
	sleepers := []*meshtest.Sidecar{agent, b.ingress}
	for _, s := range sleepers {
		s.Signal(syscall.SIGSTOP)
	}
	b.Operate("rotate", "--leaked") // which they miss as well
	for _, s := range sleepers {
		time.Sleep(time.Until(certificateOf(t, s).Expires) + time.Second)
	}
	for _, s := range sleepers {
		s.Signal(syscall.SIGCONT)
	}
	meshtest.Eventually(t, "calls work again", func() bool { return agent.Call("bank/note", `{}`).OK() })
}
