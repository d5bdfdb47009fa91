package up

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"irca/internal/datadir"
)

// The files through which windows and their host meet. The locks are the
// kernel's, so they end with their holder however it dies.
const (
	windowsLock = "windows.lock" // shared by the windows; the host stops when it can have it alone
	startLock   = "start.lock"   // held while a window looks for the host, or starts one
	hostLock    = "host.lock"    // held by the host; a new file for each
	logFile     = "log"          // what the host says, which each window copies
	stateFile   = "state.json"

	stateVersion = 1
)

func sharedFile(dir, name string) string { return filepath.Join(dir, "up", name) }

// A hostState is what a host tells its windows.
type hostState struct {
	Version   int       `json:"version"`
	Gateway   string    `json:"gateway"`
	Started   time.Time `json:"started"`
	Starting  []string  `json:"starting"` // servers that have neither come up nor failed
	Settled   bool      `json:"settled"`  // none is starting, and held tools are reported
	Origin    origin    `json:"origin"`
	ServerSum string    `json:"server_sum"`
}

// An origin is what windows must agree on to share a host.
type origin struct {
	File      string `json:"file"`
	Workspace string `json:"workspace"`
	Policy    string `json:"policy"`
}

func (s hostState) write(dir string) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return datadir.WriteFile(sharedFile(dir, stateFile), text)
}

// readState returns the zero state until the host has written one.
func readState(dir string) (s hostState, err error) {
	text, err := os.ReadFile(sharedFile(dir, stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	if json.Unmarshal(text, &s) != nil || s.Version != stateVersion {
		return s, fmt.Errorf("another version of irca is running on %s: close the clients that use it, and start again", dir)
	}
	return s, nil
}

// lock opens one of the shared files, and waits for its lock.
func lock(dir, name string, how int) (*os.File, error) {
	f, err := os.OpenFile(sharedFile(dir, name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := flock(f, how); err != nil {
		f.Close()
		return nil, fmt.Errorf("lock %s: %w", f.Name(), err)
	}
	return f, nil
}

func flock(f *os.File, how int) error {
	for {
		if err := syscall.Flock(int(f.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// isHeld reports whether someone else has f's lock to itself.
func isHeld(f *os.File) bool {
	held := flock(f, syscall.LOCK_SH|syscall.LOCK_NB) != nil
	_ = flock(f, syscall.LOCK_UN)
	return held
}
