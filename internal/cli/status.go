package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/internal/wire"
)

func statusCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status --data DIR",
		Short: "Show the nodes, their instances and what they offer",
		Args:  cobra.NoArgs,
	}
	data, asJSON := gatewayDataFlag(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var status wire.Status
		if err := gateway.Operate(cmd.Context(), *data, sys.Now, wire.PathStatus, wire.Empty{}, &status); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(sys.Out, status)
		}
		return printStatus(sys.Out, status)
	}
	return cmd
}

func printStatus(w io.Writer, status wire.Status) error {
	fmt.Fprintf(w, "%s, revision %d, policy %.19s\n", status.TrustDomain, status.Revision, status.PolicyDigest)
	printSearch(w, status.Search)
	if status.PolicyError != "" {
		fmt.Fprintf(w, "\nThe policy file is not in force, and the last good one is:\n%s\n", plain(status.PolicyError))
	}
	if status.Rollback != "" {
		fmt.Fprintf(w, "\nWarning: %s\n", plain(status.Rollback))
	}
	if status.Pending > 0 {
		fmt.Fprintf(w, "\nWaiting for a decision: %d. See `irca pending`.\n", status.Pending)
	}
	if len(status.Operators) > 0 {
		fmt.Fprintln(w, "\nOperators who have logged in:")
		for _, o := range status.Operators {
			fmt.Fprintln(w, " ", word(o.Name), fields("rights", strings.Join(o.Rights, ","), "keys", strings.Join(o.Keys, ",")))
		}
	}
	if len(status.Revoked) > 0 {
		fmt.Fprintln(w, "\nRevoked:")
		for _, d := range status.Revoked {
			fmt.Fprintln(w, " ", plain(d.String()))
		}
	}
	if len(status.Nodes) == 0 {
		_, err := fmt.Fprintln(w, "\nNo node has enrolled yet. Start with `irca join-token NODE`.")
		return err
	}
	fmt.Fprintln(w)
	t := newTable(w, "NODE", "TENANT", "CHANNELS", "ROLES", "INSTANCE", "STATE", "ADDRESS")
	var capabilities [][]string
	var held, sources []string
	for _, node := range status.Nodes {
		if !node.InPolicy {
			node.Tenant = "(not in the policy)"
		}
		for _, i := range node.Instances {
			t.row(node.Name, node.Tenant, strings.Join(node.Channels, ","), strings.Join(node.Roles, ","), i.ID, i.State, i.Address)
			if i.Source != nil {
				sources = append(sources, "  "+node.Name+": "+plain(i.Source.String()))
			}
		}
		for _, c := range node.Capabilities {
			name := wire.Capability{Node: node.Name, Name: c.Name}.String()
			capabilities = append(capabilities, []string{name, string(c.Effect), strings.Join(c.Channels, ","), c.State})
			if c.State == "held" {
				held = append(held, fmt.Sprintf("  - %s  # %s", c.Digest, plain(name)))
			}
		}
	}
	if len(capabilities) > 0 {
		fmt.Fprintln(t)
		t.row("CAPABILITY", "EFFECT", "CHANNELS", "STATE")
		for _, row := range capabilities {
			t.row(row...)
		}
	}
	if len(sources) > 0 {
		fmt.Fprintf(t, "\nSources, as the nodes state them:\n%s\n", strings.Join(slices.Compact(sources), "\n"))
	}
	if len(held) > 0 {
		fmt.Fprintf(t, "\nHeld definitions are new or have changed. Review them with `irca pending`, or list them under their nodes' digests:\n%s\n", strings.Join(held, "\n"))
	}
	return t.Flush()
}
