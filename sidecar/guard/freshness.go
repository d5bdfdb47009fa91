package guard

import (
	"context"
	"sync"
	"time"
)

// maxRereadWait is how long a list waits for a catalogue that is being read again.
const maxRereadWait = 5 * time.Second

// Freshness tracks the changes that a server has announced and the catalogue does not show yet.
type Freshness struct {
	wake chan struct{}

	mu     sync.Mutex
	latest chan struct{} // closed once a reading that began after the last announcement has ended
	taken  bool          // that reading has begun
}

// Announce notes that the catalogue is out of date.
func (f *Freshness) Announce() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.latest == nil || f.taken {
		f.latest, f.taken = make(chan struct{}), false
	}
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// Announced wakes whoever reads the catalogue.
func (f *Freshness) Announced() <-chan struct{} { return f.wake }

// Reading says that a reading of the catalogue begins. Call done when it has ended, well or not.
func (f *Freshness) Reading() (done func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.latest == nil || f.taken {
		return func() {}
	}
	f.taken = true
	latest := f.latest
	return func() { close(latest) }
}

// Await returns once the catalogue shows every change announced so far, or has had the time to.
func (f *Freshness) Await(ctx context.Context) {
	f.mu.Lock()
	latest := f.latest
	f.mu.Unlock()
	if latest != nil {
		select {
		case <-latest:
		case <-ctx.Done():
		case <-time.After(maxRereadWait):
		}
	}
}
