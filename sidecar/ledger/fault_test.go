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
		synctest.Wait()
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
	c.DecisionID = wire.NewID()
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
