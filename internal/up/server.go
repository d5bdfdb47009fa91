package up

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"irca/internal/clientconfig"
	"irca/sidecar"
	"irca/sidecar/ingress"
	"irca/sidecar/upstream"
)

const (
	stderrLines = 20 // of a server that fails, which are shown

	// serverDrain is short because the windows have drained before the host stops.
	serverDrain = 100 * time.Millisecond
)

// A server is one entry at work. It tells the user when it comes up and when it fails.
type server struct {
	clientconfig.Server
	host     *host
	redactor *strings.Replacer
	decided  atomic.Bool // it has come up or failed

	mu          sync.Mutex
	stderr      []string
	serving     bool
	unexplained bool // the last failure was told without stderr
}

func newServer(h *host, entry clientconfig.Server) *server {
	return &server{Server: entry, host: h, redactor: entry.Redactor()}
}

func nodeDir(dir, node string) string { return filepath.Join(dir, "nodes", node) }

func (s *server) run(ctx context.Context) {
	h := s.host
	config := sidecar.Config{
		Node: s.Node, DataDir: nodeDir(h.Dir, s.Node), Source: h.Source, Drain: serverDrain,
		Upstream: s.URL, Header: s.Header, SSE: s.SSE,
		Logger: slog.New(&serverLog{h.logger.With("node", s.Node).Handler(), s}),
		Ready:  func(sidecar.Addresses) { s.decide() },
	}
	var err error
	if s.URL == "" {
		config.Env, config.Dir = s.environment(), s.Dir
		config.Command = slices.Concat([]string{findProgram(s.Command[0], config.Env)}, s.Command[1:])
		err = s.makePluginData()
	}
	if err == nil {
		err = h.mesh.RunSidecar(ctx, config)
	}
	if err != nil && ctx.Err() == nil {
		s.fail("failed", err.Error())
	}
}

func (s *server) environment() []string {
	env := upstream.Environment(s.host.environ, s.host.Env)
	for _, pair := range s.Env {
		name, _, hasValue := strings.Cut(pair, "=")
		if env = slices.DeleteFunc(env, func(other string) bool { return strings.HasPrefix(other, name+"=") }); hasValue {
			env = append(env, pair)
		}
	}
	return append(env, nestedVariable+"=1")
}

// findProgram looks on the server's own PATH, which is how users of desktop clients point at their npx.
func findProgram(name string, env []string) string {
	path, _ := clientconfig.Lookup(env, "PATH")
	for _, dir := range filepath.SplitList(path) {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) && !strings.Contains(name, "/") {
			return found
		}
	}
	return name
}

func (s *server) makePluginData() error {
	if s.host.Source == nil {
		return nil
	}
	dir, _ := clientconfig.Lookup(s.Env, "PLUGIN_DATA")
	if strings.HasPrefix(s.Dir, dir+"/") {
		dir = s.Dir
	}
	return os.MkdirAll(dir, 0o700)
}

func (s *server) decide() {
	s.decided.Store(true)
	select {
	case s.host.changed <- struct{}{}:
	default:
	}
}

// clean makes a server's words fit to show.
func (s *server) clean(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, s.redactor.Replace(text))
}

func (s *server) heard(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	line = s.clean(line)
	s.stderr = slices.DeleteFunc(s.stderr, func(old string) bool { return old == line }) // each attempt repeats the last
	s.stderr = append(s.stderr[max(0, len(s.stderr)+1-stderrLines):], line)
}

func (s *server) up(tools int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serving, s.stderr = true, nil
	fmt.Fprintf(s.host.log, "%s: up, with %s\n", s.Node, count(tools, "tool"))
}

// crashed is silent about the retries of a server that is not up, unless its failure was told before its stderr had come.
func (s *server) crashed(why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving || s.unexplained && len(s.stderr) > 0 {
		s.tell("lost a process", why)
	}
}

func (s *server) fail(what, why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving || !s.decided.Load() {
		s.tell(what, strings.NewReplacer( // a sidecar's words, for someone who knows only their configuration
			"waiting for the upstream: ", "", "request not sent: ", "",
			"give the sidecar a valid credential with --bearer-file or --header-file", `put a valid token in the entry's "headers"`,
		).Replace(why))
	}
	s.serving = false
	s.decide()
}

// tell needs s.mu.
func (s *server) tell(what, why string) {
	first := fmt.Sprintf("%s: %s: %s", s.Node, what, s.clean(why))
	fmt.Fprintln(s.host.log, strings.Join(append([]string{first}, s.stderr...), "\n  | "))
	s.stderr, s.unexplained = nil, len(s.stderr) == 0
}

// A serverLog follows a server in its sidecar's log, and keeps its secrets out of that log.
type serverLog struct {
	slog.Handler
	server *server
}

func (*serverLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (l *serverLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &serverLog{l.Handler.WithAttrs(attrs), l.server}
}

func (l *serverLog) Handle(ctx context.Context, record slog.Record) error {
	s, redacted := l.server, slog.NewRecord(record.Time, record.Level, record.Message, 0)
	told := record.Message == ingress.LogHeld // by heldTools
	record.Attrs(func(a slog.Attr) bool {
		switch record.Message + "/" + a.Key {
		case upstream.LogStderr + "/line":
			s.heard(a.Value.String())
		case ingress.LogServing + "/tools":
			s.up(int(a.Value.Int64()))
		case upstream.LogStopped + "/error":
			s.crashed(a.Value.String())
			told = true
		case ingress.LogNotServing + "/error":
			s.fail("failed, and will be retried", a.Value.String())
			told = true
		}
		redacted.AddAttrs(slog.String(a.Key, s.redactor.Replace(a.Value.String())))
		return true
	})
	if told && !s.host.Verbose || !l.Handler.Enabled(ctx, record.Level) {
		return nil
	}
	return l.Handler.Handle(ctx, redacted)
}
