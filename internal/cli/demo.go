package cli

import (
	"github.com/spf13/cobra"

	"irca/gateway/embed"
	"irca/internal/demo"
)

func demoCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Start a whole mesh on loopback and play a bank's story on it",
		Long: `Start a gateway, a bank's MCP server and two sidecars on free loopback ports, and play a
credit agent's call and three attacks on it. More of the bank then joins and keeps working, and the
dashboard shows it, until Ctrl-C.`,
		Args: cobra.NoArgs,
	}
	once := cmd.Flags().Bool("once", false, "exit when the story ends")
	finding := searchFlags{byDefault: embed.Lexical} // so that it needs no network
	finding.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		search, err := finding.config(sys, ".")
		if err != nil {
			return err
		}
		return demo.Run(cmd.Context(), demo.Config{Out: sys.Out, Log: sys.Err, Once: *once, Program: sys.Program, Search: search, Now: sys.Now})
	}
	return cmd
}
