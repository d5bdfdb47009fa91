package cli

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

func pendingCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pending --data DIR",
		Short: "List the calls and the definitions that wait for a person",
		Long: `List the calls that wait for approval, exactly as they would run, and the new or changed
definitions that are held back, with their difference from the accepted ones. Characters that
a terminal would not show are written as escapes, such as \u200b.`,
		Args: cobra.NoArgs,
	}
	data, asJSON := gatewayDataFlag(cmd), jsonFlag(cmd)
	rejected := cmd.Flags().Bool("rejected", false, "list the rejected definitions that are still served, which can still be approved")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var pending []wire.Pending
		if err := gateway.Operate(cmd.Context(), *data, sys.Now, wire.PathPending, wire.PendingRequest{Rejected: *rejected}, &pending); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(sys.Out, pending)
		}
		return printPending(sys.Out, pending)
	}
	return cmd
}

func printPending(out io.Writer, pending []wire.Pending) error {
	w := bufio.NewWriter(out)
	inBatch := 0
	for i, p := range pending {
		show := printHeld
		if p.Kind == wire.PendingCall {
			show = printWaitingCall
		}
		fmt.Fprintf(w, "%s %s\n", word(p.Kind), word(p.ID))
		if err := show(w, p); err != nil {
			return fmt.Errorf("%s cannot be shown: %w", word(p.ID), err)
		}
		fmt.Fprintln(w)
		if inBatch++; i+1 == len(pending) || pending[i+1].Batch != p.Batch {
			if node, _, _ := strings.Cut(p.Capability, "/"); inBatch > 1 && p.Batch != "" {
				fmt.Fprintf(w, "The id %s stands for all these %d definitions of %s.\n\n", word(p.Batch), inBatch, word(node))
			}
			inBatch = 0
		}
	}
	if len(pending) == 0 {
		fmt.Fprintln(w, "Nothing waits.")
	} else {
		fmt.Fprintf(w, "Decide with `irca approve ID` or `irca reject ID`. The first %d characters of an id will do.\n", wire.MinIDPrefix)
	}
	return w.Flush()
}

func printDetail(w io.Writer, label, text string) {
	if text != "" {
		fmt.Fprintf(w, "  %-11s %s\n", label, text)
	}
}

func printWaitingCall(w io.Writer, p wire.Pending) error {
	printDetail(w, "capability", word(p.Capability))
	printDetail(w, "caller", word(p.Caller))
	printDetail(w, "actor", word(p.Actor))
	printDetail(w, "purpose", word(p.Purpose))
	printDetail(w, "waits", "from "+stamp(p.Filed)+" until "+stamp(p.Expires))
	if p.Call == nil {
		printDetail(w, "arguments", "are shown only to those who may approve")
		return nil
	}
	call, err := strictjson.Parse(p.Call)
	if err != nil {
		return err
	}
	printDetail(w, "method", word(call.Get("method").Text()))
	printValue(w, "  ", "", call.Get("params"))
	return nil
}

func printHeld(w io.Writer, p wire.Pending) (err error) {
	var accepted strictjson.Value
	change := "is new"
	if p.Accepted != nil {
		change = "has changed"
		if accepted, err = strictjson.Parse(p.Accepted); err != nil {
			return err
		}
	} else if p.Pinned != "" {
		change = "has changed; the text of the accepted definition is not known, so all of this one follows"
	}
	held, err := strictjson.Parse(p.Definition)
	if err != nil {
		return err
	}
	printDetail(w, "capability", word(p.Capability)+" "+change)
	printDetail(w, "digest", word(p.Digest))
	printDetail(w, "instances", word(strings.Join(p.Instances, ",")))
	printDifference(w, accepted, held, "")
	return nil
}

func approveCommand(sys System) *cobra.Command {
	return decisionCommand(sys, wire.PathApprove, "approved", &cobra.Command{
		Use:   "approve ID --data DIR",
		Short: "Let a waiting call run once, or accept a held definition",
		Long: `Let a waiting call run once, when its caller repeats it, or accept a held definition.
ID is from "irca pending", or the start of one. It can also stand for all of a node's held definitions.`,
		Example: `  irca approve 3f9a61c2 --reason "invoice 4471 checked"`,
	})
}

func rejectCommand(sys System) *cobra.Command {
	return decisionCommand(sys, wire.PathReject, "rejected", &cobra.Command{
		Use:   "reject ID --data DIR",
		Short: "Refuse a waiting call, or keep a held definition hidden",
		Long: `Refuse a waiting call, or keep a held definition hidden and take it off the list.
ID is from "irca pending", or the start of one. The caller of a call is told the --reason.`,
	})
}

func decisionCommand(sys System, path, done string, cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), cobra.NoFileCompletions
	data, asJSON, reason := gatewayDataFlag(cmd), jsonFlag(cmd), reasonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var decided []wire.Pending
		if err := gateway.Operate(cmd.Context(), *data, sys.Now, path, wire.DecisionRequest{ID: args[0], Reason: *reason}, &decided); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(sys.Out, decided)
		}
		for _, p := range decided {
			fmt.Fprintln(sys.Out, done, word(p.Kind), word(p.ID), fields("capability", p.Capability, "caller", p.Caller))
		}
		return nil
	}
	return cmd
}
