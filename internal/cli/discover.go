package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"irca/internal/jsonrpc"
	"irca/internal/wire"
	"irca/sidecar/egress"
)

func discoverCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "discover INTENT --egress ADDR",
		Short:   "Find the tools and agents that fit an intent",
		Example: `  irca discover "credit score of a customer" --egress 127.0.0.1:8472`,
		Args:    cobra.MinimumNArgs(1),
	}
	agent, asJSON := agentFlags(cmd), jsonFlag(cmd)
	limit := cmd.Flags().Int("limit", wire.DefaultMatches, "how many `matches` to show")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := jsonrpc.Object{}.WithText("intent", strings.Join(args, " ")).With("limit", []byte(strconv.Itoa(*limit)))
		result, err := agent.useTool(cmd.Context(), egress.FindTools, query)
		if err != nil {
			return err
		}
		var found wire.Discovery
		if err := json.Unmarshal(result.Get("structuredContent").Raw(), &found); err != nil {
			return fmt.Errorf("%s is not an irca egress: %w", agent.address, err)
		}
		if *asJSON {
			return printJSON(sys.Out, found)
		}
		fmt.Fprintf(sys.Out, "verdict: %s\n", plain(found.Verdict))
		if found.Notice != "" {
			fmt.Fprintln(sys.Err, plain(found.Notice))
		}
		if len(found.Matches) == 0 {
			return nil
		}
		t := newTable(sys.Out, "CONFIDENCE", "CAPABILITY", "DESCRIPTION")
		for _, m := range found.Matches {
			t.row(fmt.Sprintf("%.2f", m.Confidence), m.Capability, oneLine(m.Description, 80))
		}
		return t.Flush()
	}
	return cmd
}
