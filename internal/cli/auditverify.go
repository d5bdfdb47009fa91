package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/gateway/evidence"
	"irca/internal/wire"
)

func auditVerifyCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify (--data DIR | FILE)",
		Short: "Check that no log was changed, and say where one was",
		Long: `Check the chain and the signatures of each log in a data directory, or in an exported FILE
("-" is standard input). The exit status is 1 if anything is wrong.

Each log's key is held against --pin, or else against the store in --database or in a gateway's --data.
Without either, a log is checked only against the key that it names itself.`,
		Example: `  irca audit verify --data /var/lib/irca
  irca audit verify may.jsonl --pin gateway=KEY --pin bank.5f0c2a9e71d3b846=KEY`,
		Args: cobra.MaximumNArgs(1),
	}
	data, asJSON := cmd.Flags().String("data", "", auditDataUsage), jsonFlag(cmd)
	must(cmd.MarkFlagDirname("data"))
	pins := cmd.Flags().StringToString("pin", nil, "a log that must be there and the key that must sign it, as `NAME=KEY`")
	var shared databaseFlags
	shared.register(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *data == "" && len(args) == 0 {
			return errors.New("give --data DIR, or a file from `irca audit export`")
		}
		trust := evidence.Trust{Pins: *pins}
		for name, key := range trust.Pins {
			if trust.Pins[name] = strings.ToLower(key); !wire.IsHex(trust.Pins[name], 64) {
				return fmt.Errorf("--pin %s: a key is 64 hexadecimal digits, as this command prints it", name)
			}
		}
		database, err := shared.database(sys)
		if err != nil {
			return err
		}
		if *data != "" || database != nil {
			keys, err := gateway.OpenAuditKeys(*data, database, sys.Now)
			if err != nil {
				return fmt.Errorf("read the keys from the store (to do without it, verify an export): %w", err)
			} else if keys != nil {
				defer keys.Close()
				trust.Store = keys.Of
			}
		}
		report, err := verifyLogs(*data, args, sys.In, trust)
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(sys.Out, report)
		} else {
			err = printReport(sys.Out, report)
		}
		if len(args) == 0 && gateway.IsShared(*data) {
			fmt.Fprintln(sys.Err, "These are the logs of one gateway. If the mesh has others, verify theirs too: a sidecar's latest records may be there.")
		}
		if err == nil && !report.OK {
			return errReported
		}
		return err
	}
	return cmd
}

func verifyLogs(data string, args []string, in io.Reader, trust evidence.Trust) (evidence.Report, error) {
	if len(args) == 0 {
		logs, err := evidence.Open(data)
		return logs.Verify(trust), err
	}
	if args[0] != "-" {
		f, err := os.Open(args[0])
		if err != nil {
			return evidence.Report{}, err
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.IsDir() {
			return evidence.Report{}, fmt.Errorf("%s is a directory: write --data %[1]s", args[0])
		}
		in = f
	}
	return evidence.VerifyExport(in, trust), nil
}

func printReport(w io.Writer, report evidence.Report) error {
	t := newTable(w)
	if len(report.Logs) > 0 {
		t.row("LOG", "KIND", "SEQ", "SIGNED TO", "RECORDS", "KEY", "KEY CHECKED BY")
	}
	problems, unchecked := report.Problems, false
	for _, log := range report.Logs {
		kind := "original"
		if log.Mirror {
			kind = "mirror"
		}
		if log.Excerpt {
			kind += ", excerpt"
		}
		t.row(log.Name, kind, fmt.Sprintf("%d-%d", log.First, log.Last), strconv.FormatUint(log.Signed, 10), strconv.FormatUint(log.Records, 10), log.Key, log.CheckedBy)
		unchecked = unchecked || log.CheckedBy == ""
		for _, d := range log.Damage {
			if d.ExportLine > 0 {
				problems = append(problems, fmt.Sprintf("export:%d: %v", d.ExportLine, d))
			} else {
				problems = append(problems, d.Error())
			}
		}
	}
	switch {
	case !report.OK:
		fmt.Fprintln(t, "\nThe logs do NOT verify:")
	case unchecked:
		fmt.Fprintln(t, "\nEvery log verifies under the key that it names. To check the keys, pass --pin NAME=KEY.")
	default:
		fmt.Fprintln(t, "\nEvery log verifies.")
	}
	for _, problem := range problems {
		fmt.Fprintln(t, " ", quoteUnsafe(problem))
	}
	return t.Flush()
}
