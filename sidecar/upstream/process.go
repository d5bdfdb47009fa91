package upstream

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A process is a running server, with a process group of its own.
type process struct {
	cmd                   *exec.Cmd
	stdin, stdout, stderr *os.File
	untether              func()
}

// startProcess must run on a thread that outlives the process: see processAttributes.
func startProcess(config *StdioConfig, env []string, logger *slog.Logger) (*process, error) {
	inR, inW, inErr := os.Pipe()
	outR, outW, outErr := os.Pipe()
	logR, logW, logErr := os.Pipe()
	defer closeAll(inR, outW, logW)
	p := &process{stdin: inW, stdout: outR, stderr: logR, untether: func() {}, cmd: &exec.Cmd{
		Path:  config.Command[0],
		Args:  config.Command,
		Env:   append([]string{}, env...), // nil would mean the sidecar's own
		Dir:   config.Dir,
		Stdin: inR, Stdout: outW, Stderr: logW,
		SysProcAttr: processAttributes(),
	}}
	if config.User != nil {
		p.cmd.SysProcAttr.Credential = &config.User.credential
	}
	err := errors.Join(inErr, outErr, logErr)
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		p.close()
		return nil, fmt.Errorf("cannot start the server: %w", err)
	}
	if untether, err := tether(p.cmd.Process.Pid); err != nil {
		logger.Warn("the server's own children could outlive a killed sidecar", "error", err)
	} else {
		p.untether = untether
	}
	return p, nil
}

// wait returns how the process ended. Once stop is closed, the process has
// grace to exit, then grace again after SIGTERM. Its group ends with it.
func (p *process) wait(stop <-chan struct{}, grace time.Duration) error {
	exited := make(chan struct{})
	go func() {
		_ = p.cmd.Wait() // ProcessState says the same
		close(exited)
	}()
	select {
	case <-exited:
	case <-stop:
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case <-exited:
		case <-time.After(grace):
		}
		_ = syscall.Kill(-p.cmd.Process.Pid, signal) // fails if the group is already empty
	}
	<-exited
	// A daemon that left the group could hold the pipes open for ever.
	for _, pipe := range []*os.File{p.stdin, p.stdout, p.stderr} {
		_ = pipe.SetDeadline(time.Now().Add(grace))
	}
	return fmt.Errorf("the server ended (%s)", p.cmd.ProcessState)
}

func (p *process) close() {
	p.untether()
	closeAll(p.stdin, p.stdout, p.stderr)
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}
