// Package inflight caps how much work one caller has under way.
package inflight

import "sync"

// A Limiter counts work by caller. It is safe for concurrent use.
type Limiter struct {
	limit int

	mu     sync.Mutex
	counts map[string]int
}

// New returns a limiter that allows each caller limit pieces of work at once.
func New(limit int) *Limiter { return &Limiter{limit: limit, counts: map[string]int{}} }

// Limit returns the limit.
func (l *Limiter) Limit() int { return l.limit }

// Enter reports whether caller has room. If it has, Leave must follow.
func (l *Limiter) Enter(caller string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counts[caller] >= l.limit {
		return false
	}
	l.counts[caller]++
	return true
}

// EnterShare is Enter with a reserve, as large as the limit, for work that ends other work: a caller
// at its limit needs that to get below it. It returns the name to Leave under, or "" if there is no room.
// mayUseReserve is called only at the limit.
func (l *Limiter) EnterShare(caller string, mayUseReserve func() bool) string {
	if l.Enter(caller) {
		return caller
	}
	if reserve := caller + "\x00"; mayUseReserve() && l.Enter(reserve) {
		return reserve
	}
	return ""
}

// Leave gives the room back.
func (l *Limiter) Leave(caller string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counts[caller]--; l.counts[caller] == 0 {
		delete(l.counts, caller)
	}
}
