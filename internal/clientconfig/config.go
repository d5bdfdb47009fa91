// Package clientconfig reads the MCP servers from a client's configuration file
// or from an Agent Plugin. It writes nothing, and its messages quote no value,
// since any of them may be a secret.
package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"irca/internal/hop"
	"irca/internal/wire"
)

// MaxServers bounds a configuration. Each server costs a sidecar and a process.
const MaxServers = 256

// A Format says whose rules a configuration follows.
type Format string

// The formats.
const (
	ClaudeDesktop  Format = "Claude Desktop"
	Cursor         Format = "Cursor"
	VSCode         Format = "VS Code"
	VSCodeSettings Format = "VS Code settings"
	Portable       Format = "mcpServers" // .mcp.json, and any file that does not tell its client
	Plugin         Format = "Agent Plugin"
)

// Options is what a client would know besides the file.
type Options struct {
	Environ    []string
	Workspace  string   // absolute; by default the project that holds the file, or else the working directory
	PluginData string   // absolute
	Reserved   []string // node names that no server may get
}

// A Config is what was read.
type Config struct {
	Path             string // absolute
	Format           Format
	Workspace        string       // empty unless the servers depend on it
	GuessedWorkspace bool         // it is only the working directory
	Source           *wire.Source // of a plugin
	Servers          []Server
	Inputs           []string // the ids of the ${input:id} that servers use
	Notes            []string // what was ignored
}

// A Server is one entry, with its variables expanded.
type Server struct {
	Name string // as written
	Node string

	// An entry with any of these does not run, and says nothing further.
	Disabled bool
	Self     bool // it is irca up
	Problem  string

	Command []string
	Env     []string // NAME=VALUE to set, or NAME to unset; the last of a name counts
	Dir     string

	URL    string
	SSE    bool
	Header hop.Header

	Expanded []string // the values that variables and inputs had
}

// Runs reports whether the entry is to be served.
func (s Server) Runs() bool { return !s.Disabled && !s.Self && s.Problem == "" }

// Read reads a file, or a plugin's directory. A fault in one entry is that server's Problem, and no error.
func Read(path string, options Options) (config *Config, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	_, noManifest := os.Stat(filepath.Join(filepath.Dir(path), manifestFile))
	switch name := filepath.Base(path); {
	case info.IsDir():
		config, err = readPlugin(path, options)
	case noManifest == nil && (name == manifestFile || name == serversFile):
		config, err = readPlugin(filepath.Dir(path), options)
	default:
		config, err = readClient(path, options)
	}
	if err != nil {
		return nil, err
	}
	return config, nameNodes(config.Servers, options.Reserved)
}

// addServers reads each member of entries with read.
func (c *Config) addServers(entries object, read func(*Server, object) error) error {
	if len(entries) > MaxServers {
		return fmt.Errorf("%s has %d servers, and the limit is %d: split the file", c.Path, len(entries), MaxServers)
	}
	for _, name := range entries.names() {
		server := Server{Name: name}
		var entry object
		if err := decode(entries[name], &entry); err != nil || entry == nil {
			server.Problem = `the entry must be an object, with a "command" or a "url"`
		} else if err := read(&server, entry); err != nil {
			server = Server{Name: name, Problem: err.Error()}
		}
		c.Servers = append(c.Servers, server)
	}
	return nil
}

func (c *Config) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

func readClient(path string, options Options) (*Config, error) {
	root, err := readObject(path, true)
	if err != nil {
		return nil, err
	}
	config := &Config{Path: path}
	var entries object
	var inputs []input
	if err := config.findServers(root, &entries, &inputs); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	config.Workspace = cmp.Or(options.Workspace, project(path, lookup(options.Environ, "HOME")))
	r := &clientReader{config: config, environ: options.Environ, inputs: inputs, dir: config.Workspace}
	return config, config.addServers(entries, r.read)
}

// findServers also tells the format.
func (c *Config) findServers(root object, entries *object, inputs *[]input) error {
	switch {
	case strings.HasPrefix(filepath.Base(c.Path), "claude_desktop_config"):
		c.Format = ClaudeDesktop
	case filepath.Base(filepath.Dir(c.Path)) == ".cursor":
		c.Format = Cursor
	default:
		c.Format = Portable
	}
	top := root.loosely()
	var section, portable, dotted object
	top.take("mcp", &section)
	top.take("mcpServers", &portable)
	top.take("mcp.servers", &dotted)
	top.take("mcp.inputs", inputs)
	top.take("servers", entries)
	top.take("inputs", inputs)
	var nested object
	settings := section.loosely()
	settings.take("servers", &nested)
	settings.take("inputs", inputs)
	if err := cmp.Or(top.err, settings.err); err != nil {
		return err
	}
	lists := slices.DeleteFunc([]object{portable, *entries, nested, dotted}, func(o object) bool { return len(o) == 0 })
	switch {
	case len(lists) == 0:
		return errors.New(`it lists no servers: they belong under "mcpServers", "servers" or "mcp"`)
	case len(lists) > 1:
		return errors.New(`it lists servers under more than one of "mcpServers", "servers" and "mcp": keep the one that your client reads`)
	case len(*entries) > 0:
		c.Format = VSCode
	case len(portable) == 0:
		c.Format = VSCodeSettings
	}
	*entries = lists[0]
	return nil
}

// project returns the directory of the project that a file configures, or "" for a user's own file.
func project(path, home string) string {
	dir := filepath.Dir(path)
	if name := filepath.Base(dir); name == ".vscode" || name == ".cursor" {
		dir = filepath.Dir(dir)
	} else if !strings.HasPrefix(filepath.Base(path), ".mcp.") {
		return ""
	}
	if dir == filepath.Clean(home) {
		return ""
	}
	return dir
}

func lookup(environ []string, name string) string {
	value, _ := Lookup(environ, name)
	return value
}

// Lookup returns the last value that environ gives a variable.
func Lookup(environ []string, name string) (string, bool) {
	for _, pair := range slices.Backward(environ) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value, true
		}
	}
	return "", false
}
