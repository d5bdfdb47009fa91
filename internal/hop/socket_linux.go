//go:build !race

package hop

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// maxQuick is the most bytes that a system call moves without the scheduler's knowledge.
const maxQuick = 32 << 10

// Quick returns a TCP or Unix connection that reads and writes without telling
// Go's scheduler of each system call. None can block, but a write wakes the
// peer, which often takes the core for a moment. The scheduler mistakes that for
// blocking, hands the work to another thread and wakes its monitor, which
// together cost a tenth of a small call. Any other connection is returned as it is.
func Quick(conn net.Conn) net.Conn {
	switch conn.(type) {
	case *net.TCPConn, *net.UnixConn:
	default:
		return conn
	}
	socket := conn.(socket)
	raw, err := socket.SyscallConn()
	if err != nil {
		return conn
	}
	s := &quickSocket{socket: socket}
	s.in.prepare(raw.Read, "read", syscall.SYS_RECVFROM, 0)
	s.out.prepare(raw.Write, "write", syscall.SYS_SENDTO, syscall.MSG_NOSIGNAL)
	return s
}

type socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

type quickSocket struct {
	socket
	in, out transfer
}

func (s *quickSocket) Read(p []byte) (int, error) {
	if len(p) == 0 || len(p) > maxQuick {
		return s.socket.Read(p)
	}
	n, err := s.in.move(p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (s *quickSocket) Write(p []byte) (int, error) {
	if len(p) == 0 || len(p) > maxQuick {
		return s.socket.Write(p)
	}
	n, err := s.out.move(p)
	if err != nil || n == len(p) {
		return n, err
	}
	rest, err := s.socket.Write(p[n:])
	return n + rest, err
}

// A transfer is one direction of a socket. It is reused, so that a call allocates nothing.
type transfer struct {
	name string
	run  func() error // waits for the socket until a system call has an outcome

	mu    sync.Mutex // guards the rest
	bytes []byte
	moved int
	errno syscall.Errno
}

func (t *transfer) prepare(poll func(func(fd uintptr) bool) error, name string, trap, flags uintptr) {
	try := func(fd uintptr) (done bool) {
		t.moved, t.errno = rawCall(trap, fd, t.bytes, flags)
		return t.errno != syscall.EAGAIN
	}
	t.name, t.run = name, func() error { return poll(try) }
}

func (t *transfer) move(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bytes = p
	err := t.run()
	switch t.bytes = nil; {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, &net.OpError{Op: t.name, Err: os.NewSyscallError(t.name, t.errno)}
	}
	return t.moved, nil
}

// rawCall is recvfrom or sendto with no address. On a socket that never blocks, no signal interrupts them.
func rawCall(trap, fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
	return int(n), errno
}

// isSilent reports whether the peer has neither written to a socket nor closed it.
func isSilent(fd uintptr) bool {
	_, errno := rawCall(syscall.SYS_RECVFROM, fd, make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	return errno == syscall.EAGAIN
}
