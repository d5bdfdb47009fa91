package hop

import (
	"errors"
	"os"
	"sync"
	"time"
)

// A watch does two things for a slow exchange that would cost a quick one
// dearly: it reads from the client to notice if it leaves, and it sends a
// response's head without waiting any longer for the body.
type watch struct {
	conn *Conn

	mu      sync.Mutex // guards the rest, and is held while head is written
	active  bool
	head    []byte        // not sent yet
	reading chan struct{} // non-nil once a read has begun; closed when it ends
}

func (w *watch) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.active = true
	w.conn.server.waiting.add(w)
}

// stop returns once the watch has let go of the connection.
func (w *watch) stop() {
	w.conn.server.waiting.remove(w)
	w.mu.Lock()
	reading := w.reading
	w.active, w.head, w.reading = false, nil, nil
	w.mu.Unlock()
	if reading != nil {
		w.conn.readWithin(-time.Second)
		<-reading
	}
}

// hold keeps a response's head until release, or sends it if that takes long.
func (w *watch) hold(head []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.head = head
	if w.reading != nil { // so it is off the list
		w.conn.server.waiting.add(w)
	}
}

// release reports whether the head that was held is still to be sent.
func (w *watch) release() (unsent bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	unsent, w.head = w.head != nil, nil
	return unsent
}

func (w *watch) slow() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.active {
		return
	}
	if err := w.conn.write(w.head); err != nil {
		w.conn.cut()
	}
	w.head = nil
	if w.reading == nil {
		w.reading = make(chan struct{})
		_ = w.conn.raw.SetReadDeadline(time.Time{})
		go w.read(w.reading)
	}
}

// read only peeks, so the bytes of a pipelined request stay for its turn.
func (w *watch) read(done chan<- struct{}) {
	defer close(done)
	in := w.conn.in
	if _, err := in.Peek(in.Size()); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		w.conn.cut()
	}
}
