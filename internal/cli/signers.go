package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"irca/gateway/evidence"
)

func auditSignersCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "signers DIGEST --data DIR",
		Short:             "Say which instances signed a definition, and verify their signatures",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	data, asJSON := dataFlag(cmd, "the gateway's `directory`"), jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		digest := "sha256:" + strings.TrimPrefix(strings.ToLower(strings.TrimSpace(args[0])), "sha256:")
		logs, err := evidence.Open(*data)
		if err != nil {
			return err
		}
		signers, err := logs.Signers(digest)
		switch {
		case err != nil:
			return err
		case len(signers) == 0:
			return fmt.Errorf("no signed catalogue in %s has %s: pass a definition's whole digest, and the gateway's --data", *data, word(digest))
		case *asJSON:
			err = printJSON(sys.Out, signers)
		default:
			err = printSigners(sys.Out, signers)
		}
		if slices.ContainsFunc(signers, func(s evidence.Signer) bool { return !s.Valid }) {
			return errors.New(`a signature does not verify, so records were changed or pruned: run "irca audit verify"`)
		}
		return err
	}
	return cmd
}

func printSigners(w io.Writer, signers []evidence.Signer) error {
	t := newTable(w, "TIME", "NODE", "INSTANCE", "KEY", "SIGNATURE")
	for _, s := range signers {
		verdict := "INVALID"
		if s.Valid {
			verdict = "verified"
		}
		t.row(s.Time.Format(time.RFC3339), s.Node, s.Instance, s.Key, verdict)
	}
	return t.Flush()
}
