// Package rate counts calls against the policy's rates. A rate of N a period
// admits at most N in any stretch of that length, with no burst beyond it.
package rate

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"irca/internal/policy"
	"irca/internal/wire"
)

const (
	// MaxKeys is how many keys a Limiter counts at a time. Past it, new ones are refused.
	MaxKeys = 100_000

	// slots bounds a window's memory. A call counts for up to a slot longer than its period.
	slots = 60

	// roundLifetime is how long a caller has to answer a server's question for free.
	roundLifetime = 10 * time.Minute

	sweepEvery = 10 * time.Second
)

// A Key is whose calls are counted, to what.
type Key struct{ Caller, Capability string }

// A Limiter is safe for concurrent use. Its zero value has counted nothing.
type Limiter struct {
	mu       sync.Mutex
	accounts map[Key]*account
	swept    time.Time
}

type account struct {
	windows     map[time.Duration][]slot // by period, oldest first
	rounds      int                      // that the server has asked for
	roundsUntil time.Time
}

type slot struct {
	until time.Time
	calls int
}

// Check returns the refusal that Take would give to any round, and counts nothing.
func (l *Limiter) Check(key Key, rates []policy.Rate, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[key]
	if a == nil || !a.expire(now) || a.rounds > 0 {
		return nil
	}
	_, err := a.judge(key, rates, now)
	return err
}

// Take counts a call, or returns a *wire.Refusal. A later round is free if the server asked for one.
func (l *Limiter) Take(key Key, rates []policy.Rate, laterRound bool, now time.Time) (wire.Taken, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, err := l.account(key, now)
	if err != nil {
		return wire.Taken{}, err
	}
	if laterRound && a.rounds > 0 {
		a.rounds--
		return wire.Taken{Share: wire.Share{Round: true}}, nil
	}
	exceeded, err := a.judge(key, rates, now)
	if err != nil {
		return wire.Taken{}, err
	}
	for i, r := range rates {
		if !slices.ContainsFunc(rates[:i], func(other policy.Rate) bool { return other.Per == r.Per }) {
			a.count(r.Per, now)
		}
	}
	return wire.Taken{Share: wire.Share{Call: true}, Exceeded: exceeded}, nil
}

// Give returns a call that did not run, or allows a round that the server has asked for.
func (l *Limiter) Give(key Key, share wire.Share, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, err := l.account(key, now)
	if err != nil {
		return
	}
	if share.Round {
		a.rounds, a.roundsUntil = a.rounds+1, now.Add(roundLifetime)
	}
	for period, window := range a.windows {
		if last := len(window) - 1; share.Call && window[last].calls == 1 {
			a.windows[period] = window[:last]
		} else if share.Call {
			window[last].calls--
		}
	}
}

func (l *Limiter) account(key Key, now time.Time) (*account, error) {
	if now.Sub(l.swept) > sweepEvery {
		l.swept = now
		maps.DeleteFunc(l.accounts, func(_ Key, a *account) bool { return !a.expire(now) })
	}
	if a := l.accounts[key]; a != nil {
		a.expire(now)
		return a, nil
	}
	if len(l.accounts) >= MaxKeys {
		return nil, wire.Refuse(wire.RateLimited, "the rates of %d callers and capabilities of this node are being counted, which is the limit; try again later", MaxKeys)
	}
	if l.accounts == nil {
		l.accounts = map[Key]*account{}
	}
	a := &account{windows: map[time.Duration][]slot{}}
	l.accounts[Key{strings.Clone(key.Caller), strings.Clone(key.Capability)}] = a
	return a, nil
}

// expire forgets what no longer counts, and reports whether anything is left. No window stays empty.
func (a *account) expire(now time.Time) bool {
	for period, window := range a.windows {
		if live := slices.IndexFunc(window, func(s slot) bool { return s.until.After(now) }); live < 0 {
			delete(a.windows, period)
		} else if live > 0 {
			a.windows[period] = window[live:]
		}
	}
	if !a.roundsUntil.After(now) {
		a.rounds = 0
	}
	return len(a.windows) > 0 || a.rounds > 0
}

func (a *account) count(period time.Duration, now time.Time) {
	window, until := a.windows[period], now.Add(period)
	if last := len(window) - 1; last >= 0 && !window[last].until.Before(until) {
		window[last].calls++
	} else {
		a.windows[period] = append(window, slot{until.Add(period / slots), 1})
	}
}

// judge returns the record-only rules that one more call exceeds, or the refusal of the rate that frees up last.
func (a *account) judge(key Key, rates []policy.Rate, now time.Time) (exceeded []string, err error) {
	var longest time.Duration
	for _, r := range rates {
		switch wait := a.wait(r, now); {
		case wait > 0 && r.RecordOnly:
			exceeded = append(exceeded, "rule "+r.Rule)
		case wait > longest:
			seconds := int(math.Ceil(wait.Seconds()))
			refusal := wire.Refuse(wire.RateLimited, "%s may call %s at a rate of %v; try again in %d s", key.Caller, key.Capability, r, seconds)
			refusal.RetryAfter = seconds
			longest, err = wait, refusal.Because(fmt.Sprintf("rule %s (%v)", r.Rule, r))
		}
	}
	return exceeded, err
}

// wait returns how long it is until r admits a call.
func (a *account) wait(r policy.Rate, now time.Time) time.Duration {
	calls := 0
	for _, s := range slices.Backward(a.windows[r.Per]) {
		if calls += s.calls; calls >= r.Calls {
			return s.until.Sub(now)
		}
	}
	return 0
}
