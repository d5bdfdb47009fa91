package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"irca/sidecar/check"
)

func checkCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check --node NODE --gateway URL --data DIR [flags] [-- COMMAND...]",
		Short: "Diagnose a sidecar's set-up",
		Long: `Diagnose a sidecar's set-up: its gateway, clock, certificate, channels and server. It takes the
flags and variables of irca sidecar, and works before that has ever run or while it runs. It changes
nothing and spends no join token. The exit status is 1 if a check fails.`,
		Example: `  irca check --node bank --gateway https://127.0.0.1:8470 --data bank \
    --listen 127.0.0.1:8471 --upstream http://127.0.0.1:8000/mcp`,
	}
	asJSON, configure := jsonFlag(cmd), sidecarFlags(cmd, sys)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, err := configure(args)
		if err != nil {
			return err
		}
		report := check.Run(cmd.Context(), config)
		if *asJSON {
			err = printJSON(sys.Out, report)
		} else {
			for _, result := range report.Checks {
				fmt.Fprintf(sys.Out, "%-8s %-12s %s\n", result.Status, result.Name, plain(result.Detail))
				if result.Fix != "" {
					fmt.Fprintf(sys.Out, "%-21s fix: %s\n", "", plain(result.Fix))
				}
			}
		}
		if err == nil && !report.OK {
			return errReported
		}
		return err
	}
	return cmd
}
