package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/gateway/evidence"
	"irca/identity"
	"irca/internal/audit"
	"irca/internal/wire"
)

const unknownID = `no record in %s has the id %s. That can mean:
  - the caller's own egress refused, which keeps no log: its message was the whole cause
  - the refusal was one of a flood and only counted: see "irca audit show --refusals"
  - the record is in another --data: a sidecar's that has not shipped it yet, or the gateway's
  - the mesh has several gateways, and another one has the record: ask each
  - the record was pruned, by --audit-retention or --audit-max-mib`

func whyCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why ID --data DIR",
		Short: "Give the real cause of a refusal, or the trail of a call",
		Long: `For the id of a refusal, say who asked for what, what they were told, and the real cause.
For a decision id, a DET's jti or a trace id, give the trail from the policy and the advertised
definition through the grant to the outcome, with every retry of the call. Several calls, as
in a chain, are drawn as a tree first. For an id from "irca pending", say who decided, why, and
what came of it.

The gateway's --data has all logs. This reads them and does not verify them.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	data, asJSON := operatorDataFlag(cmd, auditDataUsage), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id := strings.ToLower(strings.TrimSpace(args[0]))
		if id == "" {
			return errors.New("the id is empty: a refusal has it in error.data.id")
		}
		x, err := explainID(cmd.Context(), sys, *data, id)
		switch {
		case errors.Is(err, evidence.ErrUnknownID), wire.IsRefusal(err, wire.NotFound):
			return fmt.Errorf(unknownID, *data, word(id))
		case err != nil:
			return err
		case *asJSON:
			return printJSON(sys.Out, x)
		}
		return printExplanation(sys.Out, x)
	}
	return cmd
}

// explainID reads the logs in data, or asks the gateway if an operator has logged in there or it is one of several.
func explainID(ctx context.Context, sys System, data, id string) (*evidence.Explanation, error) {
	if gateway.IsLogin(data) {
		x := new(evidence.Explanation)
		return x, inquire(ctx, sys, data, wire.PathWhy, wire.WhyRequest{ID: id}, x)
	}
	if gateway.IsShared(data) {
		x := new(evidence.Explanation)
		err := inquire(ctx, sys, data, wire.PathWhy, wire.WhyRequest{ID: id}, x)
		if err == nil || wire.IsRefusal(err, wire.NotFound) {
			return x, err
		}
		fmt.Fprintf(sys.Err, "Only this gateway's logs are searched, because it cannot ask the others: %v\n", err)
	}
	logs, err := evidence.Open(data)
	if err != nil {
		return nil, err
	}
	return logs.Why(id)
}

func printExplanation(w io.Writer, x *evidence.Explanation) error {
	if calls := x.Chain; x.Refusal == nil && (len(calls) > 1 || len(calls) == 1 && len(calls[0].Calls) > 0) {
		fmt.Fprintf(w, "Calls from %s\n", stamp(calls[0].Start))
		printChain(w, calls, calls[0].Start, "", "")
		fmt.Fprintln(w)
	}
	t := newTable(w)
	if r := x.Refusal; r != nil {
		told := string(r.Reason)
		if r.Told != "" {
			told += ": " + r.Told
		}
		t.row("Refused by", r.By+" at "+stamp(r.Time))
		t.row("Caller", strings.TrimSpace(r.Caller+" "+fields("instance", r.Instance)))
		t.row("Asked for", r.Capability)
		t.row("Was told", told)
		fmt.Fprintf(t, "Cause\t%s\n\n", oneLine(r.Cause, len(r.Cause)))
	}
	for _, e := range x.Trail {
		if finding := findingOf(e.Record); finding != "" {
			fmt.Fprintf(t, "%s\n\n", finding)
		}
	}
	for _, e := range x.Trail {
		fmt.Fprintf(t, "%s\t%s#%d\t%s\t%s\n", stamp(e.Time), word(e.Log), e.Seq, word(string(e.Event)), trailFields(e.Record))
	}
	if x.Truncated {
		fmt.Fprintf(t, "\nThese are the first %d records. `irca audit show` lists all.\n", evidence.MaxTrail)
	}
	for _, name := range x.Unanswered {
		fmt.Fprintf(t, "\nThe gateway %s did not answer, so what only its logs have is missing.\n", word(name))
	}
	if x.Unreadable > 0 {
		fmt.Fprintf(t, "\n%d more lines are damaged: see `irca audit verify`.\n", x.Unreadable)
	}
	return t.Flush()
}

// findingOf puts in a sentence what a person decided, or what a rule let pass.
func findingOf(r audit.Record) string {
	switch r.Event {
	case audit.Approved, audit.Rejected:
		return operatorDid(r, word(r.Capability))
	case audit.Revoked, audit.Unrevoked:
		return operatorDid(r, quoteUnsafe(r.Detail))
	case audit.WouldRefuse:
		return fmt.Sprintf("A rule that only records would have refused %s (%s): %s", word(r.Capability), word(string(r.Reason)), quoteUnsafe(r.Detail))
	}
	return ""
}

func operatorDid(r audit.Record, object string) string {
	_, name := identity.ParseHolder(r.Caller)
	return strings.TrimSpace(fmt.Sprintf("Operator %s %s %s at %s. %s", word(name), r.Event, object, stamp(r.Time), fields("reason", r.Purpose)))
}

// trailFields adds to the short form what links a record to the others.
func trailFields(r audit.Record) string {
	var links string
	switch r.Event {
	case audit.Started, audit.PolicyLoaded:
		links = fields("policy", r.PolicyDigest)
	case audit.Advertised:
		links = fields("instance", r.Instance, "definition", r.SchemaDigest)
	case audit.Granted:
		links = fields("effect", string(r.Effect), "channel", r.Channel, "at", r.Instance, "det", r.DET, "trace", r.TraceID,
			"policy", fmt.Sprintf("%.19s", r.PolicyDigest), "definition", fmt.Sprintf("%.19s", r.SchemaDigest))
	default:
		links = fields("policy", fmt.Sprintf("%.19s", r.PolicyDigest), "definition", fmt.Sprintf("%.19s", r.SchemaDigest))
	}
	return strings.TrimSpace(recordFields(r) + " " + links)
}
