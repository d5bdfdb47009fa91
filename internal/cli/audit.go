package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/gateway/evidence"
	"irca/internal/audit"
	"irca/internal/wire"
)

const auditDataUsage = "data `directory` of a gateway or a sidecar, running or stopped"

func auditCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "Verify, show or export the audit logs", Args: cobra.NoArgs, RunE: showHelp}
	cmd.AddCommand(auditVerifyCommand(sys), auditShowCommand(sys), auditExportCommand(sys), auditSignersCommand(sys))
	return cmd
}

func auditShowCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show --data DIR",
		Short: "List the records of all logs, oldest first, without verifying them",
		Example: `  irca audit show --data /var/lib/irca --refusals --since 1h
  irca audit show --data /var/lib/irca --caller credit-agent --json
  irca audit show --data /var/lib/irca --follow`,
		Args: cobra.NoArgs,
	}
	var request wire.RecordsRequest
	data, flags := operatorDataFlag(cmd, auditDataUsage), cmd.Flags()
	spanFlags(cmd, sys.Now, &request.Since, &request.Until)
	flags.StringVar(&request.Caller, "caller", "", "only the records of this `node`, or of operator/NAME")
	flags.StringVar(&request.Capability, "capability", "", "only the records of this `node/name`")
	flags.BoolVar(&request.Refusals, "refusals", false, "only refusals, and what rules that only record would have refused")
	asJSON := flags.Bool("json", false, "print one JSON object on each line")
	follow := flags.BoolP("follow", "f", false, "print records as they reach the running gateway, after those from --since on")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *follow {
			return followRecords(cmd.Context(), sys, *data, request, *asJSON)
		}
		return showRecords(cmd.Context(), sys, *data, request, *asJSON, func(evidence.Entry) {})
	}
	return cmd
}

func showRecords(ctx context.Context, sys System, data string, request wire.RecordsRequest, asJSON bool, shown func(evidence.Entry)) error {
	entries, truncated, err := findRecords(ctx, sys, data, request)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(sys.Out, 64<<10)
	var failure error
	if truncated {
		failure = fmt.Errorf("these are the first %d records: for the rest, set --since to the time of the last", gateway.MaxRecords)
	}
	for e, err := range entries {
		if err != nil {
			fmt.Fprintf(sys.Err, "irca: %s; see `irca audit verify`\n", quoteUnsafe(err.Error()))
			failure = cmp.Or(failure, errReported)
			continue
		}
		if err := printRecord(out, e, asJSON); err != nil {
			return err
		}
		shown(e)
	}
	return errors.Join(out.Flush(), failure)
}

func printRecord(out *bufio.Writer, e evidence.Entry, asJSON bool) (err error) {
	if !asJSON {
		_, err = fmt.Fprintf(out, "%s %s#%d %s\n", stamp(e.Time), word(e.Log), e.Seq, strings.TrimSpace(word(string(e.Event))+" "+recordFields(e.Record)))
	} else if err = json.MarshalWrite(out, e); err == nil {
		err = out.WriteByte('\n')
	}
	return err
}

// findRecords reads the logs in data, or asks the gateway if an operator has logged in there.
func findRecords(ctx context.Context, sys System, data string, request wire.RecordsRequest) (_ iter.Seq2[evidence.Entry, error], truncated bool, _ error) {
	if !gateway.IsLogin(data) {
		logs, err := openLogs(data, request.Since, request.Until)
		return logs.Entries(gateway.FilterOf(request)), false, err
	}
	var found gateway.Records
	err := checkSpan(request.Since, request.Until)
	if err == nil {
		err = inquire(ctx, sys, data, wire.PathRecords, request, &found)
	}
	return func(yield func(evidence.Entry, error) bool) {
		for _, problem := range found.Problems {
			if !yield(evidence.Entry{}, errors.New(problem)) {
				return
			}
		}
		for _, e := range found.Records {
			if !yield(e, nil) {
				return
			}
		}
	}, found.Truncated, err
}

// inquire has the gateway search its logs, which takes longer than other requests may.
func inquire(ctx context.Context, sys System, data, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	return gateway.Operate(ctx, data, sys.Now, path, in, out)
}

func auditExportCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export --data DIR > FILE",
		Short: "Write all logs as one file that verifies offline",
		Long: `Write all logs to standard output, as one file that "irca audit verify FILE" checks offline.

A chain verifies only if nothing inside it is left out. So --since and --until select whole
segments, which also hold records from before and after, and no other filter applies.`,
		Example: "  irca audit export --data /var/lib/irca --since 2026-05-01 > may.jsonl",
		Args:    cobra.NoArgs,
	}
	var since, until time.Time
	data := dataFlag(cmd, auditDataUsage)
	spanFlags(cmd, sys.Now, &since, &until)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w\nAn export is selected by time only, or it would not verify. To select records, use `irca audit show --json`", err)
	})
	cmd.RunE = func(*cobra.Command, []string) error {
		logs, err := openLogs(*data, since, until)
		if err != nil {
			return err
		}
		if !since.IsZero() || !until.IsZero() {
			fmt.Fprintln(sys.Err, "irca: exporting whole segments, so that they verify; they also hold records from outside that time")
		}
		return logs.Export(sys.Out, since, until)
	}
	return cmd
}

func openLogs(data string, since, until time.Time) (evidence.Logs, error) {
	if err := checkSpan(since, until); err != nil {
		return nil, err
	}
	return evidence.Open(data)
}

func checkSpan(since, until time.Time) error {
	if !until.IsZero() && !since.Before(until) {
		return fmt.Errorf("--since (%s) must be earlier than --until (%s); a duration counts back from now", stamp(since), stamp(until))
	}
	return nil
}

func spanFlags(cmd *cobra.Command, now func() time.Time, since, until *time.Time) {
	flag := func(name, usage string, t *time.Time) {
		cmd.Flags().Func(name, usage, func(text string) (err error) {
			*t, err = parseMoment(text, now())
			return err
		})
	}
	flag("since", "from this `time` on: 2026-05-04T10:00:00Z, 2026-05-04 (UTC), or a while ago, as in 90m or 7d", since)
	flag("until", "before this `time`, written as for --since", until)
}

func parseMoment(text string, now time.Time) (time.Time, error) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 16); err == nil {
			return now.UTC().AddDate(0, 0, -int(n)), nil
		}
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("write a time with its zone (2026-05-04T10:00:00Z), a date (2026-05-04) or how long ago (90m, 7d)")
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// recordFields is the short form of a record. JSON has the digests too.
func recordFields(r audit.Record) string {
	var instance, count string
	if r.Capability == "" { // a call has its ids to go by
		instance = r.Instance
	}
	if r.Count != 0 {
		count = strconv.Itoa(r.Count)
	}
	return fields("caller", r.Caller, "os_user", r.OSUser, "actor", r.Actor, "instance", instance, "capability", r.Capability, "reason", string(r.Reason), "outcome", r.Outcome,
		"count", count, "id", r.ID, "approval", r.ApprovalID, "disclosed", r.Disclosed, "purpose", r.Purpose, "detail", r.Detail)
}

// fields writes name=value for each pair that has a value.
func fields(pairs ...string) string {
	var parts []string
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			parts = append(parts, pairs[i]+"="+word(pairs[i+1]))
		}
	}
	return strings.Join(parts, " ")
}

// word quotes a stranger's text if it could pass for another field or line, or steer a terminal.
func word(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '=' || r == '"' || r == '\\' }) {
		return text
	}
	if quoted := reveal(strconv.Quote(text)); strings.ContainsAny(quoted, ` =\`) {
		return quoted
	}
	return text
}

// quoteUnsafe is word for a sentence that has its line to itself.
func quoteUnsafe(text string) string {
	if strings.ContainsFunc(text, isHidden) {
		return reveal(strconv.Quote(text))
	}
	return text
}
