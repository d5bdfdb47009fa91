package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"irca/sidecar"
	"irca/sidecar/egress"
	"irca/sidecar/guard"
	"irca/sidecar/ingress"
	"irca/sidecar/upstream"
)

func sidecarCommand(sys System) *cobra.Command {
	var (
		config = sidecar.Config{Now: sys.Now}
		logs   logFlags
		audits auditFlags
	)
	cmd := &cobra.Command{
		Use:   "sidecar --node NODE --gateway URL --data DIR [flags] [-- COMMAND...]",
		Short: "Run one instance of a node, beside its server or agent",
		Long: `Run one instance of a node. As an ingress it protects an MCP server; as an egress it gives
an agent the mesh's tools. It can be both. The first start needs --join; later ones need no token.`,
		Example: `  # protect an HTTP server
  irca sidecar --node bank --gateway https://127.0.0.1:8470 --data bank --join "$TOKEN" \
    --listen 127.0.0.1:8471 --upstream http://127.0.0.1:8000/mcp

  # protect a stdio server
  irca sidecar --node clock ... --listen 127.0.0.1:8473 -- mcp-server-time

  # serve an agent at http://127.0.0.1:8472/mcp
  irca sidecar --node credit-agent ... --egress 127.0.0.1:8472`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected %q: a server's command goes after --", args[0])
			}
			return nil
		},
	}
	data := dataFlag(cmd, "`directory` for this instance's key, ledger and audit log")
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.Node, "node", "", "`name` of the node in the policy (also IRCA_NODE_ID)")
	flags.StringVar(&config.Gateway, "gateway", "", "`URL` of the gateway (also BFA_GATEWAY_URL)")
	flags.StringVar(&config.JoinToken, "join", "", "`token` from irca join-token, for the first start")
	flags.StringSliceVar(&config.Channels, "channels", nil, "use only these of the `channels` that the policy grants")

	flags.StringVar(&config.Listen, "listen", "", "ingress: `address` for mTLS from other nodes")
	flags.StringVar(&config.Advertise, "advertise", "", "ingress: `address` at which they reach it, if that differs")
	flags.StringVar(&config.Upstream, "upstream", "", "ingress: the server's `URL`, or unix:SOCKET[:/PATH]")
	env := flags.StringArray("env", nil, "ingress: `NAME` or NAME=VALUE to pass to the command; it gets few variables otherwise")
	flags.DurationVar(&config.Refresh, "refresh", ingress.DefaultRefresh, "ingress: how often the server's tools are listed")
	flags.IntVar(&config.MaxInFlight, "max-in-flight", guard.DefaultMaxInFlight, "ingress: `requests` that one calling node may have open")

	flags.StringVar(&config.Egress, "egress", "", "egress: loopback `address` or unix:PATH for the agent")
	flags.StringVar(&config.EgressToken, "egress-token", "", "egress: bearer `token` that the agent must send; better set as IRCA_EGRESS_TOKEN")
	stdio := flags.Bool("stdio", false, "egress: serve the agent on standard input and output")
	endpoint := flags.String("endpoint", egress.PathTools, "egress: the `path` that --stdio serves: /mcp, /mcp/all or /mcp/NODE")

	flags.StringVar(&config.AdminListen, "admin-listen", "", "`address` for /healthz and /readyz")
	flags.DurationVar(&config.Drain, "drain", sidecar.DefaultDrain, "how long calls may take to finish after SIGTERM")
	require(cmd, "node", "gateway")
	complete(cmd, "endpoint", egress.PathTools, egress.PathAll)
	logs.register(cmd)
	audits.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if config.Logger, err = logs.logger(sys.Err); err != nil {
			return err
		}
		config.Logger = config.Logger.With("node", config.Node)
		config.DataDir, config.AuditRetention, config.AuditMaxBytes = *data, audits.retention, audits.maxBytes()
		config.Command, config.Env = args, upstream.Environment(sys.Environ, *env)
		if *stdio {
			config.Stdio = &sidecar.Stdio{Path: *endpoint, In: sys.In, Out: sys.Out}
		}
		return sidecar.Run(cmd.Context(), config)
	}
	return cmd
}
