package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"irca/gateway"
)

func loginCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login --gateway URL --join TOKEN",
		Short: "Get a named operator's identity on this machine",
		Long: `Make a key that never leaves this machine, and enrol it as the operator that the token names.
Operator commands then need no --data, unless you give one here. The certificate renews itself on use.`,
		Example: `  irca join-token --operator treasurer --data /var/lib/irca    # on the gateway's host
  irca login --gateway https://gateway.example:8470 --join TOKEN`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	url := flags.String("gateway", "", "`URL` of the gateway (also BFA_GATEWAY_URL)")
	token := flags.String("join", "", "`token` from irca join-token --operator")
	data := flags.String("data", defaultLoginDir(), "`directory` for the key")
	require(cmd, "gateway", "join")
	must(cmd.MarkFlagDirname("data"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *data == "" {
			return errors.New("there is no home directory for the key: pass --data")
		}
		name, err := gateway.Login(cmd.Context(), *data, *url, *token, sys.Now)
		if err == nil {
			_, err = fmt.Fprintf(sys.Out, "logged in as operator %s, with a key in %s\n", name, *data)
		}
		return err
	}
	return cmd
}

// defaultLoginDir is empty for a user without a home.
func defaultLoginDir() string {
	config, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(config, "irca", "operator")
}

// operatorDataFlag is dataFlag, which a user who has logged in can leave out.
func operatorDataFlag(cmd *cobra.Command, usage string) *string {
	usage += ", or that of irca login"
	login := defaultLoginDir()
	if login == "" || !gateway.IsLogin(login) {
		return dataFlag(cmd, usage)
	}
	dir := cmd.Flags().String("data", login, usage)
	must(cmd.MarkFlagDirname("data"))
	return dir
}
