package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"irca/internal/clientconfig"
	"irca/internal/up"
	"irca/internal/wire"
	"irca/sidecar/egress"
)

func upCommand(sys System) *cobra.Command {
	o := up.Options{Program: sys.Program, Environ: sys.Environ, In: sys.In, Out: sys.Out, Log: sys.Err, Now: sys.Now}
	cmd := &cobra.Command{
		Use:   "up CONFIG",
		Short: "Govern the servers that your MCP client already has",
		Long: `Serve every server of a Claude Desktop, Cursor or VS Code configuration, an .mcp.json or an Agent
Plugin directory as one endpoint, with the checks and the audit log of a full mesh. It prints the
lines to paste into the client, and changes none of your files.`,
		Example: `  irca up ~/.cursor/mcp.json
  irca up .vscode/mcp.json --dry-run`,
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Data, "data", "", "`directory` for keys, pins and audit logs (default: one for each CONFIG, in ~/.local/state/irca)")
	flags.StringVar(&o.Policy, "policy", "", "the policy `file` (default: one that is written to the data directory)")
	flags.BoolVar(&o.Stdio, "stdio", false, "serve the client on standard input and output")
	flags.StringVar(&o.Egress, "egress", up.DefaultEgress, "serve it on this loopback `address` or unix:PATH")
	flags.StringVar(&o.EgressToken, "egress-token", "", "bearer `token` that it must send there; better set as IRCA_EGRESS_TOKEN")
	flags.StringVar(&o.Endpoint, "endpoint", egress.PathAll, "the `path` that it gets: /mcp/all for every tool, /mcp for find_tools and call_tool, or /mcp/NODE")
	flags.DurationVar(&o.Wait, "wait", up.DefaultWait, "how long the first list of tools waits for servers that are starting")
	flags.StringVar(&o.Workspace, "workspace", "", "`directory` of ${workspaceFolder}, in which servers run (default: the project that holds CONFIG)")
	flags.StringArrayVar(&o.Env, "env", nil, "`NAME` of a variable to pass to every server; they inherit few otherwise")
	flags.BoolVar(&o.Dashboard, "dashboard", false, "serve the dashboard on a free loopback port; irca dashboard prints its link")
	flags.BoolVar(&o.Verbose, "verbose", false, "also log each server's standard error, and the mesh's own events")
	var finding searchFlags
	finding.register(cmd)
	dryRun := flags.Bool("dry-run", false, "print what was read, without its secrets, and start nothing")
	asJSON := flags.Bool("json", false, "as --dry-run, in JSON")
	isHost := flags.Bool(up.HostFlag, false, "")
	must(flags.MarkHidden(up.HostFlag))
	complete(cmd, "endpoint", egress.PathAll, egress.PathTools)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		o.File = args[0]
		for _, path := range []*string{&o.File, &o.Data, &o.Policy, &o.Workspace} {
			if *path != "" && err == nil {
				*path, err = filepath.Abs(*path)
			}
		}
		switch err := cmp.Or(err, egress.CheckPath(o.Endpoint)); {
		case err != nil:
			return err
		case *isHost && up.Host(cmd.Context(), o):
			return nil
		case *isHost:
			return errReported
		case o.Stdio && flags.Changed("egress"):
			return errors.New("give either --stdio or --egress: for both, run irca up twice")
		}
		setup, err := up.Read(o)
		switch {
		case err != nil:
			return err
		case *dryRun || *asJSON:
			return printPlan(sys.Out, planOf(setup), *asJSON)
		}
		if setup.Search, err = finding.config(sys, setup.Dir); err != nil {
			return err
		}
		setup.Search.Embed.Progress = nil // the background process downloads, and has no terminal
		return setup.Run(cmd.Context())
	}
	return cmd
}

// A plan is a configuration without the values that could be secrets.
type plan struct {
	File      string              `json:"file"`
	Format    clientconfig.Format `json:"format"`
	Workspace string              `json:"workspace,omitempty"`
	Source    *wire.Source        `json:"source,omitzero"`
	Data      string              `json:"data"`
	Policy    string              `json:"policy"`
	Servers   []plannedServer     `json:"servers"`
	Notes     []string            `json:"notes,omitempty"`
}

type plannedServer struct {
	Name      string   `json:"name"`
	Node      string   `json:"node"`
	Skipped   string   `json:"skipped,omitempty"`
	Transport string   `json:"transport,omitempty"`
	Target    string   `json:"target,omitempty"` // the program, or the URL's host
	Args      int      `json:"args,omitzero"`
	Dir       string   `json:"cwd,omitempty"`
	Env       []string `json:"env,omitempty"`
	Headers   []string `json:"headers,omitempty"`
	faulty    bool
}

func planOf(s *up.Setup) plan {
	p := plan{File: s.Path, Format: s.Format, Workspace: s.Workspace, Source: s.Source, Data: s.Dir, Policy: s.PolicyFile, Notes: s.Notes}
	for _, server := range s.Servers {
		planned := plannedServer{Name: server.Name, Node: server.Node, Skipped: up.WhySkipped(server), Dir: server.Dir, faulty: server.Problem != ""}
		if len(server.Command) > 0 {
			planned.Transport, planned.Target, planned.Args = "stdio", server.Redactor().Replace(server.Command[0]), len(server.Command)-1
		} else if u, err := url.Parse(server.URL); err == nil && server.Runs() {
			if planned.Transport, planned.Target = "http", cmp.Or(u.Host, "a socket"); server.SSE {
				planned.Transport = "sse"
			}
		}
		for _, pair := range server.Env {
			if name, _, isSet := strings.Cut(pair, "="); isSet {
				planned.Env = append(planned.Env, name)
			}
		}
		for _, field := range server.Header {
			planned.Headers = append(planned.Headers, field.Name)
		}
		p.Servers = append(p.Servers, planned)
	}
	return p
}

// printPlan fails if an entry is faulty.
func printPlan(w io.Writer, p plan, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(w, p)
	} else {
		fmt.Fprintf(w, "%s (%s)\nData:   %s\nPolicy: %s\n\n", p.File, p.Format, p.Data, p.Policy)
		t := newTable(w, "SERVER", "NODE", "TRANSPORT", "TARGET", "ENV AND HEADERS")
		var notes []string
		for _, s := range p.Servers {
			if s.Skipped != "" {
				notes = append(notes, s.Name+": skipped: "+s.Skipped)
			} else {
				t.row(s.Name, s.Node, s.Transport, s.Target, strings.Join(slices.Concat(s.Env, s.Headers), ","))
			}
		}
		if notes = append(notes, p.Notes...); len(notes) > 0 {
			fmt.Fprintf(t, "\n%s\n", plain(strings.Join(notes, "\n")))
		}
		err = t.Flush()
	}
	if err == nil && slices.ContainsFunc(p.Servers, func(s plannedServer) bool { return s.faulty }) {
		return errReported
	}
	return err
}
