package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"irca/identity/det"
	"irca/internal/hop"
	"irca/internal/wire"
	"irca/xds"
)

// A mintingGateway grants DETs for the first of its instances that a request allows.
type mintingGateway struct {
	effect    wire.Effect
	binding   wire.Binding
	instances []string

	mu    sync.Mutex
	fault func(context.Context) error // answers instead, if set
	asked []wire.AuthorizeRequest
}

func (g *mintingGateway) Post(ctx context.Context, _ string, in, out any) error {
	req := in.(wire.AuthorizeRequest)
	g.mu.Lock()
	g.asked = append(g.asked, req)
	fault, number := g.fault, len(g.asked)
	g.mu.Unlock()
	if fault != nil {
		return fault(ctx)
	}
	for _, instance := range g.instances {
		if !slices.Contains(req.Avoid, instance) && (req.Instance == "" || req.Instance == instance) {
			*out.(*wire.Authorization) = wire.Authorization{
				DecisionID: fmt.Sprint("decision ", number), ExpiresAt: time.Now().Add(det.Lifetime), Effect: g.effect, Binding: g.binding,
				Target: wire.Target{Instance: instance, Boot: "boot of " + instance}, Replicas: len(g.instances),
			}
			return nil
		}
	}
	return wire.Refuse(wire.UpstreamUnavailable, "no instance is left")
}

func (g *mintingGateway) fail(fault func(context.Context) error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.fault = fault
}

func (g *mintingGateway) egress() *Egress {
	e := &Egress{Config: Config{Gateway: g, State: xds.NewHolder(), Now: time.Now, Logger: slog.New(slog.DiscardHandler)}}
	e.State.Set(&xds.State{Revision: 1, Heard: time.Now()})
	return e
}

func scopedGateway() *mintingGateway {
	return &mintingGateway{effect: wire.Read, binding: wire.Scoped, instances: []string{"a"}}
}

func gatewayGone(context.Context) error { return io.EOF }

func gatewaySilent(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// deliverFailing makes a call whose attempts fail with errs, in turn, and then succeed.
func deliverFailing(t *testing.T, e *Egress, errs ...error) (used []link, err error) {
	err = e.deliver(t.Context(), delivery{AuthorizeRequest: wire.AuthorizeRequest{Capability: "bank/tool"}}, func(l link) error {
		if used = append(used, l); len(used) <= len(errs) {
			return errs[len(used)-1]
		}
		return nil
	})
	synctest.Wait() // for a refresh in the background
	return used, err
}

func TestScopedDETsAreRefreshedAheadOfNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := scopedGateway()
		e := g.egress()
		for second := range 300 {
			known := len(g.asked)
			used, err := deliverFailing(t, e)
			if err != nil || time.Until(used[0].ExpiresAt) < det.Lifetime/2 {
				t.Fatalf("at %d s: got %+v, %v; want a DET with half its life left", second, used, err)
			}
			if second > 0 && used[0].DecisionID != fmt.Sprint("decision ", known) {
				t.Fatalf("at %d s the read waited for the gateway", second)
			}
			time.Sleep(time.Second)
		}
		if len(g.asked) != 10 {
			t.Errorf("five minutes of reads took %d DETs, want 10", len(g.asked))
		}
	})
}

func TestScopedReadsGoOnUntilTheirDETExpires(t *testing.T) {
	for name, outage := range map[string]func(context.Context) error{"gone": gatewayGone, "silent": gatewaySilent} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := scopedGateway()
				e := g.egress()
				for second := range 59 {
					began := time.Now()
					if _, err := deliverFailing(t, e); err != nil || time.Since(began) > 0 {
						t.Fatalf("at %d s: got %v after %v", second, err, time.Since(began))
					}
					g.fail(outage)
					time.Sleep(time.Second)
				}
				began := time.Now()
				if _, err := deliverFailing(t, e); !wire.IsRefusal(err, wire.GatewayUnavailable) || time.Since(began) > silentTimeout {
					t.Fatalf("after expiry: got %v after %v", err, time.Since(began))
				}
				g.fail(nil)
				if _, err := deliverFailing(t, e); err != nil {
					t.Fatalf("after the outage: %v", err)
				}
				time.Sleep(silentTimeout)
			})
		})
	}
}

func TestABrokenConnectionCostsNoScopedDET(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := scopedGateway()
		e := g.egress()
		for range 2 {
			if _, err := deliverFailing(t, e, io.ErrUnexpectedEOF); err != nil {
				t.Fatal(err)
			}
			g.fail(gatewayGone)
		}
	})
}

func TestANewRevisionPutsScopedDETsToTheGateway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := scopedGateway()
		e := g.egress()
		if _, err := deliverFailing(t, e); err != nil {
			t.Fatal(err)
		}
		e.State.Set(&xds.State{Revision: 2, Heard: time.Now()})
		g.fail(func(context.Context) error { return wire.Absent("bank/tool", "") })
		if _, err := deliverFailing(t, e); !wire.IsRefusal(err, wire.NotFound) {
			t.Fatalf("got %v, want the gateway's refusal", err)
		}
	})
}

// Every sequence of four failures is tried on a write with no key of its caller's.
func TestAWriteInDoubtStaysWithItsLedger(t *testing.T) {
	lost := errors.New("the connection broke")
	failures := []error{
		nil, lost, hop.ErrNotSent, errAgain,
		wire.Refuse(wire.UpstreamUnavailable, "no"), wire.Refuse(wire.WrongAudience, "no"), wire.Refuse(wire.RateLimited, "no"),
	}
	n := len(failures)
	synctest.Test(t, func(t *testing.T) {
		for i := range n * n * n * n {
			errs := []error{failures[i%n], failures[i/n%n], failures[i/n/n%n], failures[i/n/n/n]}
			g := &mintingGateway{effect: wire.Write, binding: wire.Exact, instances: []string{"a", "b", "c"}}
			used, err := deliverFailing(t, g.egress(), errs...)
			doubt := slices.Index(errs[:min(len(used), len(errs))], lost)
			if err != nil && wire.IsRefusal(err, wire.OutcomeUnknown) != (doubt >= 0) {
				t.Fatalf("after %v the caller is told %v", errs, err)
			}
			if doubt < 0 {
				continue
			}
			first := used[doubt]
			var number int
			if _, err := fmt.Sscanf(first.DecisionID, "decision %d", &number); err != nil {
				t.Fatal(err)
			}
			for _, req := range g.asked[number:] {
				if req.Instance != first.Target.Instance || req.Retry == nil || *req.Retry != (wire.Retry{DecisionID: first.DecisionID, Boot: first.Target.Boot}) {
					t.Fatalf("after %v the egress asked for %+v", errs, req)
				}
			}
		}
	})
}

func TestAWriteIsNotRetriedOnceItsLedgerMayHaveForgottenIt(t *testing.T) {
	g := &mintingGateway{effect: wire.Write, binding: wire.Exact, instances: []string{"a"}}
	e, now := g.egress(), time.Now()
	e.Now = func() time.Time { return now }
	err := e.deliver(t.Context(), delivery{}, func(link) error {
		now = now.Add(retryWindow + time.Second)
		return io.ErrUnexpectedEOF
	})
	if !wire.IsRefusal(err, wire.OutcomeUnknown) || len(g.asked) != 1 {
		t.Fatalf("got %v after %d attempts", err, len(g.asked))
	}
}

func TestAChangeToATaskIsNotSentTwice(t *testing.T) {
	attempts := 0
	err := scopedGateway().egress().deliver(t.Context(), delivery{once: true}, func(link) error {
		attempts++
		return io.ErrUnexpectedEOF
	})
	if attempts != 1 || !wire.IsRefusal(err, wire.OutcomeUnknown) {
		t.Errorf("%d attempts ended in %v", attempts, err)
	}
}
