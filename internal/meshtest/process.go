// Package meshtest runs the real irca binary as a mesh of processes on
// loopback, for end-to-end tests and benchmarks.
package meshtest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience is how long a test waits for something that should happen at once.
const Patience = 30 * time.Second

var binary string

// Main builds irca, with the race detector if the tests have it, and runs the tests.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "irca-bin-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "irca")
	build := exec.Command("go", "build", "-ldflags=-w", "-o", binary, "irca/cmd/irca")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build = exec.Command("go", "build", "-ldflags=-w", "-race", "-o", binary, "irca/cmd/irca")
	}
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build irca: %v\n%s", err, out))
	}
	m.Run()
}

// Binary returns the path of the irca that Main built.
func Binary() string { return binary }

// Environ is the environment of irca's processes: the test's, without irca's own variables.
// A test that wants a model asks for one with --embedder.
func Environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "IRCA_") || strings.HasPrefix(v, "BFA_") })
	return append(env, "GORACE=atexit_sleep_ms=0", "IRCA_EMBEDDER=lexical")
}

var usedPorts sync.Map

// FreeAddress returns a loopback address that stays free across a restart. It is
// below the range from which the kernel gives ports to outgoing connections.
func FreeAddress(t testing.TB) string {
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(22000))
		if _, used := usedPorts.LoadOrStore(address, true); used {
			continue
		}
		if l, err := net.Listen("tcp", address); err == nil {
			l.Close()
			return address
		}
	}
	t.Fatal("no free port")
	return ""
}

// Eventually fails the test unless ok becomes true.
func Eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(Patience); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A Result is what a finished command printed.
type Result struct {
	Out, Err string
	Code     int
}

// Run runs irca to its end.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = Environ(), &out, &errOut
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return Result{out.String(), errOut.String(), cmd.ProcessState.ExitCode()}
}

// MustRun is Run for a command that has to succeed. It returns the trimmed output.
func MustRun(t testing.TB, args ...string) string {
	t.Helper()
	r := Run(t, args...)
	if r.Code != 0 {
		t.Fatalf("irca %s: exit status %d\n%s%s", strings.Join(args, " "), r.Code, r.Out, r.Err)
	}
	return strings.TrimSpace(r.Out)
}

// A Process is a program that runs until the test ends, and can be restarted.
type Process struct {
	Args []string // the program first; read at each Start
	Env  []string

	t     testing.TB
	cmd   *exec.Cmd
	ended chan struct{}

	mu    sync.Mutex
	log   []byte // of every run
	start int    // of this run's part of it
}

// Spawn starts a program. A race or a panic in it fails the test, and a failed test shows its log.
func Spawn(t testing.TB, args ...string) *Process {
	p := &Process{Args: args, Env: Environ(), t: t}
	p.Start()
	t.Cleanup(func() {
		p.Kill()
		log := p.Log()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "\ngoroutine ") {
			t.Errorf("%s raced or panicked", filepath.Base(args[0]))
		}
		if t.Failed() {
			t.Logf("%s\n%s", strings.Join(p.Args, " "), log[max(0, len(log)-8<<10):])
		}
	})
	return p
}

// Start starts the program again.
func (p *Process) Start() {
	p.t.Helper()
	p.mu.Lock()
	p.start = len(p.log)
	p.mu.Unlock()
	cmd, ended := exec.Command(p.Args[0], p.Args[1:]...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = p.Env, (*processLog)(p), (*processLog)(p), time.Second
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.cmd, p.ended = cmd, ended
	go func() {
		defer close(ended)
		_ = cmd.Wait() // Wait reports the status
	}()
}

type processLog Process

func (l *processLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log = append(l.log, p...)
	return len(p), nil
}

// Log returns all that the program has printed, in every run.
func (p *Process) Log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.log)
}

// WaitLog waits until the current run has printed text.
func (p *Process) WaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%s prints %q", filepath.Base(p.Args[0]), text), func() bool {
		ended := p.Ended()
		found := strings.Contains(p.Log()[p.start:], text)
		if ended && !found {
			p.t.Fatalf("%s ended before it printed %q", filepath.Base(p.Args[0]), text)
		}
		return found
	})
}

// PID returns the id of the current run.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ended reports whether the current run is over.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the run is over.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait waits for the run to end, and returns its exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not end", filepath.Base(p.Args[0]))
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill is kill -9.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Stop sends SIGTERM and demands a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	if p.Signal(syscall.SIGTERM); p.Wait() != 0 {
		p.t.Fatalf("%s did not exit cleanly", filepath.Base(p.Args[0]))
	}
}
