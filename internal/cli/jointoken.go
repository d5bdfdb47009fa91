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
		Use:   "join-token (NODE | --operator NAME) --data DIR",
		Short: "Print a token with which one instance of a node, or an operator, can enrol",
		Long: `Print a token with which one instance of a node can enrol. It pins the gateway's CA, expires,
and belongs to the first key that presents it, so each replica needs its own.

A token for --operator goes to "irca login". Only the gateway's own --data can issue one.`,
		Example:           `  irca sidecar --node bank --join "$(irca join-token bank --data gateway)" ...`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	data, asJSON := gatewayDataFlag(cmd), jsonFlag(cmd)
	ttl := cmd.Flags().Duration("ttl", time.Hour, "how long the token can be used")
	operator, reason := cmd.Flags().String("operator", "", "`name` of an operator in the policy, in place of NODE"), reasonFlag(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *operator != "" {
			return cobra.ExactArgs(0)(cmd, args)
		}
		return cobra.ExactArgs(1)(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var token wire.JoinToken
		request := wire.JoinTokenRequest{Operator: *operator, TTLSeconds: int64(*ttl / time.Second), Reason: *reason}
		if len(args) > 0 {
			request.Node = args[0]
		}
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
