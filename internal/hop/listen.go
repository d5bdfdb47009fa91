package hop

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

// maxSocketPath is the size of sun_path on this system, less its terminator.
const maxSocketPath = len(syscall.RawSockaddrUnix{}.Path) - 1

// ParseAddress splits "host:port", "unix:PATH" or "unix:///PATH" into the
// arguments of net.Dial.
func ParseAddress(addr string) (network, address string, err error) {
	path, ok := strings.CutPrefix(addr, "unix:")
	if !ok {
		if _, port, err := net.SplitHostPort(addr); err != nil || port == "" || strings.Contains(addr, "/") {
			return "", "", fmt.Errorf("address %q is neither HOST:PORT nor unix:PATH", addr)
		}
		return "tcp", addr, nil
	}
	switch path = strings.TrimPrefix(path, "//"); {
	case path == "":
		return "", "", fmt.Errorf("address %q has no path: write unix:PATH", addr)
	case path[0] == '@':
		return "", "", fmt.Errorf("address %q is an abstract socket, which any local user can reach: give a file's path", addr)
	case len(path) > maxSocketPath:
		return "", "", fmt.Errorf("socket path %q is longer than this system's limit of %d bytes: choose a shorter one", path, maxSocketPath)
	}
	return "unix", path, nil
}

// Listen listens on an address that ParseAddress accepts. A Unix socket is open
// to its owner alone, and replaces one that nothing listens on.
func Listen(addr string) (net.Listener, error) {
	network, address, err := ParseAddress(addr)
	if err != nil {
		return nil, err
	}
	if network == "tcp" {
		return net.Listen(network, address)
	}
	if err := removeStale(address); err != nil {
		return nil, err
	}
	// Linux gives the file the mode of the unbound socket, so it is never open
	// to others. macOS refuses this call and relies on the Chmod below.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), 0o600) })
	}}
	l, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(address, 0o600); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is not a socket: choose another path", path)
	}
	conn, err := net.Dial("unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err == nil {
		conn.Close()
	}
	return fmt.Errorf("socket %s is in use: stop the process that listens on it, or choose another path", path)
}
