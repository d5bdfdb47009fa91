package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"irca/internal/resident"
	"irca/sidecar"
	"irca/sidecar/chain"
	"irca/sidecar/egress"
	"irca/sidecar/guard"
	"irca/sidecar/ingress"
	"irca/sidecar/upstream"
)

func sidecarCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sidecar --node NODE --gateway URL --data DIR [flags] [-- COMMAND...]",
		Short: "Run one instance of a node, beside its server or agent",
		Long: `Run one instance of a node. As an ingress it protects an MCP server or an A2A agent; as an egress it
gives an agent the mesh's tools and agents. It can be both. The first start needs --join, unless
Kubernetes or SPIRE vouches for the node; later ones need no token.`,
		Example: `  # protect an HTTP server
  irca sidecar --node bank --gateway https://127.0.0.1:8470 --data bank --join "$TOKEN" \
    --listen 127.0.0.1:8471 --upstream http://127.0.0.1:8000/mcp

  # protect a stdio server
  irca sidecar --node clock ... --listen 127.0.0.1:8473 -- mcp-server-time

  # protect a remote server, whose token only this sidecar has
  irca sidecar --node crm ... --listen 127.0.0.1:8474 --upstream https://crm.example/mcp --bearer-file token

  # protect an A2A agent
  irca sidecar --node compliance ... --listen 127.0.0.1:8475 --upstream http://127.0.0.1:9999 --protocol a2a

  # serve an agent at http://127.0.0.1:8472/mcp, and at /a2a/NODE
  irca sidecar --node credit-agent ... --egress 127.0.0.1:8472`,
	}
	configure := sidecarFlags(cmd, sys)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, err := configure(args)
		if err != nil {
			return err
		}
		config.Ready = func(sidecar.Addresses) { resident.Settle() }
		return sidecar.Run(cmd.Context(), config)
	}
	return cmd
}

// sidecarFlags gives cmd a sidecar's flags and arguments, and returns what reads them.
func sidecarFlags(cmd *cobra.Command, sys System) func(args []string) (sidecar.Config, error) {
	var (
		config = sidecar.Config{Now: sys.Now}
		logs   logFlags
		audits auditFlags
	)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
			return fmt.Errorf("unexpected %q: a server's command goes after --", args[0])
		}
		return nil
	}
	data := dataFlag(cmd, "`directory` for this instance's key, ledger and audit log")
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.Node, "node", "", "`name` of the node in the policy (also IRCA_NODE_ID)")
	flags.StringVar(&config.Gateway, "gateway", "", "`URL` of the gateway, or several with commas between them (also BFA_GATEWAY_URL)")
	flags.StringVar(&config.JoinToken, "join", "", "`token` from irca join-token, for the first start")
	attested := attestedFlags(cmd)
	flags.StringSliceVar(&config.Channels, "channels", nil, "use only these of the `channels` that the policy grants")

	flags.StringVar(&config.Listen, "listen", "", "ingress: `address` for mTLS from other nodes")
	flags.StringVar(&config.Advertise, "advertise", "", "ingress: `address` at which they reach it, if that differs")
	flags.StringVar(&config.ExtProc, "ext-proc", "", "ingress: leave --listen to an Envoy, and check its requests at this `address`: unix:PATH or loopback")
	configureServer := serverFlags(cmd, sys, "ingress: ", &config)
	flags.IntVar(&config.MaxChildren, "max-children", upstream.DefaultMaxChildren, "ingress: `processes` of the command, or HTTP+SSE connections; one caller gets half")
	flags.DurationVar(&config.Refresh, "refresh", ingress.DefaultRefresh, "ingress: how often the server's tools are listed")
	flags.StringVar(&config.InspectBearerFile, "inspect-bearer-file", "", "ingress: `file` with a token for the inspection services that the policy names")
	flags.IntVar(&config.MaxInFlight, "max-in-flight", guard.DefaultMaxInFlight, "ingress: `requests` that one calling node may have open")
	flags.BoolVar(&config.Delegates, "delegates", false, "ingress: the server calls the mesh through an egress in another process")
	flags.IntVar(&config.MaxDelegations, "max-delegations", 0, fmt.Sprintf("ingress: `calls` that one node may have in flight at a server that delegates (default %d for an agent or with --delegates, else no cap)", chain.DefaultMaxOpen))

	flags.StringVar(&config.Egress, "egress", "", "egress: loopback `address` or unix:PATH for the agent")
	flags.StringVar(&config.EgressToken, "egress-token", "", "egress: bearer `token` that the agent must send; better set as IRCA_EGRESS_TOKEN")
	flags.StringVar(&config.Ingress, "ingress", "", "egress: `address` of this node's ingress, if that is another process")
	stdio := flags.Bool("stdio", false, "egress: serve the agent on standard input and output")
	endpoint := flags.String("endpoint", egress.PathTools, "egress: the `path` that --stdio serves: /mcp, /mcp/all or /mcp/NODE")
	oauthFlags(cmd, "outside clients: ", &config.OAuth)
	httpsFlags(cmd, "outside clients: ", &config.HTTPS)

	flags.StringVar(&config.AdminListen, "admin-listen", "", "`address` for /healthz, /readyz and /metrics")
	metricsTokenFlag(cmd, &config.MetricsTokenFile)
	flags.DurationVar(&config.Drain, "drain", sidecar.DefaultDrain, "how long calls may take to finish after SIGTERM")
	require(cmd, "node", "gateway")
	complete(cmd, "endpoint", egress.PathTools, egress.PathAll)
	logs.register(cmd)
	audits.register(cmd)
	return func(args []string) (_ sidecar.Config, err error) {
		if config.Logger, err = logs.logger(sys.Err); err != nil {
			return config, err
		}
		if config.Attested, err = attested(config.JoinToken); err != nil {
			return config, err
		}
		config.Logger = config.Logger.With("node", config.Node)
		config.DataDir, config.AuditRetention, config.AuditMaxBytes = *data, audits.retention, audits.maxBytes()
		if *stdio {
			config.Stdio = &sidecar.Stdio{Path: *endpoint, In: sys.In, Out: sys.Out}
		}
		err = configureServer(args)
		return config, err
	}
}

// serverFlags gives cmd the flags that name a server, and returns what completes config from them.
func serverFlags(cmd *cobra.Command, sys System, role string, config *sidecar.Config) func(args []string) error {
	flags := cmd.Flags()
	flags.StringVar(&config.Upstream, "upstream", "", role+"the server's `URL`, or unix:SOCKET[:/PATH]")
	flags.StringVar(&config.Protocol, "protocol", sidecar.ProtocolMCP, role+"`protocol` that the server speaks: mcp or a2a")
	complete(cmd, "protocol", sidecar.ProtocolMCP, sidecar.ProtocolA2A)
	bearerFile := flags.String("bearer-file", "", role+"`file` with a token to send to the server as Authorization: Bearer")
	headerFiles := flags.StringArray("header-file", nil, role+"`NAME=FILE`, a header for the server and the file with its value")
	flags.StringVar(&config.CAFile, "upstream-ca", "", role+"PEM `file` with the CA of an https server, in place of the system's")
	flags.BoolVar(&config.SSE, "sse", false, role+"the server speaks the old HTTP+SSE transport, which is otherwise found out")
	env := flags.StringArray("env", nil, role+"`NAME` or NAME=VALUE to pass to the command; it gets few variables otherwise")
	flags.StringArrayVar(&config.EnvFiles, "env-file", nil, role+"dotenv `file` with variables for the command")
	user := flags.String("user", "", role+"run the command as this `user`: NAME, UID or UID:GID")
	return func(args []string) (err error) {
		environ := sys.Environ
		if *user != "" {
			if config.User, err = upstream.LookupUser(*user); err != nil {
				return fmt.Errorf("--user: %w", err)
			}
			environ = slices.Concat(environ, config.User.Environ())
		}
		config.Command, config.Env = args, upstream.Environment(environ, *env)
		config.HeaderFiles, err = parseHeaderFiles(*bearerFile, *headerFiles)
		return err
	}
}

// parseHeaderFiles quotes no flag, which by mistake may hold the secret itself.
func parseHeaderFiles(bearerFile string, specs []string) (files []upstream.HeaderFile, err error) {
	if bearerFile != "" {
		files = append(files, upstream.HeaderFile{Name: "Authorization", Prefix: "Bearer ", Path: bearerFile})
	}
	for _, spec := range specs {
		name, path, _ := strings.Cut(spec, "=")
		if path == "" || strings.ContainsAny(name, ": ") {
			return nil, errors.New("--header-file takes NAME=FILE, as in X-Api-Key=/run/secrets/key")
		}
		if slices.ContainsFunc(files, func(f upstream.HeaderFile) bool { return strings.EqualFold(f.Name, name) }) {
			return nil, fmt.Errorf("header %s is given twice: keep one of its --bearer-file and --header-file flags", name)
		}
		files = append(files, upstream.HeaderFile{Name: name, Path: path})
	}
	return files, nil
}
