package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"irca/internal/dotenv"
	"irca/internal/hop"
)

// SelfName is the name of the entry that a user pastes to run irca up.
const SelfName = "irca"

// A clientReader reads the entries of a client's file.
type clientReader struct {
	config  *Config
	environ []string
	inputs  []input
	dir     string // in which a server runs by default
}

// A clientEntry has the fields of every client's entries.
type clientEntry struct {
	kind, command, cwd, envFile, url string
	args                             []scalar
	env, headers                     map[string]*scalar
}

func (r *clientReader) read(s *Server, members object) error {
	var e clientEntry
	enabled, sandboxed := true, false
	f := members.loosely()
	f.take("disabled", &s.Disabled)
	f.take("enabled", &enabled)
	f.take("sandboxEnabled", &sandboxed)
	f.take("description", new(any))
	f.take("transport", &e.kind)
	f.take("type", &e.kind)
	f.take("command", &e.command)
	f.take("args", &e.args)
	f.take("env", &e.env)
	f.take("envFile", &e.envFile)
	f.take("cwd", &e.cwd)
	f.take("serverUrl", &e.url)
	f.take("url", &e.url)
	f.take("headers", &e.headers)
	s.Disabled, s.Self = s.Disabled || !enabled, e.isSelf(s.Name)
	switch {
	case s.Disabled || s.Self:
		return nil
	case f.err != nil:
		return f.err
	case sandboxed:
		return errors.New(`irca has no sandbox: leave this server to VS Code, or remove "sandboxEnabled"`)
	case len(f.rest) > 0:
		r.config.note("%.80q: irca does not act on %.200q", s.Name, f.rest.names())
	}

	x := &expander{clientReader: r, server: s}
	var err error
	switch kind := strings.ToLower(strings.TrimSpace(e.kind)); {
	case !slices.Contains([]string{"", "stdio", "local", "http", "streamable-http", "streamablehttp", "streamable_http", "sse"}, kind):
		return fmt.Errorf(`the type %.20q is not served: use "stdio", "http" or "sse"`, kind)
	case (e.command == "") == (e.url == ""):
		return errors.New(`the entry needs either a "command" or a "url"`)
	case e.command != "":
		err = x.local(e)
	default:
		err = x.remote(e, kind)
	}
	return cmp.Or(x.err, err)
}

// isSelf recognises both entries that irca up prints, also when they are renamed or wrapped.
func (e clientEntry) isSelf(name string) bool {
	words := strings.Fields(e.command)
	for _, arg := range e.args {
		words = append(words, strings.Fields(string(arg))...)
	}
	for i := 1; i < len(words); i++ {
		if words[i] == "up" && (filepath.Base(words[i-1]) == "irca" || i == 1 && name == SelfName) {
			return true
		}
	}
	u, err := url.Parse(e.url)
	return err == nil && isLoopback(u) && (name == SelfName || u.Path == "/mcp/all")
}

func isLoopback(u *url.URL) bool {
	return u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}

func (x *expander) local(e clientEntry) (err error) {
	s := x.server
	if s.Dir = x.dir; e.cwd != "" {
		s.Dir = x.path(e.cwd)
	}
	if e.envFile != "" {
		if s.Env, err = dotenv.Read(x.path(e.envFile)); err != nil {
			return fmt.Errorf("envFile: %w", err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.env)) {
		if name == "" || strings.Contains(name, "=") {
			return errors.New(`write "env" as {"NAME": "value"}`)
		} else if value := e.env[name]; value != nil {
			name += "=" + x.expand(string(*value), nil)
		}
		s.Env = append(s.Env, name)
	}
	s.Command = []string{x.home(x.expand(strings.TrimSpace(e.command), nil))}
	if len(e.args) == 0 && isCommandLine(s.Command[0], s.Dir) {
		if strings.ContainsAny(s.Command[0], `"'\`) {
			return errors.New(`"command" is a command line with quoting: keep the program there, and list the rest in "args"`)
		}
		s.Command = strings.Fields(s.Command[0])
	}
	for _, arg := range e.args {
		text := x.expand(string(arg), s.Env)
		if x.config.Format == VSCode || x.config.Format == VSCodeSettings {
			text = x.home(text)
		}
		s.Command = append(s.Command, text)
	}
	if len(s.Command) == 0 || s.Command[0] == "" {
		return errors.New(`"command" is empty`)
	}
	return nil
}

// isCommandLine tells "npx -y server", which Cursor's users write, from a path with a space.
func isCommandLine(command, dir string) bool {
	_, err := os.Stat(inDir(dir, command))
	return err != nil && strings.Contains(command, " ")
}

func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// path resolves a relative path against the workspace, or else the file's directory.
func (x *expander) path(text string) string {
	return inDir(cmp.Or(x.dir, filepath.Dir(x.config.Path)), x.home(x.expand(text, nil)))
}

func (x *expander) home(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return x.variable("HOME") + path[1:]
	}
	return path
}

func (x *expander) remote(e clientEntry, kind string) (err error) {
	s := x.server
	u, err := url.Parse(strings.TrimSpace(x.expand(e.url, nil)))
	switch {
	case err == nil && u.Scheme == "unix": // VS Code's unix:///SOCKET#/PATH
		s.URL = "unix:" + u.Path + ":" + cmp.Or(u.Fragment, "/")
	case err != nil || !isWeb(u):
		return errors.New(`"url" must look like https://host/path`)
	default:
		s.URL = endpoint(u)
	}
	s.SSE = kind == "sse"
	headers := map[string]string{}
	for name, value := range e.headers {
		if value != nil {
			headers[name] = x.expand(string(*value), nil)
		}
	}
	s.Header, err = header(headers)
	return err
}

func isWeb(u *url.URL) bool { return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" }

// endpoint spells out the root, which is what a client means by no path. A sidecar would mean /mcp.
func endpoint(u *url.URL) string {
	u.Path = cmp.Or(u.Path, "/")
	return u.String()
}

func header(values map[string]string) (h hop.Header, err error) {
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lower := strings.ToLower(name)
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return nil, errors.New(`a header's name is not valid: write "headers" as {"Name": "value"}`)
		case !httpguts.ValidHeaderFieldValue(values[name]):
			return nil, fmt.Errorf("the header %s has a line break or another control character", name)
		case seen[lower]:
			return nil, fmt.Errorf("the header %s is there twice, in different letter case", name)
		}
		h, seen[lower] = append(h, hop.Field{Name: name, Value: strings.TrimSpace(values[name])}), true
	}
	return h, nil
}
