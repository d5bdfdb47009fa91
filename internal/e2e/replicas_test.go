package e2e

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"irca/gateway"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

// grantsOf counts the DETs that the gateway has on record for a capability.
func grantsOf(t *testing.T, m *meshtest.Mesh, capability string) (n int) {
	t.Helper()
	for record, err := range audit.Records(gateway.AuditDir(m.Data), audit.Filter{Capability: capability}) {
		if err != nil {
			t.Fatal(err)
		}
		if record.Event == audit.Granted {
			n++
		}
	}
	return n
}

// The subtests share a mesh and take its replicas down, so they run in order.
func TestReplicas(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	otherServer := meshtest.NewServer(t, bankTools()...)
	other := b.Ingress("bank", "--upstream", otherServer.URL)
	agent := b.Egress("agent")
	both := []*meshtest.Server{b.server, otherServer}

	// everyKind makes reads and writes, which must all succeed and run once. With
	// 30 of each, a replica gets none of a kind once in a billion runs.
	const each = 30
	everyKind := func(t *testing.T, label string) {
		t.Helper()
		for i := range each {
			agent.CallOnce("bank/note", fmt.Sprintf(`{"text":"%s keyed"}`, label), fmt.Sprint(label, i)).MustBeOK(t)
			agent.Call("bank/note", fmt.Sprintf(`{"text":"%s plain"}`, label)).MustBeOK(t)
			agent.Call("bank/score", fmt.Sprintf(`{"text":"%s read"}`, label)).MustBeOK(t)
			agent.Call("bank/rates", fmt.Sprintf(`{"text":"%s scoped"}`, label)).MustBeOK(t)
		}
		wantEffects(t, 4*each, label, both...)
	}

	t.Run("scoped reads spread with one DET for each replica", func(t *testing.T) {
		reads := 0
		meshtest.Eventually(t, "both replicas have served many reads", func() bool {
			for range 20 {
				agent.Call("bank/rates", `{"text":"spread"}`).MustBeOK(t)
				reads++
			}
			return effectsOf("spread", b.server) >= 50 && effectsOf("spread", otherServer) >= 50
		})
		agent.Call("bank/note", `{}`).MustBeOK(t) // whose record is synced, with all before it
		if grants := grantsOf(t, b.Mesh, "bank/rates"); grants != 2 {
			t.Fatalf("%d reads took %d DETs, want 2", reads, grants)
		}
	})

	t.Run("calls are balanced", func(t *testing.T) {
		everyKind(t, "balanced")
		for _, kind := range []string{"keyed", "plain", "read", "scoped"} {
			if n := effectsOf("balanced "+kind, b.server); n == 0 || n == each {
				t.Errorf("one replica got all %s calls", kind)
			}
		}
	})

	t.Run("the twin of a critical call is refused, whichever replica is free", func(t *testing.T) {
		agent.Call("bank/transfer", `{"to":"twin"}`).MustBeOK(t)
		for range each {
			agent.Call("bank/transfer", `{"to":"twin"}`).MustBe(t, wire.Replayed)
		}
		agent.CallOnce("bank/transfer", `{"to":"twin"}`, "on purpose").MustBeOK(t)
		wantEffects(t, 2, "twin", both...)
	})

	t.Run("a drain fails no call and lets a held one finish", func(t *testing.T) {
		var held []<-chan meshtest.Answer
		for effectsOf("held", otherServer) == 0 {
			text := fmt.Sprintf("held %d.", len(held))
			held = append(held, answerLater(func() meshtest.Answer { return agent.Call("bank/note", `{"hold":true,"text":"`+text+`"}`) }))
			awaitEffect(t, text, both...)
		}
		var load sync.WaitGroup
		var stop atomic.Bool
		var calls atomic.Int64
		defer load.Wait()
		defer stop.Store(true)
		for _, call := range []func(n int64) meshtest.Answer{
			func(n int64) meshtest.Answer { return agent.CallOnce("bank/note", `{}`, fmt.Sprint("drain", n)) },
			func(int64) meshtest.Answer { return agent.Call("bank/note", `{}`) },
			func(int64) meshtest.Answer { return agent.Call("bank/score", `{}`) },
			func(int64) meshtest.Answer { return agent.Call("bank/rates", `{}`) },
		} {
			load.Go(func() {
				for !stop.Load() {
					if answer := call(calls.Add(1)); !answer.OK() {
						t.Errorf("a call failed: %v", answer)
						return
					}
				}
			})
		}
		moreCalls := func() {
			target := calls.Load() + 100
			meshtest.Eventually(t, "calls go on", func() bool { return calls.Load() > target || t.Failed() })
		}
		moreCalls()
		other.Signal(syscall.SIGTERM)
		meshtest.Eventually(t, "the replica stops listening", func() bool { return !stillListens(other.Address) })
		moreCalls()
		b.server.Release()
		otherServer.Release()
		for _, answer := range held {
			(<-answer).MustBeOK(t)
		}
		if code := other.Wait(); code != 0 {
			t.Fatalf("the drained replica exited with %d", code)
		}
	})

	t.Run("calls and new keys move away from a dead instance", func(t *testing.T) {
		other.Resume()
		other.Kill() // the gateway goes on choosing it until its lease ends
		everyKind(t, "dead instance")
	})

	t.Run("and from one whose server is dead", func(t *testing.T) {
		other.Resume()
		otherServer.Close()
		everyKind(t, "dead server")
	})

	t.Run("a key that found no server is still free", func(t *testing.T) {
		b.ingress.Kill()
		agent.CallOnce("bank/note", `{"text":"unsent"}`, "unsent").MustBe(t, wire.UpstreamUnavailable)
		b.ingress.Resume()
		agent.CallOnce("bank/note", `{"text":"unsent"}`, "unsent").MustBeOK(t)
		wantEffects(t, 1, "unsent", both...)
	})
}

func stillListens(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
