package cli

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

func outcomeCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "outcome NODE/NAME KEY --egress ADDR",
		Short:   "Ask what became of an idempotency key: executed, failed, pending or unknown",
		Example: `  irca outcome bank/transfer invoice-1041 --egress 127.0.0.1:8472`,
		Args:    cobra.ExactArgs(2),
	}
	agent, asJSON := agentFlags(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := agent.request(cmd.Context(), mcp.MethodOutcome, jsonrpc.Object{}.WithText("name", args[0]).WithText("idempotency_key", args[1]))
		if err != nil {
			return err
		}
		var outcome struct {
			State      string `json:"state"`
			DecisionID string `json:"decision_id,omitempty"`
			Detail     string `json:"detail,omitempty"`
		}
		if err := json.Unmarshal(result.Raw(), &outcome); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(sys.Out, outcome)
		}
		line := outcome.State
		if outcome.DecisionID != "" {
			line += " (decision " + outcome.DecisionID + ")"
		}
		if outcome.Detail != "" {
			line += ": " + outcome.Detail
		}
		_, err = fmt.Fprintln(sys.Out, plain(line))
		return err
	}
	return cmd
}
