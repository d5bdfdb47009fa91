package upstream

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"irca/internal/dotenv"
	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

const maxLogLine = 16 << 10 // longer ones are logged in pieces

var errLongLine = fmt.Errorf("the server wrote a line of over %d MiB", mcp.MaxMessage>>20)

// StdioConfig configures a server that speaks MCP on its standard input and output.
type StdioConfig struct {
	Command []string
	Env     []string // nothing else is inherited
	// EnvFiles are dotenv files, read for each new process. They override Env and each other, in order.
	EnvFiles []string
	Dir      string
	User     *User // nil for the sidecar's own
	PoolConfig
}

// NewStdio returns a server that runs as child processes, started on demand:
// one for each legacy session, and one for each caller's modern requests.
func NewStdio(config StdioConfig) (Upstream, error) {
	if len(config.Command) == 0 {
		return nil, errors.New("no command to run")
	}
	if info, err := os.Stat(cmp.Or(config.Dir, ".")); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("working directory %q does not exist", config.Dir)
	}
	path, err := findCommand(config.Command[0], config.Dir)
	if err != nil {
		return nil, fmt.Errorf("%w: install it, or give its full path", err)
	}
	if _, err := config.environment(); err != nil {
		return nil, err
	}
	config.Command = slices.Concat([]string{path}, config.Command[1:])
	return &host{pool: newPool(config.PoolConfig, config.run), probeTimeout: 8 * time.Second}, nil
}

// findCommand resolves name as a shell in dir would.
func findCommand(name, dir string) (path string, err error) {
	if strings.Contains(name, "/") && !filepath.IsAbs(name) {
		if name, err = filepath.Abs(filepath.Join(dir, name)); err != nil {
			return "", err
		}
	}
	return exec.LookPath(name)
}

func (config *StdioConfig) environment() ([]string, error) {
	env := config.Env
	for _, path := range config.EnvFiles {
		variables, err := dotenv.Read(path)
		if err != nil {
			return nil, fmt.Errorf("--env-file: %w", err)
		}
		env = slices.Concat(env, Environment(nil, variables))
	}
	return env, nil
}

// run is the transport over a new process.
func (config *StdioConfig) run(c *child) (written int, cause error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	env, err := config.environment()
	if err != nil {
		return 0, err
	}
	p, err := startProcess(config, env, c.log)
	if err != nil {
		return 0, err
	}
	defer p.close()

	var pipes sync.WaitGroup
	var readErr error
	secrets := redactor(env)
	pipes.Go(func() {
		written = c.feed(p.stdin)
		p.stdin.Close()
		c.stop()
	})
	pipes.Go(func() {
		readErr = c.consume(p.stdout, secrets)
		p.stdout.Close()
		c.stop()
	})
	pipes.Go(func() { c.logLines(p.stderr, secrets) })
	cause = p.wait(c.stopping.Done(), c.pool.grace)
	c.stop()
	pipes.Wait()
	if errors.Is(readErr, errLongLine) {
		cause = readErr
	}
	return written, cause
}

func (c *child) feed(stdin io.Writer) (written int) {
	for {
		m, err := c.input.take()
		if err != nil {
			return written
		}
		n, err := stdin.Write(m.Text)
		if n > 0 {
			written++
		}
		if err != nil {
			return written
		}
	}
}

func (c *child) consume(stdout io.Reader, secrets *strings.Replacer) error {
	r := bufio.NewReaderSize(stdout, 64<<10)
	for {
		line, whole, err := mcp.ReadLine(r, mcp.MaxMessage)
		if !whole || len(line) > mcp.MaxMessage {
			return errLongLine
		}
		if m, ok := jsonrpc.Scan(line); ok && err == nil {
			c.route(m)
		} else if len(line) > 0 {
			start := secrets.Replace(string(line[:min(len(line), maxLogLine)]))
			c.log.Warn("skipped server output that is not JSON-RPC", "start", start[:min(len(start), 200)])
		}
		if err != nil {
			return err
		}
	}
}

func (c *child) logLines(stderr io.Reader, secrets *strings.Replacer) {
	r := bufio.NewReaderSize(stderr, maxLogLine)
	for line, _, err := r.ReadLine(); err == nil; line, _, err = r.ReadLine() {
		c.log.Info(LogStderr, "line", secrets.Replace(string(line)))
	}
}
