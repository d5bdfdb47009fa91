package upstream

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// processAttributes has the kernel kill the process when the thread that started it ends.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// tether has the kernel kill a whole process group when this process dies, or
// calls release. Pdeathsig reaches only the child, which is often a launcher
// such as npx. So this holds both ends of an unused pipe, each set to send
// SIGKILL to the group when the other closes.
func tether(group int) (release func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	release = func() {
		unix.Close(ends[0])
		unix.Close(ends[1])
	}
	for _, fd := range ends {
		_, ownerErr := unix.FcntlInt(uintptr(fd), unix.F_SETOWN, -group)
		_, signalErr := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGKILL))
		_, asyncErr := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
		if err := errors.Join(ownerErr, signalErr, asyncErr); err != nil {
			release()
			return nil, err
		}
	}
	return release, nil
}
