package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/internal/wire"
	"irca/sidecar"
	"irca/sidecar/ingress"
)

// A pin is one definition's digest.
type pin struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	State  string `json:"state,omitempty"` // in the mesh
}

func pinCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pin (NODE --data DIR | --upstream URL | -- COMMAND...)",
		Short: "Print a server's digests, to list under its node in the policy",
		Long: `Print the digests of a server's tools and prompts, as YAML to put under its node in the policy.
They come from the running mesh, or from the server itself with no gateway, so that a new
definition can be listed before it rolls out. Digests that the mesh holds back are printed as comments.`,
		Example: `  irca pin bank --data /var/lib/irca
  irca pin --upstream http://127.0.0.1:8000/mcp
  irca pin -- python bank.py`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	config := sidecar.Config{Now: sys.Now, Logger: slog.New(slog.NewTextHandler(sys.Err, &slog.HandlerOptions{Level: slog.LevelWarn}))}
	data, asJSON, configure := gatewayDataFlag(cmd), jsonFlag(cmd), serverFlags(cmd, sys, "", &config)
	must(cmd.Flags().SetAnnotation("data", cobra.BashCompOneRequiredFlag, []string{"false"})) // a server needs none
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var pins []pin
		switch dash := cmd.ArgsLenAtDash(); {
		case dash < 0 && len(args) == 1 && !cmd.Flags().Changed("upstream") && *data != "":
			pins, err = pinsInMesh(cmd.Context(), sys, *data, args[0])
		case len(args) == 0 && config.Upstream != "", dash == 0 && len(args) > 0 && config.Upstream == "":
			if err = configure(args); err == nil {
				pins, err = pinsOfServer(cmd.Context(), config)
			}
		default:
			err = errors.New("give one of: NODE with --data DIR, --upstream URL, or -- COMMAND")
		}
		if err != nil {
			return err
		}
		slices.SortFunc(pins, func(a, b pin) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest)) })
		if *asJSON {
			return printJSON(sys.Out, pins)
		}
		return printPins(sys.Out, pins)
	}
	return cmd
}

func pinsInMesh(ctx context.Context, sys System, data, node string) (pins []pin, _ error) {
	var status wire.Status
	if err := gateway.Operate(ctx, data, sys.Now, wire.PathStatus, wire.Empty{}, &status); err != nil {
		return nil, err
	}
	for _, n := range status.Nodes {
		for _, c := range n.Capabilities {
			if n.Name == node {
				state := "accepted"
				if !c.Accepted {
					state = "not accepted"
				}
				pins = append(pins, pin{c.Name, c.Digest, state})
			}
		}
	}
	if len(pins) == 0 {
		return nil, fmt.Errorf("no node %s has registered anything: see `irca status`", word(node))
	}
	return pins, nil
}

func pinsOfServer(ctx context.Context, config sidecar.Config) (pins []pin, _ error) {
	server, err := config.OpenUpstream()
	if err != nil {
		return nil, err
	}
	defer server.Close()
	catalogue, err := ingress.ReadCatalogue(ctx, server, config.Logger)
	if err != nil {
		return nil, fmt.Errorf("cannot list the server's tools: %s", plain(err.Error()))
	}
	for _, tool := range catalogue.Tools {
		pins = append(pins, pin{Name: tool.Name, Digest: tool.Digest})
	}
	if len(pins) == 0 {
		return nil, errors.New("the server lists no tools, prompts or resources")
	}
	return pins, nil
}

// printPins comments out what the mesh has not accepted, so that pasting accepts nothing unseen.
func printPins(w io.Writer, pins []pin) error {
	var text strings.Builder
	for _, p := range pins {
		if p.State == "not accepted" {
			fmt.Fprintf(&text, "  # - %s  # %s is not accepted: see irca pending\n", word(p.Digest), word(p.Name))
		} else {
			fmt.Fprintf(&text, "  - %s  # %s\n", word(p.Digest), word(p.Name))
		}
	}
	_, err := fmt.Fprint(w, "digests:\n", text.String())
	return err
}
