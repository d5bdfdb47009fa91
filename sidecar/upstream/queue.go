package upstream

import (
	"net"
	"sync"
	"unsafe"

	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

// A queue passes messages to one reader, and refuses rather than block the writer.
type queue struct {
	mu       sync.Mutex // guards the rest
	changed  sync.Cond
	messages []jsonrpc.Frame
	bytes    int
	err      error // what take returns once messages is empty
}

func newQueue() *queue {
	q := &queue{}
	q.changed.L = &q.mu
	return q
}

func footprint(m jsonrpc.Frame) int { return cap(m.Text) + int(unsafe.Sizeof(m)) }

// put adds m unless the queue has ended or already holds limit bytes.
func (q *queue) put(m jsonrpc.Frame, limit int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err != nil || q.bytes >= limit {
		return false
	}
	q.messages, q.bytes = append(q.messages, m), q.bytes+footprint(m)
	q.changed.Signal()
	return true
}

// end has take return err after the messages so far. Only the first end counts.
func (q *queue) end(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err == nil {
		q.err = err
	}
	q.changed.Signal()
}

// take waits for the next message, or for the end.
func (q *queue) take() (jsonrpc.Frame, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.messages) == 0 {
		if q.err != nil {
			return jsonrpc.Frame{}, q.err
		}
		q.changed.Wait()
	}
	m := q.messages[0]
	q.messages[0] = jsonrpc.Frame{}
	q.messages, q.bytes = q.messages[1:], q.bytes-footprint(m)
	return m, nil
}

// An eventStream is a queue as a body of server-sent events.
type eventStream struct {
	from    *queue
	render  func(jsonrpc.Frame) net.Buffers
	onClose func()
	unread  net.Buffers
}

func (s *eventStream) add(m jsonrpc.Frame) { s.unread = mcp.Event(s.render(m)) }

func (s *eventStream) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		m, err := s.from.take()
		if err != nil {
			return 0, err
		}
		s.add(m)
	}
	n, _ := s.unread.Read(p) // its EOF ends only this event, and it lets go of each piece that is read
	return n, nil
}

func (s *eventStream) Close() error {
	s.onClose()
	return nil
}
