package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/gateway/approval"
	"irca/internal/resident"
	"irca/internal/wire"
)

func gatewayCommand(sys System) *cobra.Command {
	var (
		config  = gateway.Config{Now: sys.Now}
		logs    logFlags
		audits  auditFlags
		finding searchFlags
		shared  databaseFlags
	)
	cmd := &cobra.Command{
		Use:   "gateway --data DIR --policy FILE",
		Short: "Run the control plane",
		Long: `Run the control plane: enrolment, discovery, the minting of DETs and xDS, on one port.
The policy file is reloaded when it changes, and a bad edit keeps the old policy.`,
		Example: "  irca gateway --data /var/lib/irca --policy policy.yaml --listen :8470",
		Args:    cobra.NoArgs,
	}
	data := dataFlag(cmd, "`directory` for the audit log and, without --database, the store and the keys")
	flags := cmd.Flags()
	flags.StringVar(&config.PolicyFile, "policy", "", "the policy `file`")
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:8470", "`address` that sidecars connect to")
	flags.StringVar(&config.AdminListen, "admin-listen", "", "`address` for /healthz, /readyz, /metrics and the dashboard")
	metricsTokenFlag(cmd, &config.MetricsTokenFile)
	flags.StringSliceVar(&config.Hosts, "host", nil, "further host `names` for the gateway's certificate, which curl checks")
	flags.DurationVar(&config.SVIDLifetime, "svid-ttl", gateway.DefaultSVIDLifetime, "life of a certificate, which is renewed halfway")
	flags.DurationVar(&config.ApprovalLifetime, "approval-ttl", approval.DefaultLifetime, "how long a call waits for approval, and an approval for its call")
	flags.DurationVar(&config.ChainLifetime, "chain-ttl", wire.DefaultChainLifetime, "how long after its first call a chain of calls may still grow")
	webhook := flags.String("approval-webhook", "", "`URL` that is told of each call that waits for approval")
	webhookSecret := flags.String("approval-webhook-secret", "", "`file` with the secret that signs what it is told")
	require(cmd, "policy")
	must(cmd.MarkFlagFilename("policy", "yaml", "yml"))
	logs.register(cmd)
	audits.register(cmd)
	finding.register(cmd)
	httpsFlags(cmd, "--admin-listen: ", &config.AdminHTTPS)
	platforms := platformFlags(cmd)
	shared.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if config.Logger, err = logs.logger(sys.Err); err != nil {
			return err
		}
		if config.ChainLifetime < time.Second || config.ChainLifetime > wire.MaxChainLifetime {
			return fmt.Errorf("--chain-ttl must be between 1s and %v", wire.MaxChainLifetime)
		}
		if config.AdminHTTPS.IsSet() && config.AdminListen == "" {
			return errors.New("--acme-domain and --https-cert are for the dashboard, which needs --admin-listen")
		}
		if err := config.AdminHTTPS.Validate(); err != nil {
			return err
		}
		if config.ApprovalWebhook, err = approval.NewWebhook(*webhook, *webhookSecret); err != nil {
			return err
		}
		if config.Database, err = shared.database(sys); err != nil {
			return err
		}
		if config.Platforms, err = platforms(); err != nil {
			return err
		}
		if config.Search, err = finding.config(sys, *data); err != nil {
			return err
		}
		config.DataDir, config.AuditRetention, config.AuditMaxBytes = *data, audits.retention, audits.maxBytes()
		config.Ready = func(string) { resident.SettleHub() }
		return gateway.Run(cmd.Context(), config)
	}
	return cmd
}
