package cli

import "github.com/spf13/cobra"

func metricsTokenFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "metrics-token-file", "", "`file` with the bearer token for which /metrics names nodes and capabilities")
}
