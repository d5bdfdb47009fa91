// Package up governs the servers of an MCP client's configuration.
//
// Each run of irca up is a window: an egress for one client. The windows of a data
// directory share a host, a background process with the gateway and an ingress for
// each server. The first window starts the host, which ends after the last one.
package up

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"irca/gateway"
	"irca/internal/clientconfig"
	"irca/internal/datadir"
)

// Defaults of Options.
const (
	DefaultEgress = "127.0.0.1:8472"
	DefaultWait   = 5 * time.Second
)

const (
	clientNode = "client"
	ownNode    = clientconfig.SelfName

	// nestedVariable is set for servers, since a script can hide that it runs irca up.
	nestedVariable = "IRCA_UP_SERVER"
)

//go:embed policy.yaml
var defaultPolicy []byte

// Options is the command line. Its paths are absolute.
type Options struct {
	File      string
	Data      string // optional
	Policy    string // optional
	Workspace string // optional
	Env       []string
	Verbose   bool
	Dashboard bool

	Stdio       bool
	Egress      string
	EgressToken string
	Endpoint    string
	Wait        time.Duration

	Program  string // how the user started irca
	Environ  []string
	In       io.Reader
	Out, Log io.Writer
	Now      func() time.Time
}

// A Setup is a configuration that has been read, and where its mesh lives.
type Setup struct {
	*clientconfig.Config
	Dir        string
	PolicyFile string
	Search     gateway.SearchConfig // set by the caller; the first window's holds for all

	options Options
}

// Read reads the configuration, and writes nothing.
func Read(options Options) (*Setup, error) {
	if _, nested := clientconfig.Lookup(options.Environ, nestedVariable); nested {
		return nil, errors.New("irca up was started as a server of irca up: remove that entry from the file that it reads")
	}
	dir, err := options.dataDir("")
	if err != nil {
		return nil, err
	}
	config, err := clientconfig.Read(options.File, clientconfig.Options{
		Environ: options.Environ, Workspace: options.Workspace, PluginData: pluginData(dir),
		Reserved: []string{clientNode, ownNode, "all"},
	})
	if err != nil {
		return nil, err
	}
	if dir, err = options.dataDir(config.Workspace); err != nil {
		return nil, err
	}
	return &Setup{Config: config, Dir: dir, PolicyFile: cmp.Or(options.Policy, filepath.Join(dir, "policy.yaml")), options: options}, nil
}

// dataDir differs by workspace, because one file then means different servers.
func (o Options) dataDir(workspace string) (string, error) {
	if o.Data != "" {
		return o.Data, nil
	}
	// XDG_STATE_HOME is not read: clients drop it, and would then get another directory than a terminal does.
	home, _ := clientconfig.Lookup(o.Environ, "HOME")
	if !filepath.IsAbs(home) {
		return "", errors.New("HOME is not set: pass --data")
	}
	name := clientconfig.Simplify(strings.TrimSuffix(filepath.Base(o.File), ".json"))
	sum := sha256.Sum256([]byte(o.File + "\x00" + workspace))
	return filepath.Join(home, ".local", "state", "irca", fmt.Sprintf("%.24s-%x", cmp.Or(name, "config"), sum[:6])), nil
}

func pluginData(dir string) string { return filepath.Join(dir, "plugin-data") }

// writeDefaultPolicy leaves a policy that is there, since the user may have edited it.
func (s *Setup) writeDefaultPolicy() error {
	if _, err := os.Lstat(s.PolicyFile); s.options.Policy != "" || !errors.Is(err, fs.ErrNotExist) {
		return nil // the gateway reports a file that it cannot read
	}
	return datadir.WriteFile(s.PolicyFile, defaultPolicy)
}

func newLogger(w io.Writer, verbose bool) *slog.Logger {
	level := slog.LevelWarn
	if verbose {
		level = slog.LevelInfo
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
