package egress

import (
	"context"
	"crypto/sha256"
	"net"
	"sync"
	"time"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
)

const (
	pollInterval = time.Second
	pollShare    = 50 // a large catalogue is polled less often: for one part in this many of the time
)

// changes counts how often the list of /mcp/all has changed. It sees nothing but
// that list, so nothing hidden can show in it.
type changes struct {
	mu       sync.Mutex
	digest   [sha256.Size]byte
	count    int // 0 before the first list
	nextPoll time.Time
}

func (c *changes) note(digest [sha256.Size]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if digest != c.digest {
		c.digest = digest
		c.count++
	}
}

func (c *changes) sofar() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.count
}

// poll lists the tools, unless another listener has just done so.
func (t allTools) poll(ctx context.Context) {
	c, began := &t.changes, t.Now()
	c.mu.Lock()
	due := !began.Before(c.nextPoll)
	if due {
		c.nextPoll = began.Add(pollInterval)
	}
	c.mu.Unlock()
	if !due {
		return
	}
	if _, err := t.current(ctx); err == nil && c.sofar() > 1 { // the first list may have waited for servers to start
		c.mu.Lock()
		defer c.mu.Unlock()
		c.nextPoll = began.Add(max(pollInterval, min(pollShare*t.Now().Sub(began), time.Minute)))
	}
}

// announce answers a legacy client's GET or a modern one's subscriptions/listen.
func (t allTools) announce(ctx context.Context, r request) *hop.Response {
	var opening net.Buffers
	var params []byte
	wanted := true
	tag := func() jsonrpc.Object {
		return jsonrpc.Object{}.With("_meta", jsonrpc.Object{}.With(jsonrpc.SubscriptionKey, r.ID).JSON())
	}
	if r.IsRequest() {
		var agreed jsonrpc.Object
		if wanted = string(r.Params.Get("notifications").Get("toolsListChanged").Raw()) == "true"; wanted {
			agreed = agreed.With("toolsListChanged", []byte("true"))
		}
		opening = net.Buffers{jsonrpc.Request(nil, "notifications/subscriptions/acknowledged", tag().With("notifications", agreed.JSON()).JSON())}
		params = tag().JSON()
	}
	ctx, done := t.untilShutdown(ctx)
	seen := max(t.changes.sofar(), 1)
	return eventStream(asEvent(opening), func() (net.Buffers, bool) {
		for quiet := time.Duration(0); wanted && ctx.Err() == nil; quiet += pollInterval {
			t.poll(ctx)
			if count := t.changes.sofar(); count > seen {
				seen = count
				return net.Buffers{jsonrpc.Request(nil, "notifications/tools/list_changed", params)}, false
			}
			if quiet >= keepAlive {
				return nil, false
			}
			pause(ctx, pollInterval)
		}
		if r.IsRequest() {
			return net.Buffers{r.Result(tag())}, true
		}
		return nil, true
	}, done)
}
