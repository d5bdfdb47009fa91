package hop

import (
	"sync"
	"time"
)

// patience is about how long an exchange may wait before it counts as slow.
const patience = 10 * time.Millisecond

// A waiter has work that only a slow exchange should pay for.
type waiter interface{ slow() }

// A waitlist calls slow on each waiter that stays for half its patience or
// more. They share one timer, since setting a timer often wakes a thread.
type waitlist struct {
	mu      sync.Mutex
	waiters map[waiter]bool // true once a sweep has seen it
	ticking bool
}

func (l *waitlist) add(w waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiters == nil {
		l.waiters = map[waiter]bool{}
	}
	if l.waiters[w] = false; !l.ticking {
		l.ticking = true
		time.AfterFunc(patience/2, l.sweep)
	}
}

// remove does not stop a call of slow that has been started.
func (l *waitlist) remove(w waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waiters, w)
}

func (l *waitlist) sweep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for w, seen := range l.waiters {
		if l.waiters[w] = true; seen {
			delete(l.waiters, w)
			go w.slow()
		}
	}
	if l.ticking = len(l.waiters) > 0; l.ticking {
		time.AfterFunc(patience/2, l.sweep)
	}
}
