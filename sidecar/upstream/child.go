package upstream

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

const (
	maxLogLine = 16 << 10 // longer ones are logged in pieces
	// maxBacklog bounds what waits for a child, or a client, that reads too slowly.
	maxBacklog = 16 << 20
	// maxUnattended bounds what waits for a session's client to open its GET stream.
	maxUnattended = 1 << 20
)

var errLongLine = fmt.Errorf("the server wrote a line of over %d MiB", mcp.MaxMessage>>20)

// An owner is whom a child serves: one legacy session, or with no session, all
// of a caller's modern requests.
type owner struct{ caller, session string }

// A child is one process of the server, and the requests that it owes an answer.
type child struct {
	owner
	pool     *pool
	log      *slog.Logger
	input    *queue
	stopping context.Context
	signal   context.CancelFunc

	// Guarded by pool.mu.
	calls     map[string]*call // by the key of the id that the child knows
	tokens    map[string]*call // by the key of the progress token that it knows
	events    *queue           // what belongs to no call
	listening bool             // a GET stream is reading events
	queued    int              // lines ever put in input
	lastUsed  time.Time
	answered  bool // it has sent a response, so it started properly
	useful    bool // it has served a modern request
	probed    bool // it has been sent server/discover
}

func (c *child) isModern() bool { return c.session == "" }

func (c *child) isIdle() bool { return len(c.calls) == 0 && !c.listening }

// stop closes the child's input after what is queued; signals follow if need be.
func (c *child) stop() {
	c.input.end(io.EOF)
	c.signal()
}

// run starts the process and serves it to its end. It returns how many lines
// the process can have seen, and why it ended.
func (c *child) run() (written int, cause error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer c.stop()
	p, err := startProcess(&c.pool.config)
	if err != nil {
		return 0, err
	}
	defer p.close()

	var pipes sync.WaitGroup
	var readErr error
	pipes.Go(func() {
		written = c.feed(p.stdin)
		p.stdin.Close()
		c.stop()
	})
	pipes.Go(func() {
		readErr = c.consume(p.stdout)
		p.stdout.Close()
		c.stop()
	})
	pipes.Go(func() { c.logLines(p.stderr) })
	cause = p.wait(c.stopping.Done(), c.pool.grace)
	c.stop()
	pipes.Wait()
	if errors.Is(readErr, errLongLine) {
		cause = readErr
	}
	return written, cause
}

func (c *child) feed(stdin io.Writer) (written int) {
	for {
		m, err := c.input.take()
		if err != nil {
			return written
		}
		n, err := stdin.Write(m.Text)
		if n > 0 {
			written++
		}
		if err != nil {
			return written
		}
	}
}

func (c *child) consume(stdout io.Reader) error {
	r := bufio.NewReaderSize(stdout, 64<<10)
	for {
		line, whole, err := mcp.ReadLine(r, mcp.MaxMessage)
		if !whole || len(line) > mcp.MaxMessage {
			return errLongLine
		}
		if m, ok := jsonrpc.Scan(line); ok && err == nil {
			c.route(m)
		} else if len(line) > 0 {
			c.log.Warn("skipped server output that is not JSON-RPC", "start", string(line[:min(len(line), 200)]))
		}
		if err != nil {
			return err
		}
	}
}

func (c *child) logLines(stderr io.Reader) {
	r := bufio.NewReaderSize(stderr, maxLogLine)
	for line, _, err := r.ReadLine(); err == nil; line, _, err = r.ReadLine() {
		c.log.Info("server stderr", "line", string(line))
	}
}
