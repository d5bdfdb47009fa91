package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"irca/identity/det"
	"irca/internal/strictjson"
)

func detCommand(sys System) *cobra.Command {
	inspect := &cobra.Command{
		Use:               "inspect [TOKEN]",
		Short:             "Decode a DET, from the argument or standard input, without verifying it",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(inspect)
	inspect.RunE = func(_ *cobra.Command, args []string) error {
		token, err := argumentOrInput(args, sys.In, 2*det.MaxTokenLength)
		if err != nil {
			return err
		}
		claims, keyID, err := det.Inspect(strings.TrimSpace(string(token)))
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(sys.Out, struct {
				KeyID    string         `json:"kid"`
				Verified bool           `json:"verified"`
				Claims   jsontext.Value `json:"claims"`
			}{keyID, false, claims})
		}
		parsed, err := strictjson.Parse(claims)
		if err != nil {
			return err
		}
		t := newTable(sys.Out)
		for name, value := range parsed.Members() {
			if value.Kind() == strictjson.String {
				t.row(name, value.Text())
			} else {
				t.row(name, string(value.Raw()))
			}
		}
		t.row("kid", keyID)
		fmt.Fprintln(t, "\nThe signature was not verified.")
		return t.Flush()
	}
	cmd := &cobra.Command{Use: "det", Short: "Look into delegated execution tokens", Args: cobra.NoArgs, RunE: showHelp}
	cmd.AddCommand(inspect)
	return cmd
}

// showHelp makes a parent command runnable, so that a misspelt subcommand is an error.
func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

// argumentOrInput returns the first argument or, if there is none or it is "-", standard input.
func argumentOrInput(args []string, in io.Reader, limit int64) ([]byte, error) {
	if len(args) > 0 && args[0] != "-" {
		return []byte(args[0]), nil
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("the input is larger than %d bytes", limit)
	}
	return text, err
}
