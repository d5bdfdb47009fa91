package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"irca/internal/wire"
)

// The sections cited here are those of Agent Plugins 1.0.0.
const (
	manifestFile = "plugin.json"
	serversFile  = "mcp.json"

	manifestSchema = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
	serversSchema  = "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json"

	rootVariable, dataVariable = "PLUGIN_ROOT", "PLUGIN_DATA"
	rootMark, dataMark         = "${" + rootVariable + "}", "${" + dataVariable + "}"
)

var pluginName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?$`)

// A plugin is the two directories that a plugin's paths must stay in, with their links resolved.
type plugin struct{ root, data string }

func readPlugin(dir string, options Options) (*Config, error) {
	config := &Config{Path: dir, Format: Plugin}
	p := plugin{resolve(dir), resolve(options.PluginData)}
	manifest, err := p.readFile(manifestFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s, so it is no Agent Plugin: for a client's configuration, name the file itself", dir, manifestFile)
	} else if err != nil {
		return nil, err
	}
	if err := config.readManifest(manifest); err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, manifestFile), err)
	}
	root, err := p.readFile(serversFile)
	if errors.Is(err, fs.ErrNotExist) {
		return config, nil // 6.2
	} else if err != nil {
		return nil, err
	}
	var entries object
	f := root.strictly()
	err = checkSchema(f, serversSchema)
	if err = cmp.Or(err, decode(f.rest["mcpServers"], &entries)); entries == nil {
		err = errors.New(`"mcpServers" must be an object`)
	}
	delete(f.rest, "mcpServers")
	if err := cmp.Or(err, f.closed()); err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, serversFile), err)
	}
	return config, config.addServers(entries, p.read)
}

func (p plugin) readFile(name string) (object, error) {
	path, ok := within(p.root, filepath.Join(p.root, name))
	if !ok {
		return nil, fmt.Errorf("%s leads out of the plugin's directory", filepath.Join(p.root, name))
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return readObject(path, false)
}

func checkSchema(f *fields, want string) error {
	var schema string
	if f.take("$schema", &schema); schema != want {
		return fmt.Errorf(`"$schema" is %.100q, and irca reads only %s`, schema, want)
	}
	return nil
}

// closed returns the first fault, counting members that were not taken.
func (f *fields) closed() error {
	if f.err == nil && len(f.rest) > 0 {
		return fmt.Errorf("%.200q is not allowed here by Agent Plugins 1.0.0", f.rest.names())
	}
	return f.err
}

// readManifest follows section 5.
func (c *Config) readManifest(manifest object) error {
	f := manifest.strictly()
	if err := checkSchema(f, manifestSchema); err != nil {
		return err
	}
	var name, version, authorName, email, site string
	var author object
	f.take("name", &name)
	f.take("version", &version)
	f.take("author", &author)
	f.take("keywords", new([]string))
	for _, key := range []string{"description", "homepage", "repository", "license"} {
		f.take(key, new(string))
	}
	a := author.strictly()
	a.take("name", &authorName)
	a.take("email", &email)
	a.take("url", &site)
	switch {
	case f.err != nil:
		return f.err
	case a.closed() != nil:
		return fmt.Errorf("author: %w", a.closed())
	case !pluginName.MatchString(name) || strings.Contains(name, "--") || strings.Contains(name, ".."):
		return errors.New(`"name" must be 1 to 64 of a-z, 0-9, "-" and ".", with a letter or digit at each end and no "--" or ".."`)
	}
	if f.rest["extensions"].Kind() == '{' {
		delete(f.rest, "extensions")
	}
	if len(f.rest) > 0 {
		c.note("%s: ignored %.200q", manifestFile, f.rest.names())
	}
	clip := func(text string) string { return strings.ToValidUTF8(text[:min(len(text), wire.MaxSourceField)], "") }
	c.Source = &wire.Source{Name: name, Version: clip(version), Author: clip(cmp.Or(authorName, email, site))}
	return nil
}

// read follows section 7.2.1.
func (p plugin) read(s *Server, entry object) error {
	f := entry.strictly()
	var kind string
	switch f.take("type", &kind); kind {
	case "stdio":
		return p.local(s, f)
	case "streamable-http", "sse":
		s.SSE = kind == "sse"
		return p.remote(s, f)
	}
	return errors.New(`"type" must be "stdio", "streamable-http" or "sse"`)
}

func (p plugin) local(s *Server, f *fields) error {
	var command string
	var args []string
	var env map[string]string
	cwd := rootMark
	f.take("command", &command)
	f.take("args", &args)
	f.take("env", &env)
	f.take("cwd", &cwd)
	if err := f.closed(); err != nil {
		return err
	}
	if strings.HasPrefix(command, "./") {
		var ok bool
		if command, ok = within(p.root, filepath.Join(p.root, command)); !ok {
			return errors.New(`"command" leads out of the plugin's directory`)
		}
	} else if command == "" || strings.ContainsAny(command, "/\\ \t\n") || strings.Contains(command, "${") {
		return errors.New(`"command" must be one program, as a bare name or a path that starts with ./, and without placeholders`)
	}

	expand := strings.NewReplacer(rootMark, p.root, dataMark, p.data).Replace
	s.Command = []string{command}
	for _, arg := range args {
		s.Command = append(s.Command, expand(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if name == rootVariable || name == dataVariable || name == "" || strings.Contains(name, "=") {
			return fmt.Errorf(`"env" may not set %.80q`, name)
		}
		s.Env = append(s.Env, name+"="+expand(env[name]))
	}
	s.Env = append(s.Env, rootVariable+"="+p.root, dataVariable+"="+p.data)

	first, _, _ := strings.Cut(cwd, "/")
	base, ok := map[string]string{".": p.root, rootMark: p.root, dataMark: p.data}[first]
	if !ok || cwd == "." {
		return errors.New(`"cwd" must start with ./, ` + rootMark + " or " + dataMark)
	}
	if s.Dir, ok = within(base, inDir(p.root, expand(cwd))); !ok {
		return errors.New(`"cwd" leads out of the plugin's directories`)
	}
	return nil
}

func (p plugin) remote(s *Server, f *fields) error {
	var address string
	var headers map[string]string
	f.take("url", &address)
	f.take("headers", &headers)
	if err := f.closed(); err != nil {
		return err
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || !isWeb(u) || u.User != nil || strings.Contains(address, "#"):
		return errors.New(`"url" must look like https://host/path, with no user and no fragment`)
	case u.Scheme != "https" && !isLoopback(u):
		return errors.New(`"url" must use https, unless its host is loopback`)
	}
	s.URL = endpoint(u)
	s.Header, err = header(headers)
	return err
}

// within returns where path really leads, and whether that is in dir (section 4.1).
func within(dir, path string) (string, bool) {
	path = resolve(path)
	relative, err := filepath.Rel(dir, path)
	return path, err == nil && filepath.IsLocal(relative)
}

// resolve follows the links in as much of path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if path = filepath.Clean(path); filepath.Dir(path) == path {
		return path
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}
