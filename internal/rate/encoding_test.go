package rate

import (
	"math/rand/v2"
	"testing"
	"time"

	"irca/internal/policy"
	"irca/internal/wire"
)

func TestSavedCountsDecideAsThoseInMemoryDo(t *testing.T) {
	random, now, key := rand.New(rand.NewPCG(1, 2)), time.Unix(1000, 0), Key{"agent", "bank/pay"}
	rates := []policy.Rate{{Calls: 3, Per: time.Minute}, {Calls: 40, Per: time.Hour}}
	var kept Limiter
	var saved []byte
	refusals := 0
	for step := range 2000 {
		now = now.Add(time.Duration(random.IntN(30_000)) * time.Millisecond)
		loaded, err := Load(key, saved)
		if err != nil {
			t.Fatal(err)
		}
		if either := random.IntN(2) == 0; random.IntN(8) == 0 {
			kept.Give(key, wire.Share{Call: either, Round: !either}, now)
			loaded.Give(key, wire.Share{Call: either, Round: !either}, now)
		} else {
			want, wantErr := kept.Take(key, rates, either, now)
			if got, err := loaded.Take(key, rates, either, now); got.Share != want.Share || (err == nil) != (wantErr == nil) {
				t.Fatalf("step %d: got %v, %v; want %v, %v", step, got, err, want, wantErr)
			} else if err != nil {
				refusals++
			}
		}
		var lapses time.Time
		if saved, lapses, err = loaded.Save(key); err != nil {
			t.Fatal(err)
		}
		if later, _ := Load(key, saved); later.accounts[key].expire(lapses) {
			t.Fatalf("step %d: something still counts at %v", step, lapses)
		}
	}
	if refusals == 0 {
		t.Error("no rate was ever reached")
	}
}
