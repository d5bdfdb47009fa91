package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/internal/wire"
)

func joinTokenCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join-token NODE --data DIR",
		Short: "Print a token with which one instance of a node can enrol",
		Long: `Print a token with which one instance of a node can enrol. It pins the gateway's CA, expires,
and belongs to the first key that presents it, so each replica needs its own.`,
		Example:           `  irca sidecar --node bank --join "$(irca join-token bank --data gateway)" ...`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	data, asJSON := gatewayDataFlag(cmd), jsonFlag(cmd)
	ttl := cmd.Flags().Duration("ttl", time.Hour, "how long the token can be used")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var token wire.JoinToken
		request := wire.JoinTokenRequest{Node: args[0], TTLSeconds: int64(*ttl / time.Second)}
		if err := gateway.Operate(cmd.Context(), *data, sys.Now, wire.PathJoinToken, request, &token); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(sys.Out, token)
		}
		_, err := fmt.Fprintln(sys.Out, token.Token)
		return err
	}
	return cmd
}
