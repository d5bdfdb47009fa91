package ledger

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"irca/internal/wire"
)

func TestCrash(t *testing.T) {
	f := start(t, Config{})
	stored, unstored, running := f.call("stored"), f.call("unstored"), f.call("running")
	f.run(stored, "done")
	f.wantTicket(running)
	ticket := f.wantTicket(unstored)
	must(t, f.settle())
	f.db.Intercept(faults["lost"])
	ticket.Finish(Outcome{Message: []byte("done")})
	f.crash()
	f.wantOutcome(stored, "done")
	for _, c := range []Claim{unstored, running} {
		f.wantRefusal(c, wire.OutcomeUnknown, "may have run")
		f.wantState(c, Unknown)
	}
	f.run(f.call("new"), "done")
}

// keyless returns the claim of a plain write whose key the egress made.
func (f *fixture) keyless(key string) Claim {
	c := f.call(key)
	c.Effect, c.Transient = wire.Write, true
	return c
}

func TestWhichClaimsAreSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, Config{})
		keyed, critical, unsynced := f.keyless("keyed"), f.keyless("critical"), f.keyless("unsynced")
		keyed.Transient, critical.Effect = false, wire.Critical
		f.wantTicket(keyed)
		f.wantTicket(critical)
		f.run(unsynced, "done")
		f.wantOutcome(unsynced, "done")
		f.crash()
		f.wantRefusal(unsynced, wire.OutcomeUnknown, "no record")

		keyed.FirstBoot = f.cfg.Boot // as from a gateway that has lost the key
		f.wantRefusal(keyed, wire.OutcomeUnknown, "may have run")
		twin := f.call("twin")
		twin.Exclusive = time.Minute
		f.wantRefusal(twin, wire.Replayed, critical.DecisionID)
	})
}

func TestUnsyncedClaimsAreWrittenBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, commits := start(t, Config{}), 0
		f.db.Intercept(func(commit func() error) error { commits++; return commit() })
		answered, running := f.keyless("answered"), f.keyless("running")
		f.run(answered, "done")
		id := f.wantTicket(running).ID()
		time.Sleep(2 * transientDelay)
		if f.crash(); commits != 1 {
			t.Errorf("%d commits", commits)
		}
		f.wantOutcome(answered, "done")
		must(t, f.Resolve(id, running.DecisionID, Outcome{Message: []byte("late")}))
		f.wantOutcome(running, "late")
		f.wantTotals()
	})
}

func TestBacklogIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, disk := start(t, Config{}), make(chan struct{})
		f.db.Intercept(func(commit func() error) error { <-disk; return commit() })
		answer := strings.Repeat("x", maxWeight/4)
		for n := 0; !f.isBehind(); n++ {
			if n > 8 {
				t.Fatal("claims go on while the disk stalls")
			}
			f.run(f.keyless(strconv.Itoa(n)), answer)
		}
		close(disk)
		f.run(f.keyless("next"), "done")
		if n := f.Backlog(); n > 1 {
			t.Errorf("a claim went ahead of %d outcomes", n-1)
		}
	})
}

func TestFailureStopsUnsyncedClaims(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, Config{})
		f.db.Intercept(faults["lost"])
		f.run(f.keyless("a"), "done")
		time.Sleep(2 * transientDelay)
		f.wantRefusal(f.keyless("b"), wire.UpstreamUnavailable, "ran nothing")
		f.wantOutcome(f.keyless("a"), "done")
		f.db.Intercept(nil)
		f.run(f.keyless("b"), "done")
		f.wantTotals()
	})
}

func TestOldCopyRestored(t *testing.T) {
	f := start(t, Config{})
	early, late := f.call("early"), f.call("late")
	f.run(early, "done")
	f.wantTicket(late).Release()
	must(t, f.settle())
	old := f.backup()
	f.run(late, "done")
	f.restore(old)
	f.wantOutcome(early, "done")
	f.wantRefusal(late, wire.OutcomeUnknown, "no record")
	f.wantState(late, Unknown)
}

func TestEachWriteFailsBothWays(t *testing.T) {
	writes := map[string]func(f *fixture, c Claim, fail, heal func()){
		"claim": func(f *fixture, c Claim, fail, heal func()) {
			fail()
			f.wantRefusal(c, wire.UpstreamUnavailable, "ran nothing")
			f.wantRefusal(c, wire.UpstreamUnavailable, "ran nothing")
			f.wantState(c, Absent)
			heal()
			f.run(c, "done")
		},
		"claim under another key": func(f *fixture, c Claim, fail, heal func()) {
			fail()
			f.wantRefusal(f.call("other"), wire.UpstreamUnavailable, "ran nothing")
			heal()
			c.Exclusive = time.Minute
			f.run(c, "done")
		},
		"release": func(f *fixture, c Claim, fail, heal func()) {
			ticket := f.wantTicket(c)
			fail()
			ticket.Release()
			f.wantRefusal(c, wire.UpstreamUnavailable, "ran nothing")
			heal()
			f.run(c, "done")
		},
		"finish": func(f *fixture, c Claim, fail, heal func()) {
			ticket := f.wantTicket(c)
			fail()
			ticket.Finish(Outcome{Message: []byte("done")})
			time.Sleep(3 * retryEvery)
			f.wantOutcome(c, "done")
			f.wantState(c, Executed)
			heal()
		},
		"repeat": func(f *fixture, c Claim, fail, heal func()) {
			f.run(c, "done")
			f.skip(24 * time.Hour)
			fail()
			f.wantOutcome(c, "done")
			heal()
			f.skip(24 * time.Hour)
		},
		"prune": func(f *fixture, c Claim, fail, heal func()) {
			f.run(f.call("old"), "done")
			f.skip(24 * time.Hour)
			f.run(c, "done")
			synctest.Wait()
			fail()
			f.skipped.Add(int64(2 * time.Hour))
			time.Sleep(2 * pruneEvery)
			heal()
			time.Sleep(2 * pruneEvery)
			f.wantState(f.call("old"), Absent)
		},
	}
	for write, scenario := range writes {
		for name, fault := range faults {
			t.Run(write+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f := start(t, Config{})
					c := f.call("a")
					scenario(f, c, func() { f.db.Intercept(fault) }, func() { f.db.Intercept(nil) })
					time.Sleep(2 * retryEvery)
					f.crash()
					f.wantOutcome(c, "done")
					f.wantTotals()
				})
			})
		}
	}
}

func TestFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, Config{})
		large := strings.Repeat("x", 100_000)
		f.run(f.call("before"), "done")
		f.number(`PRAGMA max_page_count = 1`) // no more than it has now
		f.run(f.call("large"), large)
		time.Sleep(2 * outcomeDelay)
		f.wantRefusal(f.call("new"), wire.UpstreamUnavailable, "ran nothing")
		f.wantOutcome(f.call("before"), "done")
		f.wantOutcome(f.call("large"), large)

		f.number(`PRAGMA max_page_count = 10000`)
		f.run(f.call("new"), "done")
		f.number(`PRAGMA max_page_count = 1`)
		var refused Claim
		for n := 0; ; n++ {
			refused = f.call(strconv.Itoa(n))
			if ticket, _, _ := f.Claim(t.Context(), refused); ticket == nil {
				break
			}
		}
		f.wantRefusal(refused, wire.UpstreamUnavailable, "ran nothing")
		f.number(`PRAGMA max_page_count = 10000`)
		f.run(refused, "done")
		f.crash()
		f.wantOutcome(f.call("large"), large)
		f.wantTotals()
	})
}

// A mesh plays the gateway, which remembers each key's first boot, and an
// upstream that notes who dispatched it.
type mesh struct {
	mu         sync.Mutex
	firstBoot  map[string]string
	dispatched map[string]string
	repeats    int
}

func (m *mesh) call(f *fixture, random *rand.Rand, key string) {
	c := f.call(key)
	c.DecisionID, c.Effect, c.Transient = wire.NewID(), wire.Write, key[len(key)-1]%2 == 0
	m.mu.Lock()
	if m.firstBoot[key] == "" {
		m.firstBoot[key] = f.cfg.Boot
	}
	c.FirstBoot = m.firstBoot[key]
	ranBefore := m.dispatched[key] != ""
	m.mu.Unlock()

	if status, err := f.Status(c.Key, c.FirstBoot); err != nil || ranBefore && status.State == Absent {
		f.t.Errorf("key %s ran, and its status is %v, %v", key, status, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	ticket, outcome, _ := f.Claim(ctx, c)

	m.mu.Lock()
	defer m.mu.Unlock()
	if outcome != nil {
		m.repeats++
		if first := m.dispatched[key]; outcome.DecisionID != first || string(outcome.Message) != first {
			f.t.Errorf("key %s ran as %s and answers %v", key, first, outcome)
		}
	}
	if ticket == nil {
		return
	}
	if m.dispatched[key] != "" {
		f.t.Errorf("key %s got a ticket after it was dispatched", key)
	}
	fate := random.IntN(10)
	if fate < 3 {
		ticket.Release()
		return
	}
	m.dispatched[key] = c.DecisionID
	switch fate {
	case 3: // it runs until the next crash
	case 4:
		ticket.Abandon()
	default:
		ticket.Finish(Outcome{Message: []byte(c.DecisionID)})
	}
}

func TestAtMostOneEffect(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			f, random := start(t, Config{}), rand.New(rand.NewPCG(seed, 0))
			m := mesh{firstBoot: map[string]string{}, dispatched: map[string]string{}}
			old := f.backup()
			for era := range 8 {
				disk := rand.New(rand.NewPCG(random.Uint64(), 0))
				f.db.Intercept(func(commit func() error) error {
					if n := disk.IntN(10); n < 2 {
						return faults[[]string{"lost", "landed"}[n]](commit)
					}
					return commit()
				})
				var wg sync.WaitGroup
				for range 6 {
					caller := rand.New(rand.NewPCG(random.Uint64(), 0))
					wg.Go(func() {
						for range 25 {
							m.call(f, caller, strconv.Itoa(15*era+caller.IntN(30)))
						}
					})
				}
				wg.Wait()
				f.db.Intercept(nil)
				switch random.IntN(4) {
				case 0:
					f.crash()
				case 1:
					f.restart()
				case 2:
					f.restore(old)
					old = f.backup()
				}
				f.wantTotals()
			}
			if len(m.dispatched) < 50 || m.repeats < 100 {
				t.Errorf("only %d keys ran and %d repeats were answered", len(m.dispatched), m.repeats)
			}
		})
	}
}

// firstTry returns the claim of a write without a key, and that of the egress's retry.
func (f *fixture) firstTry() (first, retry Claim) {
	retry = f.keyless(wire.NewID())
	first = retry
	first.DecisionID = first.Key.IdempotencyKey
	return first, retry
}

func TestAFirstTrySkipsTheFileOnlyIfItsKeyIsNew(t *testing.T) {
	f := start(t, Config{MaxKeys: 5})
	isNew := func(c Claim) bool {
		_, known := f.isNew(c, hashClaim(c))
		return known
	}
	replayed, _ := f.firstTry()
	f.run(replayed, "done")
	overtaken, retry := f.firstTry()
	if !isNew(overtaken) || isNew(retry) {
		t.Fatalf("the first try is new: %t, and the retry: %t", isNew(overtaken), isNew(retry))
	}
	f.skip(latelySpan - time.Second)
	f.run(retry, "done")
	for range 3 { // across a change of filters, until the quota is full
		other, _ := f.firstTry()
		f.run(other, "done")
		f.skip(latelySpan / 3)
		overtaken.DecisionID = overtaken.Key.IdempotencyKey
		for _, c := range []Claim{replayed, overtaken} {
			if ticket, outcome, err := f.Claim(impatient(), c); ticket != nil || outcome == nil {
				t.Fatalf("got ticket %t, %v", ticket != nil, err)
			}
		}
	}
	over, _ := f.firstTry()
	f.wantRefusal(over, wire.RateLimited, "limit")
	f.wantTotals()
}
