package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"irca/internal/hop"
)

const (
	// DefaultMaxChildren bounds a server's processes or connections.
	DefaultMaxChildren = 64
	defaultIdleTimeout = 10 * time.Minute

	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

var (
	errClosed    = errors.New("the upstream is closed")
	errNoSession = errors.New("no such session: send initialize to start one")
)

// PoolConfig bounds a server's processes or connections. Every field is optional.
type PoolConfig struct {
	// MaxChildren bounds their number, of which one node gets at most half, and one of its users an eighth. The default is 64.
	MaxChildren int
	// IdleTimeout stops one that has had no open request or stream. The default is 10 minutes.
	IdleTimeout time.Duration
	Now         func() time.Time
	Logger      *slog.Logger
}

// A transport connects a child to the server and serves it to its end. It returns
// how many of the child's messages the server can have seen, and why it ended.
type transport func(*child) (written int, cause error)

// A pool starts, finds and stops the children of one server.
type pool struct {
	config PoolConfig
	run    transport
	grace  time.Duration // for a child to obey each request to stop
	life   context.Context
	end    context.CancelFunc
	tasks  sync.WaitGroup

	// mu guards the fields below and the routing state of every child. It is
	// never held over I/O with a child or a client.
	mu        sync.Mutex
	children  map[owner]*child // those that take requests
	processes int              // those, and the ones still stopping
	crashes   map[Caller]crash // by caller, so that one cannot lock the others out
}

// A crash is the latest of a run of children that died before their first answer.
type crash struct {
	cause   error
	retryAt time.Time
	next    time.Duration // the wait after one more
}

func newPool(config PoolConfig, run transport) *pool {
	config.MaxChildren = cmp.Or(config.MaxChildren, DefaultMaxChildren)
	config.IdleTimeout = cmp.Or(config.IdleTimeout, defaultIdleTimeout)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Now == nil {
		config.Now = time.Now
	}
	p := &pool{config: config, run: run, grace: 2 * time.Second, children: map[owner]*child{}, crashes: map[Caller]crash{}}
	p.life, p.end = context.WithCancel(context.Background())
	p.tasks.Go(func() {
		for ticks := time.Tick(max(config.IdleTimeout/10, time.Millisecond)); ; {
			select {
			case <-ticks:
				p.retireIf(func(c *child) bool { return c.isIdle() && config.Now().Sub(c.lastUsed) >= config.IdleTimeout })
			case <-p.life.Done():
				return
			}
		}
	})
	return p
}

// Close returns when every child has ended.
func (p *pool) Close() error {
	p.end()
	p.retireIf(func(*child) bool { return true })
	p.tasks.Wait()
	return nil
}

func (p *pool) retireIf(match func(*child) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.children {
		if match(c) {
			p.retire(c)
		}
	}
}

// Recycle implements Recycler.
func (p *pool) Recycle(caller string, age time.Duration) (stopped bool) {
	p.retireIf(func(c *child) bool {
		outdated := c.caller == Caller{Node: caller} && c.overtaken && p.config.Now().Sub(c.started) >= age
		stopped = stopped || outdated
		return outdated
	})
	return stopped
}

// with runs f, holding mu, on the owner's child. If there is none, it starts
// one or returns errNoSession.
func (p *pool) with(o owner, start bool, f func(*child) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch c := p.children[o]; {
	case p.life.Err() != nil:
		return notSent(errClosed)
	case c != nil:
		return f(c)
	case !start:
		return errNoSession
	}
	if last, ok := p.crashes[o.caller]; ok && p.config.Now().Before(last.retryAt) {
		return notSent(fmt.Errorf("waiting to restart a server that keeps failing: %w", last.cause))
	}
	if err := p.makeRoom(o.caller); err != nil {
		return notSent(err)
	}
	return f(p.start(o))
}

// bury takes mu, and fails the calls that a child left unanswered.
func (p *pool) bury(c *child, written int, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.processes--
	// A connection that never opened is cheap to try again.
	if p.children[c.owner] == c && !errors.Is(cause, hop.ErrNotSent) {
		c.log.Warn(LogStopped, "error", cause)
		// Some legacy servers exit on a probe, which must not delay initialize.
		if !c.answered && !c.probed {
			wait := p.crashes[c.caller].next
			p.crashes[c.caller] = crash{cause, p.config.Now().Add(wait), min(max(2*wait, firstBackoff), maxBackoff)}
		}
	}
	p.retire(c)
	for _, k := range c.calls {
		if k.position > written {
			c.end(k, notSent(cause))
		} else {
			c.end(k, cause)
		}
	}
}

// The methods below need mu.

// start returns at once: requests queue while the process starts.
func (p *pool) start(o owner) *child {
	c := &child{
		owner: o, pool: p, started: p.config.Now(), log: p.config.Logger.With("caller", o.caller.Node),
		input: newQueue(), events: newQueue(), calls: map[string]*call{}, tokens: map[string]*call{},
	}
	c.stopping, c.signal = context.WithCancel(context.Background())
	for _, older := range p.children {
		older.overtaken = older.overtaken || older.caller != o.caller
	}
	p.children[o] = c
	p.processes++
	p.tasks.Go(func() {
		written, cause := p.run(c)
		p.bury(c, written, cause)
	})
	return c
}

// makeRoom retires the least recently used idle child if the pool is full. A
// node or a user that already has its share of the pool can only displace its own.
func (p *pool) makeRoom(caller Caller) error {
	limit, ofNode, own := p.config.MaxChildren, 0, 0
	if p.processes >= 2*limit+2 {
		return errors.New("too many server processes are still stopping: retry shortly")
	}
	for o := range p.children {
		if o.caller.Node == caller.Node {
			ofNode++
		}
		if o.caller == caller {
			own++
		}
	}
	nodeHasShare, userHasShare := ofNode >= max(limit/2, 1), caller.User != "" && own >= max(limit/8, 1)
	if !nodeHasShare && !userHasShare && len(p.children) < limit {
		return nil
	}
	var oldest *child
	for _, c := range p.children {
		if c.isIdle() && (!nodeHasShare || c.caller.Node == caller.Node) && (!userHasShare || c.caller == caller) && (oldest == nil || c.lastUsed.Before(oldest.lastUsed)) {
			oldest = c
		}
	}
	if oldest == nil {
		return fmt.Errorf("%d server processes are in use, %d by this caller, and none can make room: end a session or retry", len(p.children), own)
	}
	p.retire(oldest)
	return nil
}

// retire stops a child. Its open calls get any answers it sends while it stops.
func (p *pool) retire(c *child) {
	if p.children[c.owner] == c {
		delete(p.children, c.owner)
	}
	c.detach(io.EOF)
	c.stop()
}
