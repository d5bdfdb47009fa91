package rate

import (
	"time"

	"github.com/go-json-experiment/json"
)

// A savedAccount has times in Unix milliseconds, rounded up.
type savedAccount struct {
	Slots       [][3]int64 `json:"slots"` // the period in nanoseconds, until when, and the calls
	Rounds      int        `json:"rounds"`
	RoundsUntil int64      `json:"rounds_until"`
}

// Load returns a limiter that has counted what Save returned for key, or nothing if that is nil.
func Load(key Key, saved []byte) (*Limiter, error) {
	var s savedAccount
	if saved == nil {
		return new(Limiter), nil
	} else if err := json.Unmarshal(saved, &s); err != nil {
		return nil, err
	}
	a := &account{windows: map[time.Duration][]slot{}, rounds: s.Rounds, roundsUntil: time.UnixMilli(s.RoundsUntil)}
	for _, each := range s.Slots {
		period := time.Duration(each[0])
		a.windows[period] = append(a.windows[period], slot{time.UnixMilli(each[1]), int(each[2])})
	}
	return &Limiter{accounts: map[Key]*account{key: a}}, nil
}

// Save returns the counts of key, and when the last of them lapses.
func (l *Limiter) Save(key Key) (saved []byte, lapses time.Time, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	millis := func(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }
	var s savedAccount
	var last int64
	if a := l.accounts[key]; a != nil {
		s.Rounds, s.RoundsUntil = a.rounds, millis(a.roundsUntil)
		for period, window := range a.windows {
			for _, each := range window {
				s.Slots, last = append(s.Slots, [3]int64{int64(period), millis(each.until), int64(each.calls)}), max(last, millis(each.until))
			}
		}
	}
	saved, err = json.Marshal(s)
	return saved, time.UnixMilli(max(last, s.RoundsUntil)), err
}
