package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strings"

	"irca/internal/jsonrpc"
)

// maxDropped is how many abandoned ids a session remembers. Past that, every id counts as one.
const maxDropped = 4096

var (
	errDuplicateID = errors.New("a request with this id is still open in the session")
	errSlowReader  = fmt.Errorf("the client fell %d MiB behind the server", maxBacklog>>20)
)

// A call is a request that a child has yet to answer.
type call struct {
	child     *child
	method    string
	id, token []byte // as the client wrote them
	key       string // of the id that the child knows
	tokenKey  string
	position  int // of its line in the child's input, from 1
	out       *queue
}

// render returns a message of this call as its client must see it, on one line.
func (k *call) render(m jsonrpc.Frame) net.Buffers {
	if !k.child.isModern() && (!m.IsResponse || k.key == jsonrpc.Key(k.id)) {
		return jsonrpc.Splice(m.Text)
	}
	if !m.IsResponse {
		m.ID = jsonrpc.Span{} // the server's own
	}
	return jsonrpc.Splice(m.Text, jsonrpc.Edit{At: m.ID, With: k.id}, jsonrpc.Edit{At: m.Subscription, With: k.id}, jsonrpc.Edit{At: m.Cancelled, With: k.id}, jsonrpc.Edit{At: m.Token, With: k.token})
}

// isHandshake reports whether the answer's status and header depend on the
// response, so that nothing may be streamed ahead of it.
func (k *call) isHandshake() bool { return k.method == "initialize" || k.method == "server/discover" }

// abandon ends a call that has no answer yet. In the modern era that cancels
// it; a legacy client sends its own cancellation.
func (k *call) abandon(cause error) {
	k.child.pool.mu.Lock()
	defer k.child.pool.mu.Unlock()
	k.child.cancel(k, cause)
}

// fail ends the call at a position of the input, if it has no answer yet. A later call may have its key.
func (c *child) fail(key string, position int, cause error) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if k := c.calls[key]; k != nil && k.position == position {
		c.end(k, cause)
	}
}

// The methods below need pool.mu.

// send queues a line for the child.
func (c *child) send(line []byte, limit int) error {
	if !c.input.put(jsonrpc.Frame{Text: append(line, '\n')}, limit) {
		return notSent(errors.New("the server has stopped reading its input"))
	}
	c.queued++
	c.lastUsed = c.pool.config.Now()
	return nil
}

func (c *child) begin(k *call, line []byte) error {
	if c.calls[k.key] != nil {
		return errDuplicateID
	}
	if err := c.send(line, maxBacklog); err != nil {
		return err
	}
	k.child, k.position, c.calls[k.key] = c, c.queued, k
	if k.tokenKey != "" && !k.isHandshake() {
		c.tokens[k.tokenKey] = k
	}
	c.probed = c.probed || k.method == "server/discover"
	return nil
}

func (c *child) end(k *call, cause error) {
	delete(c.calls, k.key)
	if c.tokens[k.tokenKey] == k {
		delete(c.tokens, k.tokenKey)
	}
	c.lastUsed = c.pool.config.Now()
	k.out.end(cause)
}

func (c *child) cancel(k *call, cause error) {
	if c.calls[k.key] != k {
		return
	}
	c.end(k, cause)
	if c.isModern() {
		// If this is not sent, the child is ending anyway.
		_ = c.send([]byte(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":`+k.key+`}}`), math.MaxInt)
	} else if !c.mayStillAnswer(k.key) {
		if c.dropped == nil {
			c.dropped = map[string]bool{}
		}
		c.dropped[k.key] = true
	}
}

// mayStillAnswer reports whether an answer with this id could be to a call that has ended.
func (c *child) mayStillAnswer(key string) bool {
	return c.dropped[key] || len(c.dropped) == maxDropped
}

// route takes pool.mu, and hands a message from the child to the stream it belongs on.
func (c *child) route(m jsonrpc.Frame) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if m.IsResponse && !c.answered {
		c.answered = true
		delete(c.pool.crashes, c.caller)
	}
	switch k := c.callFor(m); {
	case k == nil && (m.IsResponse || c.isModern()):
		c.log.Debug("dropped a message that no client waits for", "method", m.Method)
	case k == nil:
		c.announce(m)
	case m.IsResponse, c.isModern() && m.Cancelled.Exists():
		c.useful = c.useful || !m.IsError && !k.isHandshake()
		k.out.put(m, math.MaxInt)
		c.end(k, io.EOF)
	case !k.out.put(m, maxBacklog):
		c.cancel(k, errSlowReader)
	}
}

func (c *child) callFor(m jsonrpc.Frame) *call {
	switch {
	case m.IsResponse:
		return c.calls[jsonrpc.Key(m.At(m.ID))]
	case m.Token.Exists():
		return c.tokens[jsonrpc.Key(m.At(m.Token))]
	case c.isModern() && m.Subscription.Exists():
		return c.calls[jsonrpc.Key(m.At(m.Subscription))]
	case c.isModern() && m.Cancelled.Exists(): // how a server ends a subscription
		return c.calls[jsonrpc.Key(m.At(m.Cancelled))]
	case strings.HasSuffix(m.Method, "/list_changed"), m.Method == "notifications/resources/updated":
		return nil
	}
	// Nothing on stdio says which call a log message or a server's request is
	// about. They all have one caller, so the newest will do.
	var newest *call
	for _, k := range c.calls {
		if !k.isHandshake() && k.method != "subscriptions/listen" && !bytes.HasPrefix(k.id, []byte(asidePrefix)) && (newest == nil || k.position > newest.position) {
			newest = k
		}
	}
	return newest
}

// announce puts a message on the session's GET stream, or keeps it for one.
func (c *child) announce(m jsonrpc.Frame) {
	if !c.listening {
		c.events.put(m, maxUnattended)
	} else if !c.events.put(m, maxBacklog) {
		c.detach(errSlowReader)
	}
}

// detach ends the session's GET stream.
func (c *child) detach(cause error) {
	c.events.end(cause)
	c.events, c.listening, c.lastUsed = newQueue(), false, c.pool.config.Now()
}
