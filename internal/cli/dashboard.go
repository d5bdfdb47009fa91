package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/gateway/dashboard"
	"irca/internal/wire"
)

func dashboardCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dashboard --data DIR",
		Short: "Print a link to the gateway's read-only dashboard",
		Long: `Print a link to the dashboard that the gateway serves on its --admin-listen. The link carries a
credential: whoever has it sees all that the right "view" shows, until it expires or you lose that right.`,
		Example: `  irca dashboard --data /var/lib/irca
  curl -H "Authorization: Bearer $(irca dashboard --token-only --data /var/lib/irca)" http://127.0.0.1:8473/topology`,
		Args: cobra.NoArgs,
	}
	data, asJSON, flags := gatewayDataFlag(cmd), jsonFlag(cmd), cmd.Flags()
	ttl := flags.Duration("ttl", dashboard.DefaultLinkLifetime, "how long the link works")
	base := flags.String("url", "", "`URL` at which your browser reaches --admin-listen, if through a tunnel or a proxy")
	tokenOnly := flags.Bool("token-only", false, "print only the credential")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if u, err := url.Parse(*base); *base != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(*base, "?#")) {
			return fmt.Errorf("--url must be like http://localhost:8473, not %q", *base)
		}
		var link wire.Link
		err := gateway.Operate(cmd.Context(), *data, sys.Now, wire.PathLink, wire.LinkRequest{TTLSeconds: int64(*ttl / time.Second)}, &link)
		switch link.URL = cmp.Or(strings.TrimRight(*base, "/"), link.URL); {
		case err != nil:
		case *asJSON:
			err = printJSON(sys.Out, link)
		case *tokenOnly:
			_, err = fmt.Fprintln(sys.Out, link.Token)
		case link.URL == "":
			err = errors.New("--admin-listen is a Unix socket: say with --url where your browser reaches it")
		default:
			_, err = fmt.Fprintln(sys.Out, link)
		}
		return err
	}
	return cmd
}
