package cli

import (
	"github.com/spf13/cobra"

	"irca/internal/demo"
)

func demoCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Start a whole mesh on loopback and play a bank's story on it",
		Long: `Start a gateway, a bank's MCP server and two sidecars on free loopback ports, and play a
credit agent's call and three attacks on it. The mesh then stays up for you to try, until Ctrl-C.`,
		Args: cobra.NoArgs,
	}
	once := cmd.Flags().Bool("once", false, "exit when the story ends")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return demo.Run(cmd.Context(), demo.Config{Out: sys.Out, Log: sys.Err, Once: *once, Program: sys.Program, Now: sys.Now})
	}
	return cmd
}
