package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"irca/internal/meshtest"
)

// A process is one whose cost is measured.
type process struct {
	role string
	pid  int
	log  func() string
}

func measured(role string, p *meshtest.Process) process { return process{role, p.PID(), p.Log} }

// cpu returns the user and system time of all the process's threads. It reads
// the clock that clock_getcpuclockid(3) names, since /proc counts in steps of 10 ms.
func (p process) cpu() (time.Duration, error) {
	var now unix.Timespec
	err := unix.ClockGettime(int32(^p.pid<<3|2), &now)
	return time.Duration(now.Nano()), err
}

// The fields of /proc/PID/status that the tables show.
const (
	resident     = "VmRSS"
	peakResident = "VmHWM"
	anonymous    = "RssAnon" // resident, less the pages of the binary, which processes share
)

func (p process) megabytes(b *testing.B, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	must(b, err)
	_, value, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	_, err = fmt.Sscan(value, &kibibytes)
	must(b, err)
	return kibibytes * 1024 / 1e6
}

// startProgram builds one of this directory's programs as irca is built, and waits until it listens.
func startProgram(b *testing.B, name string, flags ...string) (p *meshtest.Process, address string) {
	binary, address := filepath.Join(b.TempDir(), name), meshtest.FreeAddress(b)
	build := exec.Command("go", "build", "-o", binary, "./"+name)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("build %s: %v\n%s", name, err, out)
	}
	p = meshtest.Spawn(b, append([]string{binary, "-listen", address}, flags...)...)
	p.WaitLog("listening")
	return p, address
}
