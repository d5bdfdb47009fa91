// Package cli is irca's command line: flags in, configuration out, results printed.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"irca/internal/version"
	"irca/internal/wire"
)

// System is what the commands get from the process.
type System struct {
	Program  string // how the user started irca
	In       io.Reader
	Out, Err io.Writer
	Environ  []string
	Now      func() time.Time
}

// errReported ends a command with status 1 when its output already says why.
var errReported = errors.New("failed")

// Run runs one command and returns the exit status: 1 if it failed, 2 if it was misused.
func Run(ctx context.Context, args []string, sys System) int {
	understood := false
	root := newRoot(sys)
	root.SetArgs(args)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := applyEnvironment(cmd, sys.Environ)
		if err == nil {
			err = cmd.ValidateRequiredFlags()
		}
		understood = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	refusal, refused := errors.AsType[*wire.Refusal](err)
	switch {
	case err == nil:
		return 0
	case !understood:
		fmt.Fprintf(sys.Err, "irca: %v\nSee `%s --help`.\n", err, cmd.CommandPath())
		return 2
	case refused:
		fmt.Fprintf(sys.Err, "irca: refused (%s): %s\nid %s\n", refusal.Reason, plain(refusal.Message), plain(refusal.ID))
	case !errors.Is(err, errReported):
		fmt.Fprintf(sys.Err, "irca: %v\n", err)
	}
	return 1
}

func newRoot(sys System) *cobra.Command {
	root := &cobra.Command{
		Use:   "irca",
		Short: "A zero-trust mesh for AI agents",
		Long: `irca lets agents find and call MCP tools and A2A agents that they were never configured for,
and proves that each call was allowed, unaltered and run once. Neither end changes its code.

Start with "irca demo". Every flag can also be set as a variable: --data is IRCA_DATA.`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(sys.In)
	root.SetOut(sys.Out)
	root.SetErr(sys.Err)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run the mesh:", []*cobra.Command{demoCommand(sys), upCommand(sys), gatewayCommand(sys), sidecarCommand(sys), injectCommand(sys), envoyConfigCommand(sys)}},
		{"Operate it:", []*cobra.Command{joinTokenCommand(sys), gatewayPinCommand(sys), loginCommand(sys), statusCommand(sys), policyCommand(sys), revokeCommand(sys), unrevokeCommand(sys), rotateCommand(sys), backupCommand(sys), restoreCommand(sys), moveCommand(sys)}},
		{"Decide on calls and definitions:", []*cobra.Command{pendingCommand(sys), approveCommand(sys), rejectCommand(sys), pinCommand(sys)}},
		{"Look into what happened:", []*cobra.Command{dashboardCommand(sys), checkCommand(sys), whyCommand(sys), auditCommand(sys), detCommand(sys)}},
		{"Act as a node, through its egress:", []*cobra.Command{discoverCommand(sys), callCommand(sys), outcomeCommand(sys)}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(versionCommand(sys))
	return root
}

// logFlags are the flags of a command that keeps running.
type logFlags struct{ level, format string }

func (f *logFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.level, "log-level", "info", "least `level` to log: debug, info, warn or error")
	cmd.Flags().StringVar(&f.format, "log-format", "text", "`format` of the log on standard error: text or json")
	complete(cmd, "log-level", "debug", "info", "warn", "error")
	complete(cmd, "log-format", "text", "json")
}

func (f *logFlags) logger(w io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(f.level)); err != nil {
		return nil, fmt.Errorf("--log-level must be debug, info, warn or error, not %q", f.level)
	}
	switch options := (&slog.HandlerOptions{Level: level}); f.format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("--log-format must be text or json, not %q", f.format)
}
