package up

import (
	"cmp"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"irca/internal/clientconfig"
	"irca/sidecar/egress"
)

// copySuffix marks the copy of a file, which its client does not read.
const copySuffix = ".irca.json"

// printWelcome says what runs, and what to paste. address is where this window listens, if it does.
func (s *Setup) printWelcome(w io.Writer, address string) {
	running, local := 0, 0
	for _, server := range s.Servers {
		if server.Runs() {
			if running++; server.URL == "" {
				local++
			}
		}
	}
	var b strings.Builder
	fmt.Fprintf(&b, "irca governs %s from %s\n\n", count(running, "server"), s.Path)
	fmt.Fprintf(&b, "To let your client start irca, give it:\n\n%s\n", s.snippet(s.stdioEntry()))
	when := "while this keeps running"
	if address == "" {
		when, address = "while this command runs without --stdio", s.options.Egress
	}
	if fmt.Fprintf(&b, "Or over HTTP, %s", when); s.Format == clientconfig.ClaudeDesktop {
		b.WriteString(" (for other clients: Claude Desktop's file takes only the above)")
	}
	fmt.Fprintf(&b, ":\n\n%s\n", s.snippet(s.httpEntry(address)))
	switch {
	case s.Format == clientconfig.Plugin:
		b.WriteString("Do not also install the plugin's servers in the client, which would run them ungoverned.\n")
	case strings.HasSuffix(s.Path, copySuffix):
		b.WriteString("Leave irca as the only server in your client's own file. It would run any other ungoverned.\n")
	default:
		fmt.Fprintf(&b, `Your client also starts the other servers in its file, ungoverned. To stop that, copy the file to
%s beside it, give irca up the copy instead, and leave irca as the original's only server.
`, strings.TrimSuffix(filepath.Base(s.Path), ".json")+copySuffix)
	}
	if local > 0 {
		b.WriteString("A local server runs one process to watch its tools, and usually one more for each client that calls it.\n")
	}
	fmt.Fprintf(&b, "\nPolicy:  %s\nInspect: irca status --data %s\n         (also revoke, why and audit show)\n", s.PolicyFile, shellWord(s.Dir))
	if s.options.Dashboard { // not the link itself, since clients keep this text in their logs
		fmt.Fprintf(&b, "Watch:   irca dashboard --data %s\n", shellWord(s.Dir))
	}
	_, _ = io.WriteString(w, b.String()+"\n")
}

// printSkipped says what of the configuration is not served as it is written.
func (s *Setup) printSkipped(w io.Writer) {
	for _, server := range s.Servers {
		if !server.Runs() {
			fmt.Fprintf(w, "%.80q: skipped: %s\n", server.Name, WhySkipped(server))
		} else if server.Node != server.Name {
			fmt.Fprintf(w, "%.80q is called %s\n", server.Name, server.Node)
		}
	}
	for _, note := range s.Notes {
		fmt.Fprintln(w, note)
	}
	if slices.ContainsFunc(s.Servers, func(s clientconfig.Server) bool { return s.Self }) && slices.ContainsFunc(s.Servers, clientconfig.Server.Runs) {
		fmt.Fprintln(w, "Warning: this file lists irca beside other servers. A client that reads it also runs those directly, unless they are switched off in the client.")
	}
}

// WhySkipped returns why an entry does not run, or "" if it does.
func WhySkipped(s clientconfig.Server) string {
	switch {
	case s.Self:
		return "it is irca up itself"
	case s.Disabled:
		return "it is disabled"
	}
	return s.Problem
}

type entry struct {
	Type    string            `json:"type,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

func (s *Setup) isVSCode() bool {
	return s.Format == clientconfig.VSCode || s.Format == clientconfig.VSCodeSettings
}

func (s *Setup) stdioEntry() entry {
	o := s.options
	e := entry{Command: program(o.Program), Args: []string{"up", o.File, "--stdio"}}
	flag := func(name, value, usual string) {
		if value != usual {
			e.Args = append(e.Args, name, value)
		}
	}
	flag("--data", o.Data, "")
	flag("--policy", o.Policy, "")
	flag("--endpoint", o.Endpoint, egress.PathAll)
	flag("--wait", o.Wait.String(), DefaultWait.String())
	if o.Dashboard {
		e.Args = append(e.Args, "--dashboard")
	}
	if s.GuessedWorkspace && (s.isVSCode() || s.Format == clientconfig.Cursor) {
		o.Workspace = "${workspaceFolder}" // which the editor fills in for each window
	}
	flag("--workspace", o.Workspace, "")
	for _, pair := range o.Env {
		name, _, _ := strings.Cut(pair, "=") // the value may be a secret
		flag("--env", name, "")
	}
	if s.isVSCode() {
		e.Type, e.Env = "stdio", map[string]string{}
		for _, id := range s.Inputs {
			e.Env[clientconfig.InputVariable(id)] = "${input:" + id + "}"
		}
	}
	return e
}

func (s *Setup) httpEntry(address string) entry {
	e := entry{Type: "http", URL: "http://" + address + s.options.Endpoint}
	if socket, ok := strings.CutPrefix(address, "unix:"); ok {
		socket, _ = filepath.Abs(socket)
		e.URL = "unix://" + socket + "#" + s.options.Endpoint
	}
	if s.Format == clientconfig.Cursor {
		e.Type = ""
	}
	if s.options.EgressToken != "" {
		e.Headers = map[string]string{"Authorization": "Bearer YOUR_EGRESS_TOKEN"}
	}
	return e
}

// snippet returns a whole file that has only e.
func (s *Setup) snippet(e entry) string {
	var file any = map[string]any{ownNode: e}
	keys := map[clientconfig.Format][]string{clientconfig.VSCode: {"servers"}, clientconfig.VSCodeSettings: {"servers", "mcp"}}[s.Format]
	if keys == nil {
		keys = []string{"mcpServers"}
	}
	for _, key := range keys {
		file = map[string]any{key: file}
	}
	text, _ := json.Marshal(file, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true)) // it holds only strings
	return listItem.ReplaceAllStringFunc(string(text), func(list string) string {
		return strings.NewReplacer("[ ", "[", " ]", "]").Replace(lineBreak.ReplaceAllString(list, " "))
	}) + "\n"
}

var (
	listItem  = regexp.MustCompile(`(?s)\[\n.*?\n *\]`)
	lineBreak = regexp.MustCompile(`\n *`)
	shellSafe = regexp.MustCompile(`^[\w./+-]+$`)
)

// program returns irca's full path, since desktop clients have a short PATH.
func program(started string) string {
	path, err := exec.LookPath(started)
	if err != nil || strings.Contains(path, "go-build") {
		return "irca"
	}
	absolute, _ := filepath.Abs(path)
	return cmp.Or(absolute, path)
}

func shellWord(text string) string {
	if shellSafe.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
