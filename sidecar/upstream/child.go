package upstream

import (
	"context"
	"io"
	"log/slog"
	"time"
)

const (
	// maxBacklog bounds what waits for a child, or a client, that reads too slowly.
	maxBacklog = 16 << 20
	// maxUnattended bounds what waits for a session's client to open its GET stream.
	maxUnattended = 1 << 20
)

// An owner is whom a child serves: one legacy session, or with no session, all
// of a caller's modern requests.
type owner struct {
	caller  Caller
	session string
}

// A child is one process of a stdio server, or one connection to an HTTP+SSE
// server, and the requests that it owes an answer.
type child struct {
	owner
	pool     *pool
	started  time.Time
	log      *slog.Logger
	input    *queue
	stopping context.Context
	signal   context.CancelFunc

	// Guarded by pool.mu.
	calls     map[string]*call // by the key of the id that the child knows
	tokens    map[string]*call // by the key of the progress token that it knows
	dropped   map[string]bool  // keys of the legacy calls that were abandoned
	events    *queue           // what belongs to no call
	listening bool             // a GET stream is reading events
	queued    int              // lines ever put in input
	lastUsed  time.Time
	answered  bool // it has sent a response, so it started properly
	useful    bool // it has served a modern request
	overtaken bool // a child of another caller has started since
	probed    bool // it has been sent server/discover
}

func (c *child) isModern() bool { return c.session == "" }

func (c *child) isIdle() bool { return len(c.calls) == 0 && !c.listening }

// stop closes the child's input after what is queued; signals follow if need be.
func (c *child) stop() {
	c.input.end(io.EOF)
	c.signal()
}
