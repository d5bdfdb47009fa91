package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"irca/identity"
	"irca/internal/api"
	"irca/internal/inject"
	"irca/internal/textfile"
)

func injectCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inject FILE --image IMAGE --gateway URL --gateway-pin PIN [flags] [-- SIDECAR FLAGS...]",
		Short: "Print a Kubernetes manifest with a sidecar added to its workload",
		Long: `Print a Kubernetes manifest with a sidecar added to its workload and, for a server, a NetworkPolicy
that lets callers in through the sidecar alone. FILE is not changed, and may be - for standard input.`,
		Example: `  irca inject bank.yaml --upstream http://127.0.0.1:8000/mcp ... | kubectl apply -f -
  irca inject agent.yaml --egress --node credit-agent ... | kubectl apply -f -`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
	}
	var o inject.Options
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Image, "image", "", "irca's container `image`")
	flags.StringVar(&o.Gateway, "gateway", "", "`URL` at which pods reach the gateway")
	pin := flags.String("gateway-pin", "", "the `pin` that irca gateway-pin prints")
	flags.StringVar(&o.Workload, "workload", "", "its `name` or KIND/NAME, if FILE has several")
	flags.StringVar(&o.Node, "node", "", "`name` of the node in the policy (default: the workload's)")
	flags.StringVar(&o.Upstream, "upstream", "", "protect the pod's server at this `URL`")
	flags.IntSliceVar(&o.OpenPorts, "open-port", nil, "further TCP `ports` that the NetworkPolicy leaves open")
	flags.BoolVar(&o.Egress, "egress", false, "serve the pod's agent at http://127.0.0.1:8472/mcp")
	require(cmd, "image", "gateway", "gateway-pin")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if o.Pin, err = identity.ParsePin(*pin); err != nil {
			return fmt.Errorf("--gateway-pin: %w", err)
		}
		if err := checkInjection(o); err != nil {
			return err
		}
		path := args[0]
		if o.Flags = args[1:]; path == "-" {
			path = "/dev/stdin"
		}
		manifest, err := textfile.Read(path, inject.MaxManifest)
		if err != nil {
			return err
		}
		result, err := inject.Inject(manifest, o)
		if err != nil {
			return fmt.Errorf("%s: %s", path, plain(err.Error()))
		}
		fmt.Fprintf(sys.Err, "The policy must have, under the node %s: service_accounts: [%s]\n", result.Node, plain(cmp.Or(result.Namespace, "NAMESPACE")+"/"+result.ServiceAccount))
		_, err = io.WriteString(sys.Out, result.Manifest)
		return err
	}
	return cmd
}

func checkInjection(o inject.Options) error {
	if _, err := api.Address(o.Gateway); err != nil {
		return fmt.Errorf("--gateway: %w", err)
	}
	server, err := url.Parse(o.Upstream)
	switch {
	case o.Upstream == "" && !o.Egress:
		return errors.New("give --upstream URL to protect the pod's server, --egress to serve its agent, or both")
	case o.Upstream == "" && len(o.OpenPorts) > 0:
		return errors.New("--open-port needs --upstream: an agent alone gets no NetworkPolicy")
	case o.Upstream != "" && (err != nil || server.Host == "" || server.Scheme != "http" && server.Scheme != "https"):
		return fmt.Errorf("--upstream %q: write the server's URL inside the pod, as in http://127.0.0.1:8000/mcp", o.Upstream)
	case slices.ContainsFunc(o.OpenPorts, func(port int) bool { return port < 1 || port > math.MaxUint16 || fmt.Sprint(port) == server.Port() }):
		return errors.New("--open-port takes ports from 1 to 65535, and not the server's, which would be a way around the sidecar")
	}
	return nil
}
