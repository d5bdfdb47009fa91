package chaos

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"irca/internal/meshtest"
)

// A relay carries TCP connections to one address, and can cut them.
type relay struct {
	address string

	mu   sync.Mutex
	life context.Context // of the connections made since the last cut
	end  context.CancelFunc
}

func newRelay(t *testing.T, target string) *relay {
	r := &relay{address: meshtest.FreeAddress(t)}
	r.life, r.end = context.WithCancel(context.Background())
	listener, err := net.Listen("tcp", r.address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go r.carry(near, target)
		}
	}()
	return r
}

func (r *relay) carry(near net.Conn, target string) {
	defer near.Close()
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	r.mu.Lock()
	life, end := context.WithCancel(r.life)
	r.mu.Unlock()
	pipe := func(to, from net.Conn) {
		defer end()
		_, _ = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from}) // not spliced, which takes two more descriptors
	}
	go pipe(near, far)
	go pipe(far, near)
	<-life.Done()
}

func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end()
	r.life, r.end = context.WithCancel(context.Background())
}
