package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"irca/gateway"
)

func gatewayPinCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gateway-pin --data DIR",
		Short: "Print the hash by which a sidecar with no join token recognises this mesh",
		Long:  "Print the hash of the mesh's root certificate, for --gateway-pin. It is no secret, and never changes.",
		Args:  cobra.NoArgs,
	}
	data := gatewayDataFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		pin, err := gateway.Pin(*data)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(sys.Out, pin)
		return err
	}
	return cmd
}
