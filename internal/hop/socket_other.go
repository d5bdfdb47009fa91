//go:build !linux || race

package hop

import (
	"errors"
	"net"
	"syscall"
)

// Quick returns conn. Only Linux has a quicker way, and that would hide
// from the race detector that a read follows the write that it receives.
func Quick(conn net.Conn) net.Conn { return conn }

// isSilent reports whether the peer has neither written to a socket nor closed it.
func isSilent(fd uintptr) bool {
	_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	return errors.Is(err, syscall.EAGAIN)
}
