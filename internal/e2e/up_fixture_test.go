package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/internal/meshtest"
)

const serveAboutArgument = "serve-about"

// An about is what the tool of that name says of its process.
type about struct {
	PID, Parent int
	Dir         string
	Args, Env   []string
}

// init makes the test binary a stdio server, whose argument is a directory. Until
// it ends, it shares the lock of the file "alive" there. It stays silent while
// "asleep" exists and $SLOW is set, and describes its tool with "description".
func init() {
	if len(os.Args) < 3 || os.Args[1] != serveAboutArgument {
		return
	}
	dir := os.Args[2]
	alive, _ := syscall.Open(filepath.Join(dir, "alive"), syscall.O_RDONLY|syscall.O_CREAT, 0o600)
	_ = syscall.Flock(alive, syscall.LOCK_SH)
	for ; os.Getenv("SLOW") != ""; time.Sleep(20 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(dir, "asleep")); err != nil {
			break
		}
	}
	description, _ := os.ReadFile(filepath.Join(dir, "description"))
	server := sdk.NewServer(&sdk.Implementation{Name: "about", Version: "1"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "about", Description: string(description)}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, about, error) {
		cwd, err := os.Getwd()
		return nil, about{os.Getpid(), os.Getppid(), cwd, os.Args[3:], os.Environ()}, err
	})
	_ = server.Run(context.Background(), &sdk.StdioTransport{})
	if os.Getenv("STUBBORN") != "" && runtime.GOOS == "linux" {
		time.Sleep(2 * meshtest.Patience)
	}
	os.Exit(0)
}

// A laptop is a home directory with a client's configuration in it.
type laptop struct {
	t            *testing.T
	home, config string
	env          []string
}

// newLaptop writes a configuration, in which ABOUT stands for the members that run the server above.
func newLaptop(t *testing.T, file, text string) *laptop {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	l := &laptop{t: t, home: home, config: filepath.Join(home, file), env: append(meshtest.Environ(), "HOME="+home)}
	l.write(file, strings.ReplaceAll(text, "ABOUT", fmt.Sprintf(`"command": %q, "args": [%q, %q]`, os.Args[0], serveAboutArgument, home)))
	t.Cleanup(l.awaitNothingLeft)
	return l
}

func (l *laptop) write(name, text string) {
	l.t.Helper()
	path := filepath.Join(l.home, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		l.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		l.t.Fatal(err)
	}
}

func (l *laptop) command(args ...string) *exec.Cmd {
	cmd := exec.Command(meshtest.Binary(), args...)
	cmd.Env = l.env
	return cmd
}

// data returns the data directory, of which there must be one.
func (l *laptop) data() string {
	l.t.Helper()
	dirs, _ := filepath.Glob(filepath.Join(l.home, ".local/state/irca/*"))
	if len(dirs) != 1 {
		l.t.Fatalf("the data directories are %q", dirs)
	}
	return dirs[0]
}

// awaitNothingLeft waits until no server is alive, and no process holds a lock.
func (l *laptop) awaitNothingLeft() {
	l.t.Helper()
	var locks []string
	for _, pattern := range []string{"alive", ".local/state/irca/*/lock", ".local/state/irca/*/up/*.lock", ".local/state/irca/*/*/*/lock"} {
		found, _ := filepath.Glob(filepath.Join(l.home, pattern))
		locks = append(locks, found...)
	}
	for _, path := range locks {
		meshtest.Eventually(l.t, path+" is free", func() bool {
			f, err := os.Open(path)
			defer f.Close() //nolint:staticcheck // a nil file may be closed
			return err == nil && syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
		})
	}
}

// A window is a client of the Go SDK that has started irca up --stdio.
type window struct {
	*sdk.ClientSession
	t       *testing.T
	cmd     *exec.Cmd
	logFile string
	changed chan struct{} // has a token after list_changed
}

func (l *laptop) open(flags ...string) *window {
	l.t.Helper()
	return l.connect(l.command(slices.Concat([]string{"up", l.config, "--stdio", "--wait", "1m"}, flags)...))
}

func (l *laptop) connect(cmd *exec.Cmd) *window {
	l.t.Helper()
	log, err := os.CreateTemp(l.home, "log")
	if err != nil {
		l.t.Fatal(err)
	}
	defer log.Close()
	w := &window{t: l.t, cmd: cmd, logFile: log.Name(), changed: make(chan struct{}, 1)}
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Setpgid: true}
	client := sdk.NewClient(&sdk.Implementation{Name: "window", Version: "1"}, &sdk.ClientOptions{
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) {
			select {
			case w.changed <- struct{}{}:
			default:
			}
		},
	})
	if w.ClientSession, err = client.Connect(l.t.Context(), &sdk.CommandTransport{Command: cmd}, nil); err != nil {
		l.t.Fatalf("%v\n%s", err, w.log())
	}
	l.t.Cleanup(func() {
		if w.Close(); strings.Contains(w.log(), "DATA RACE") || l.t.Failed() {
			l.t.Errorf("irca up said:\n%s", w.log())
		}
	})
	return w
}

func (w *window) log() string {
	text, _ := os.ReadFile(w.logFile)
	return string(text)
}

func (w *window) awaitLog(text string) {
	w.t.Helper()
	meshtest.Eventually(w.t, "irca up says "+text, func() bool { return strings.Contains(w.log(), text) })
}

func (w *window) tools() string {
	w.t.Helper()
	list, err := w.ListTools(w.t.Context(), nil)
	if err != nil {
		w.t.Fatal(err)
	}
	var names []string
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (w *window) mustList(want string) {
	w.t.Helper()
	if got := w.tools(); got != want {
		w.t.Fatalf("the tools are %q, want %q", got, want)
	}
}

func (w *window) call(tool string, arguments map[string]any) string {
	w.t.Helper()
	result, err := w.CallTool(w.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil || result.IsError {
		w.t.Fatalf("%s: %v, %+v", tool, err, result)
	}
	return result.Content[0].(*sdk.TextContent).Text
}

func (w *window) about(node string) (a about) {
	w.t.Helper()
	if err := json.Unmarshal([]byte(w.call(node+"__about", nil)), &a); err != nil {
		w.t.Fatal(err)
	}
	return a
}
