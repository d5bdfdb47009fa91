package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/internal/wire"
)

func revokeCommand(sys System) *cobra.Command {
	return denialCommand(sys, wire.PathRevoke, "revoked", &cobra.Command{
		Use:   "revoke KIND NAME --data DIR",
		Short: "Deny something at once, open streams included",
		Long: `Deny something at once, whatever DETs and the policy allow. KIND and NAME are one of:

  det JTI|TOKEN         one token
  instance ID           one sidecar, as caller and as server, or one key of an operator
  node NAME             all its instances; their keys never work again
  capability NODE/NAME  one tool or agent, for every caller
  role NAME             the role no longer counts for anyone
  channel NAME          nor does the channel
  tenant NAME           every call in the tenant
  operator NAME         a named operator; their keys never work again`,
		Example: `  irca revoke node credit-agent --wait --reason "laptop stolen" --data gateway`,
	})
}

func unrevokeCommand(sys System) *cobra.Command {
	return denialCommand(sys, wire.PathUnrevoke, "unrevoked", &cobra.Command{Use: "unrevoke KIND NAME --data DIR", Short: "Lift a revocation"})
}

func denialCommand(sys System, path, done string, cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.ExactArgs(2)
	cmd.ValidArgsFunction = func(_ *cobra.Command, args []string, _ string) (kinds []string, _ cobra.ShellCompDirective) {
		for _, kind := range wire.Kinds() {
			if len(args) == 0 {
				kinds = append(kinds, string(kind))
			}
		}
		return kinds, cobra.ShellCompDirectiveNoFileComp
	}
	change := changeFlags(cmd, sys)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request := wire.RevokeRequest{Kind: wire.Kind(strings.ToLower(args[0])), Name: args[1], Reason: *change.reason, Wait: change.wait()}
		return change.make(cmd.Context(), path, request, done)
	}
	return cmd
}

func rotateCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate --data DIR",
		Short: "Replace the issuing CA and the DET key now",
		Long: `Replace the issuing CA and the DET key now. The gateway does so daily by itself, and no call fails.
With --leaked, every certificate and DET of the old keys is void at once; sidecars get new ones by
themselves, and calls under way are cut.`,
		Args: cobra.NoArgs,
	}
	change := changeFlags(cmd, sys)
	leaked := cmd.Flags().Bool("leaked", false, "void what the old keys signed")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return change.make(cmd.Context(), wire.PathRotate, wire.RotateRequest{Leaked: *leaked, Reason: *change.reason, Wait: change.wait()}, "rotated the issuing CA and the DET key")
	}
	return cmd
}

// A changer runs the commands whose change every sidecar has to hear of.
type changer struct {
	System
	data, reason   *string
	asJSON, awaits *bool
	timeout        *time.Duration
}

func changeFlags(cmd *cobra.Command, sys System) changer {
	return changer{
		System: sys, data: gatewayDataFlag(cmd), asJSON: jsonFlag(cmd), reason: reasonFlag(cmd),
		awaits:  cmd.Flags().Bool("wait", false, "return when every instance enforces it, or exit 1 and name those that do not"),
		timeout: cmd.Flags().Duration("timeout", 10*time.Second, "how long --wait waits"),
	}
}

func (c changer) wait() wire.Wait {
	if !*c.awaits {
		return wire.Wait{}
	}
	return wire.Wait{WaitMillis: c.timeout.Milliseconds()}
}

func (c changer) make(ctx context.Context, path string, request any, done string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, max(*c.timeout, 0)+time.Minute)
	defer cancel()
	var change wire.Change
	if err := gateway.Operate(ctx, *c.data, c.Now, path, request, &change); err != nil {
		return err
	}
	if change.Denial != nil {
		done += " " + plain(change.Denial.String())
	}
	if *c.asJSON {
		err = printJSON(c.Out, change)
	} else {
		fmt.Fprintf(c.Out, "%s, in revision %d\n", done, change.Revision)
		if *c.awaits {
			fmt.Fprintf(c.Out, "%d of %d instances enforce it\n", change.Acknowledged, change.Acknowledged+len(change.Behind))
		}
	}
	if change.Warning != "" {
		fmt.Fprintln(c.Err, "irca: note:", change.Warning)
	}
	if *c.awaits && len(change.Behind) > 0 {
		return fmt.Errorf("these instances have not acknowledged it, and get it when they reconnect:\n  %s", strings.Join(change.Behind, "\n  "))
	}
	return err
}
