package ingress

import (
	"context"
	"sync/atomic"
	"time"
)

// runOn is how long a write with its caller's own key may outlast that caller's connection.
const runOn = 5 * time.Minute

// A tether ends a request when its caller leaves, which is how MCP cancels. A
// caller that gave a key means to ask again, so its write gets slack: cut
// short, it could only ever answer outcome_unknown.
type tether struct {
	slack  atomic.Bool
	cancel context.CancelFunc
	untie  func() bool
}

// newTether returns the request's context. The tether must be closed.
func newTether(caller context.Context) (context.Context, *tether) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	t := &tether{cancel: cancel}
	t.untie = context.AfterFunc(caller, func() {
		if t.slack.Load() {
			select {
			case <-ctx.Done():
			case <-time.After(runOn):
			}
		}
		cancel()
	})
	return ctx, t
}

func (t *tether) close() {
	t.untie()
	t.cancel()
}
