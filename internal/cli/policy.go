package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"irca/internal/policy"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// maxExplained bounds the arguments that irca policy explain reads, in bytes.
const maxExplained = 16 << 20

func policyCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{Use: "policy", Short: "Check, test and explain a policy file, with no gateway", Args: cobra.NoArgs, RunE: showHelp}
	cmd.AddCommand(policyCheckCommand(sys), policyTestCommand(sys), policyExplainCommand(sys), &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a policy file, for editors",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(sys.Out, policy.Schema())
			return err
		},
	})
	return cmd
}

func policyFileFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("policy", "policy.yaml", "the policy `file`")
}

func loadPolicyFile(path string) (*policy.Policy, error) {
	text, err := policy.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; name it with --policy", err)
	}
	return policy.Parse(path, text)
}

func policyCheckCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "List a policy's errors and likely mistakes, each with its line and fix",
		Long: `List a policy's errors or, if it has none, its likely mistakes. Each has a line, a code and a fix.
The exit status is 1 if the gateway would not load the file.`,
		Args: cobra.MaximumNArgs(1),
	}
	path, asJSON := policyFileFlag(cmd), jsonFlag(cmd)
	strict := cmd.Flags().Bool("strict", false, "exit with status 1 for warnings too")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		file := append(args, *path)[0]
		text, err := policy.ReadFile(file)
		if err != nil {
			return err
		}
		problems, digest := policy.Check(text), ""
		failed := slices.ContainsFunc(problems, func(p policy.Problem) bool { return *strict || !p.Warning })
		if loaded, err := policy.Parse(file, text); err == nil {
			digest = loaded.Digest
		}
		if *asJSON {
			err = printJSON(sys.Out, struct {
				File     string           `json:"file"`
				OK       bool             `json:"ok"`
				Digest   string           `json:"digest,omitzero"`
				Problems []policy.Problem `json:"problems"`
			}{file, !failed, digest, problems})
		} else {
			printProblems(sys.Out, file, digest, problems)
		}
		if err == nil && failed {
			return errReported
		}
		return err
	}
	return cmd
}

func printProblems(w io.Writer, file, digest string, problems []policy.Problem) {
	for _, p := range problems {
		severity := "error"
		if p.Warning {
			severity = "warning"
		}
		fmt.Fprintf(w, "%s: %s [%s]: %s\n  fix: %s\n", p.Where(file), severity, p.Code, plain(p.Message), plain(p.Fix))
	}
	if digest != "" {
		fmt.Fprintf(w, "%s is valid: %s\n", file, digest)
	}
}

func policyExplainCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain CALLER NODE/NAME [JSON]",
		Short: "Say whether a node may make a call, and which lines decide it",
		Long: `Say whether a node may make a call, and which lines decide it. JSON is the call's arguments, or -
for standard input. It reads only the file, so it knows nothing of what is registered, pinned or revoked.`,
		Example:           `  irca policy explain credit-agent bank/transfer '{"amount": 5000}'`,
		Args:              cobra.RangeArgs(2, 3),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var q policy.Question
	path, asJSON := policyFileFlag(cmd), jsonFlag(cmd)
	cmd.Flags().StringVar(&q.Actor, "actor", "", "the `name` of the person for whom the call is made")
	cmd.Flags().StringVar(&q.Purpose, "purpose", "", "the call's stated purpose")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		q.From = args[0]
		q.To, err = policy.ParseTarget(args[1])
		if err = cmp.Or(wire.CheckName(q.From), err); err != nil {
			return err
		}
		if len(args) > 2 {
			text, err := argumentOrInput(args[2:], sys.In, maxExplained)
			if err != nil {
				return err
			}
			if q.Arguments, err = strictjson.Parse(text); q.Arguments.Kind() != strictjson.Object {
				return errors.Join(errors.New(`the arguments must be one JSON object, as in '{"amount": 5}'`), err)
			}
		}
		p, err := loadPolicyFile(*path)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(sys.Out, p.Explain(q))
		}
		return printPolicyAnswer(sys.Out, *path, p.Explain(q))
	}
	return cmd
}

func printPolicyAnswer(w io.Writer, file string, x policy.Explanation) error {
	fmt.Fprintln(w, plain(x.String()))
	for _, f := range x.Recorded {
		fmt.Fprintln(w, "recorded, not enforced:", plain(f.String()))
	}
	t := newTable(w)
	for _, step := range x.Steps {
		var lines []string
		for _, line := range step.Lines {
			lines = append(lines, strconv.Itoa(line))
		}
		where := "by default"
		if len(lines) > 0 {
			where = file + ":" + strings.Join(lines, ",")
		}
		fmt.Fprint(t, "  ")
		t.row(step.Topic, where, step.Text)
	}
	return t.Flush()
}

// A caseResult is a line of irca policy test --json.
type caseResult struct {
	File     string             `json:"file"`
	Line     int                `json:"line"`
	Name     string             `json:"name"`
	OK       bool               `json:"ok"`
	Mismatch string             `json:"mismatch,omitzero"`
	Answer   policy.Explanation `json:"answer"`
}

func policyTestCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test CASES...",
		Short: "Check that a policy decides the calls in a file as the file expects",
		Long: `Check that a policy decides calls as expected. The exit status is 1 if any case fails. A file of cases:

  cases:
    - {from: credit-agent, call: bank/transfer, args: {amount: 5000}, expect: approval}

expect is allow, approval, deny, hidden or unknown.`,
		Args: cobra.MinimumNArgs(1),
	}
	path, asJSON := policyFileFlag(cmd), jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, files []string) error {
		results, err := runCases(*path, files)
		if err != nil {
			return err
		}
		failures := slices.DeleteFunc(slices.Clone(results), func(r caseResult) bool { return r.OK })
		if *asJSON {
			err = printJSON(sys.Out, results)
		} else {
			for _, r := range failures {
				fmt.Fprintf(sys.Out, "%s:%d: %s: %s\n", r.File, r.Line, plain(r.Name), plain(r.Mismatch))
				err = cmp.Or(err, printPolicyAnswer(sys.Out, *path, r.Answer))
				fmt.Fprintln(sys.Out)
			}
			fmt.Fprintf(sys.Out, "%d passed, %d failed\n", len(results)-len(failures), len(failures))
		}
		if err == nil && len(failures) > 0 {
			return errReported
		}
		return err
	}
	return cmd
}

func runCases(policyFile string, files []string) (results []caseResult, err error) {
	p, err := loadPolicyFile(policyFile)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		cases, err := policy.ReadCases(file)
		if err != nil {
			return nil, err
		}
		for _, c := range cases {
			answer, mismatch := c.Run(p)
			results = append(results, caseResult{file, c.Line, c.Name, mismatch == "", mismatch, answer})
		}
	}
	return results, nil
}
