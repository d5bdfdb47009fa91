package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/egress"
	"irca/sidecar/mcp"
)

func callCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call NODE/NAME [JSON] --egress ADDR",
		Short: "Call a tool or an agent",
		Long: `Call a tool, or an agent as NODE/agent, with a JSON object of arguments, or with "-" to read one
from standard input. The exit status is 1 if the mesh refuses the call or the tool reports an error.`,
		Example: `  irca call bank/fetch_score '{"customer_id": 882}' --egress 127.0.0.1:8472`,
		Args:    cobra.RangeArgs(1, 2),
	}
	agent, asJSON := agentFlags(cmd), jsonFlag(cmd)
	key := cmd.Flags().String("idempotency-key", "", "a `key` under which the call runs at most once, however often it is repeated")
	purpose := cmd.Flags().String("purpose", "", "`text` that says why, for rules and the audit log")
	cmd.Flags().StringVar(&agent.actor, "actor", "", "the person or system on whose behalf the node calls, by `name`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		arguments, err := callArguments(args[1:], sys.In)
		if err != nil {
			return err
		}
		if err := (wire.Behalf{Actor: agent.actor}).Check(); err != nil {
			return fmt.Errorf("--actor: %w", err)
		}
		result, err := agent.useTool(cmd.Context(), egress.CallTool, jsonrpc.Object{}.
			WithText("capability", args[0]).With("arguments", arguments).WithText("idempotency_key", *key).WithText("purpose", *purpose))
		switch {
		case *asJSON && result.Exists():
			err = errors.Join(err, printJSON(sys.Out, jsontext.Value(result.Raw())))
		case err == nil:
			printContent(sys.Out, result)
		}
		if err == nil && string(result.Get("isError").Raw()) == "true" {
			return errReported
		}
		return err
	}
	return cmd
}

func callArguments(args []string, in io.Reader) ([]byte, error) {
	if len(args) == 0 {
		return nil, nil
	}
	text, err := argumentOrInput(args, in, mcp.MaxRequest)
	if err != nil {
		return nil, err
	}
	arguments, err := strictjson.Parse(text)
	if err == nil && arguments.Kind() != strictjson.Object {
		err = errors.New("it is another kind of value")
	}
	if err != nil {
		return nil, fmt.Errorf(`the arguments must be one JSON object, such as '{"id": 1}': %w`, err)
	}
	return arguments.Raw(), nil
}

func printContent(w io.Writer, result strictjson.Value) {
	printed := false
	for block := range result.Get("content").Elements() {
		if printed = true; block.Get("type").Text() == "text" {
			fmt.Fprintln(w, plain(block.Get("text").Text()))
		} else {
			fmt.Fprintf(w, "(%s content; see it with --json)\n", plain(block.Get("type").Text()))
		}
	}
	if structured := result.Get("structuredContent"); !printed && structured.Exists() {
		fmt.Fprintln(w, plain(string(structured.Raw())))
	}
}
