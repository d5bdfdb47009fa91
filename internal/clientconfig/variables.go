package clientconfig

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	placeholder = regexp.MustCompile(`\$\{[^{}]+\}`)
	shellStyle  = regexp.MustCompile(`(?s)^([A-Za-z_]\w*)(:-.*)?$`)
	// editorOnly finds the variables of VS Code that only a running editor can resolve.
	editorOnly = regexp.MustCompile(`^((config|command|workspaceFolder|workspaceFolderBasename|extensionInstallFolder):.*|file([A-Z]\w*)?|relativeFile\w*|lineNumber|columnNumber|selectedText|execPath|defaultBuildTask)$`)
	notInName  = regexp.MustCompile(`[^A-Z0-9]`)
)

// An input is a value that VS Code would ask for.
type input struct {
	ID      string  `json:"id"`
	Default *scalar `json:"default"`
}

// InputVariable returns the environment variable that supplies ${input:id}.
func InputVariable(id string) string {
	return "IRCA_INPUT_" + notInName.ReplaceAllString(strings.ToUpper(id), "_")
}

// An expander resolves the variables of one entry, and keeps the first failure.
type expander struct {
	*clientReader
	server *Server
	err    error
}

func (x *expander) fail(format string, args ...any) string {
	x.err = cmp.Or(x.err, fmt.Errorf(format, args...))
	return ""
}

// expand replaces each variable once. It leaves ${NAME} to the server if own
// sets NAME, which is how mcp-remote and shells are given their secrets.
func (x *expander) expand(text string, own []string) string {
	return placeholder.ReplaceAllStringFunc(text, func(written string) string {
		name := written[2 : len(written)-1]
		kind, argument, hasKind := strings.Cut(name, ":")
		switch {
		case name == "workspaceFolder" || name == "workspaceRoot" || name == "cwd":
			return x.workspace()
		case name == "workspaceFolderBasename":
			return filepath.Base(x.workspace())
		case kind == "workspaceFolder" && argument == filepath.Base(x.workspace()):
			return x.workspace()
		case name == "userHome":
			return x.variable("HOME")
		case name == "pathSeparator" || name == "/":
			return "/"
		case hasKind && kind == "env":
			return x.variable(argument)
		case hasKind && kind == "input":
			return x.input(argument)
		case editorOnly.MatchString(name):
			return x.fail("only the editor knows %.80s: write its value in its place", written)
		}
		match := shellStyle.FindStringSubmatch(name)
		if match == nil || x.config.Format != Portable {
			return written // as the client does
		}
		if _, isOwn := Lookup(own, match[1]); isOwn {
			return written
		}
		if fallback, ok := strings.CutPrefix(match[2], ":-"); ok && lookup(x.environ, match[1]) == "" {
			return fallback
		}
		return x.variable(match[1])
	})
}

func (x *expander) workspace() string {
	if x.config.Workspace == "" {
		var err error
		x.config.GuessedWorkspace = true
		if x.config.Workspace, err = os.Getwd(); err != nil {
			return x.fail("${workspaceFolder} is not known: pass --workspace (%w)", err)
		}
	}
	return x.config.Workspace
}

func (x *expander) variable(name string) string {
	value, ok := Lookup(x.environ, name)
	if !ok {
		return x.fail(`the variable %.80s is not set: export it, or add it to "env" in the client's entry for irca`, name)
	}
	x.server.Expanded = append(x.server.Expanded, value)
	return value
}

func (x *expander) input(id string) string {
	if !slices.Contains(x.config.Inputs, id) {
		x.config.Inputs = append(x.config.Inputs, id)
	}
	if _, ok := Lookup(x.environ, InputVariable(id)); ok {
		return x.variable(InputVariable(id))
	}
	switch i := slices.IndexFunc(x.inputs, func(in input) bool { return in.ID == id }); {
	case i < 0:
		return x.fail(`"inputs" has no id %.80q: add it there, or set %.100s`, id, InputVariable(id))
	case x.inputs[i].Default != nil:
		x.server.Expanded = append(x.server.Expanded, string(*x.inputs[i].Default))
		return string(*x.inputs[i].Default)
	}
	return x.fail("irca cannot ask for ${input:%.80s}: set %.100s to its value, or let VS Code start irca with the stdio entry that irca prints", id, InputVariable(id))
}
