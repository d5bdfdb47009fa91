package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"irca/xds/envoy"
)

func envoyConfigCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "envoy-config --ext-proc ADDR [--filter]",
		Short: "Print the configuration of an Envoy in front of a sidecar",
		Long: `Print the bootstrap of an Envoy that does the proxying for irca sidecar --ext-proc. It holds no
secret: Envoy gets its certificates from the sidecar, and its listener, route and cluster from the gateway.`,
		Example: `  irca envoy-config --ext-proc unix:/run/irca/bank.sock > envoy.yaml
  envoy -c envoy.yaml`,
		Args: cobra.NoArgs,
	}
	address := cmd.Flags().String("ext-proc", "", "the sidecar's `address` of that name")
	filter := cmd.Flags().Bool("filter", false, "print only the HTTP filters and their cluster, for an Envoy with another control plane")
	require(cmd, "ext-proc")
	cmd.RunE = func(*cobra.Command, []string) error {
		build := envoy.Bootstrap
		if *filter {
			build = envoy.Filters
		}
		config, err := build(*address)
		if err != nil {
			return fmt.Errorf("--ext-proc: %w", err)
		}
		out := yaml.NewEncoder(sys.Out)
		out.SetIndent(2)
		if err := out.Encode(config); err != nil {
			return err
		}
		return out.Close()
	}
	return cmd
}
