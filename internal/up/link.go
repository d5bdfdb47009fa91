package up

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// HostFlag makes irca up a host. Only a window passes it.
const HostFlag = "background"

// A link is a window's hold on the host.
type link struct {
	windows, host, log *os.File
}

// attach keeps the host alive until the link is closed, and starts one if there is none.
func (s *Setup) attach() (l *link, err error) {
	if err := os.MkdirAll(sharedFile(s.Dir, ""), 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	l = new(link)
	if l.windows, err = lock(s.Dir, windowsLock, syscall.LOCK_SH); err != nil { // which waits for a host that is stopping
		return nil, err
	}
	starting, err := lock(s.Dir, startLock, syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer starting.Close()
	if l.host, err = os.Open(sharedFile(s.Dir, hostLock)); err != nil || !isHeld(l.host) {
		l.host.Close()
		if err := s.startHost(); err != nil {
			return nil, fmt.Errorf("start the background process: %w", err)
		}
		if l.host, err = os.Open(sharedFile(s.Dir, hostLock)); err != nil {
			return nil, err
		}
	}
	l.log, err = os.Open(sharedFile(s.Dir, logFile))
	return l, err
}

func (s *Setup) startHost() error {
	for _, name := range []string{hostLock, logFile, stateFile} {
		if err := os.Remove(sharedFile(s.Dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := s.writeDefaultPolicy(); err != nil {
		return err
	}
	held, err := lock(s.Dir, hostLock, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer held.Close()
	log, err := os.OpenFile(sharedFile(s.Dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	var orders bytes.Buffer // they hold secrets, so they go by pipe
	if err := gob.NewEncoder(&orders).Encode(s.orders()); err != nil {
		return err
	}
	cmd, err := hostCommand(s.Path, &orders, log, held)
	if err != nil {
		return err
	}
	cmd.Env, cmd.SysProcAttr = s.hostEnviron(), &syscall.SysProcAttr{Setsid: true}
	return cmd.Run() // it ends at once: see Host
}

func hostCommand(file string, orders io.Reader, log io.Writer, held *os.File) (*exec.Cmd, error) {
	program, err := os.Executable()
	cmd := exec.Command(program, "up", file, "--"+HostFlag)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = orders, log, log, []*os.File{held}
	return cmd, err
}

// copyLog writes what the host has said since the last call.
func (l *link) copyLog(w io.Writer) {
	info, err := l.log.Stat()
	if at, _ := l.log.Seek(0, io.SeekCurrent); err == nil && info.Size() < at {
		_, _ = l.log.Seek(0, io.SeekStart) // the host has emptied it
	}
	text, _ := io.ReadAll(l.log)
	if len(text) > 0 {
		_, _ = w.Write(text)
	}
}

// close lets go of the host. The last window also waits for it to end, so that its servers are gone.
func (l *link) close() {
	_ = flock(l.windows, syscall.LOCK_UN)
	time.Sleep(50 * time.Millisecond) // for the host to take the lock
	_ = flock(l.windows, syscall.LOCK_SH)
	for _, f := range []*os.File{l.windows, l.host, l.log} {
		f.Close()
	}
}
