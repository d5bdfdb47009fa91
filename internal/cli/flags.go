package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"irca/internal/audit"
)

// protocolVariables are the IRC-A protocol's own names for two flags.
var protocolVariables = map[string]string{"node": "IRCA_NODE_ID", "gateway": "BFA_GATEWAY_URL"}

// applyEnvironment fills each flag that was not given from its variable.
func applyEnvironment(cmd *cobra.Command, environ []string) (err error) {
	values := map[string]string{}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = strings.TrimSpace(value)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		for _, name := range []string{"IRCA_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")), protocolVariables[flag.Name]} {
			if err != nil || flag.Changed || name == "" || values[name] == "" || flag.Name == "help" || flag.Name == "version" {
				continue
			}
			if err = cmd.Flags().Set(flag.Name, values[name]); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	return err
}

// must is for mistakes in this package's own declarations.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func require(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		must(cmd.MarkFlagRequired(name))
	}
}

func complete(cmd *cobra.Command, flag string, choices ...string) {
	must(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

func dataFlag(cmd *cobra.Command, usage string) *string {
	dir := cmd.Flags().String("data", "", usage)
	require(cmd, "data")
	must(cmd.MarkFlagDirname("data"))
	return dir
}

func gatewayDataFlag(cmd *cobra.Command) *string {
	return operatorDataFlag(cmd, "data `directory` of the running gateway")
}

func reasonFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("reason", "", "`text` for the audit log that says why")
}

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

// auditFlags bound an audit log.
type auditFlags struct {
	retention time.Duration
	maxMiB    uint32
}

func (f *auditFlags) register(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&f.retention, "audit-retention", audit.DefaultRetention, "how long audit records are kept")
	cmd.Flags().Uint32Var(&f.maxMiB, "audit-max-mib", audit.DefaultMaxBytes>>20, "`size` of an audit log, past which its oldest records go")
}

func (f *auditFlags) maxBytes() int64 { return int64(f.maxMiB) << 20 }
