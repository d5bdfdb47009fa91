package rate

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"irca/internal/policy"
	"irca/internal/wire"
)

var (
	key   = Key{"agent", "bank/pay"}
	start = time.Unix(1_800_000_000, 0)
)

// The model is a list of every call that was admitted.
func TestNoPeriodHoldsMoreThanItsRateAndNothingElseIsRefused(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		rates := []policy.Rate{{Calls: 1 + random.IntN(5), Per: time.Second}, {Calls: 1 + random.IntN(90), Per: time.Minute}, {Calls: 1 + random.IntN(90), Per: time.Minute}}
		var l Limiter
		var admitted []time.Time
		now := start
		full := func(slack time.Duration) (full bool) {
			for _, r := range rates {
				full = full || len(admitted) >= r.Calls && now.Sub(admitted[len(admitted)-r.Calls]) < r.Per+r.Per/slots*slack
			}
			return full
		}
		for range 1000 {
			now = now.Add(time.Duration(random.Int64N(int64(time.Second))))
			checked := l.Check(key, rates, now)
			taken, err := l.Take(key, rates, random.IntN(2) == 0, now)
			switch {
			case (checked == nil) != (err == nil), err == nil && full(0), err != nil && !full(1):
				t.Fatalf("seed %d, %v after %d calls: Check says %v and Take %v", seed, rates, len(admitted), checked, err)
			case err != nil && random.IntN(10) == 0:
				now = now.Add(time.Duration(wire.AsRefusal(err, "", "").RetryAfter) * time.Second)
				if err := l.Check(key, rates, now); err != nil {
					t.Fatalf("seed %d: after the wait that it named: %v", seed, err)
				}
			case err == nil && random.IntN(10) == 0:
				l.Give(key, taken.Share, now)
			case err == nil:
				admitted = append(admitted, now)
			}
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	var l Limiter
	rates := []policy.Rate{{Calls: 1_000_000, Per: time.Hour}}
	for i := range MaxKeys {
		if _, err := l.Take(Key{Caller: strconv.Itoa(i)}, rates, false, start); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := l.Take(key, rates, false, start); !wire.IsRefusal(err, wire.RateLimited) {
		t.Fatalf("got %v for a key too many", err)
	}
	for i := range 10_000 {
		if _, err := l.Take(key, rates, false, start.Add(2*time.Hour+time.Duration(i)*time.Second)); err != nil {
			t.Fatal(err)
		}
	}
	if window := l.accounts[key].windows[time.Hour]; len(l.accounts) != 1 || len(window) > slots+1 {
		t.Errorf("%d accounts and %d slots are left", len(l.accounts), len(window))
	}
}
