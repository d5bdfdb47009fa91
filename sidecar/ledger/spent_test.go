package ledger

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestRacingSpendsHaveOneWinner(t *testing.T) {
	s, expires := NewSpent(time.Now), time.Now().Add(time.Hour)
	var wins atomic.Int64
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for n := range 1000 {
				if s.Spend(strconv.Itoa(n), expires) {
					wins.Add(1)
				}
			}
		})
	}
	wg.Wait()
	if wins.Load() != 1000 {
		t.Errorf("1000 tokens were spent %d times", wins.Load())
	}
}

func TestSpentEmptiesWhenLoadStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSpent(time.Now)
		for range 2 {
			for n := range 200 {
				if !s.Spend(strconv.Itoa(n), time.Now().Add(time.Duration(n)*time.Second/3)) {
					t.Fatalf("fresh token %d was refused", n)
				}
				time.Sleep(time.Second / 7)
			}
			time.Sleep(70*time.Second + forgetEvery)
			s.mu.Lock()
			if len(s.seconds) != 0 {
				t.Errorf("%d seconds are still held", len(s.seconds))
			}
			s.mu.Unlock()
		}
	})
}

func TestNoClockStepRevivesAToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		var step atomic.Int64
		now := func() time.Time { return time.Now().Add(time.Duration(step.Load())) }
		s, spent := NewSpent(now), map[string]time.Time{}
		for n := range 300 {
			step.Store(random.Int64N(int64(4*time.Minute)) - int64(2*time.Minute))
			if id, expires := strconv.Itoa(n), now().Add(65*time.Second); s.Spend(id, expires) {
				spent[id] = expires
			}
			time.Sleep(time.Duration(random.Int64N(int64(10 * time.Second))))
			for id, expires := range spent {
				if s.Spend(id, expires) {
					t.Fatalf("token %s was spent twice", id)
				}
			}
		}
		if len(spent) < 100 {
			t.Errorf("only %d of 300 fresh tokens were accepted", len(spent))
		}
	})
}
