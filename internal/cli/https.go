package cli

import (
	"github.com/spf13/cobra"

	"irca/internal/https"
	"irca/sidecar/oauth"
)

// httpsFlags gives cmd the flags for the certificate of one listener, whose role starts each line of help.
func httpsFlags(cmd *cobra.Command, role string, config *https.Config) {
	flags := cmd.Flags()
	flags.StringVar(&config.ACME.Domain, "acme-domain", "", role+"serve HTTPS for this host `name`, whose port 443 must lead here")
	flags.StringVar(&config.ACME.Email, "acme-email", "", role+"`address` of your account at the ACME authority")
	flags.BoolVar(&config.ACME.AgreesTerms, "acme-agree-terms", false, role+"you agree to the authority's terms of service")
	flags.StringVar(&config.ACME.Directory, "acme-directory", "", role+"`URL` of the authority, if it is not Let's Encrypt")
	flags.StringVar(&config.ACME.CAFile, "acme-ca", "", role+"PEM `file` with the CA of that URL, in place of the system's")
	flags.StringVar(&config.CertFile, "https-cert", "", role+"serve HTTPS with the chain in this PEM `file`, which may change")
	flags.StringVar(&config.KeyFile, "https-key", "", role+"PEM `file` with its key")
}

// oauthFlags gives cmd the flags of an egress for outside clients.
func oauthFlags(cmd *cobra.Command, role string, config *oauth.Config) {
	flags := cmd.Flags()
	flags.StringVar(&config.Issuer, "oauth-issuer", "", role+"serve the users who have a token from the OpenID Connect provider at this `URL`")
	flags.StringSliceVar(&config.Scopes, "oauth-scope", nil, role+"`scopes` that each token must have")
	flags.StringVar(&config.CAFile, "oauth-ca", "", role+"PEM `file` with the CA of the provider, in place of the system's")
	flags.StringVar(&config.PublicURL, "public-url", "", role+"`URL` at which clients reach the egress, if not that of --acme-domain")
}
