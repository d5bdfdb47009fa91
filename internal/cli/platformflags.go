package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"irca/gateway"
	"irca/identity"
	"irca/identity/platform"
)

// platformFlags gives the gateway the flags for enrolment without join tokens, and returns what reads them.
func platformFlags(cmd *cobra.Command) func() (gateway.Platforms, error) {
	flags := cmd.Flags()
	api := flags.String("kubernetes-api", "", "`URL` of the API server that checks the tokens of pods")
	ca := flags.String("kubernetes-ca", "", "PEM `file` with the CA of that server")
	token := flags.String("kubernetes-token-file", "", "`file` with the gateway's own token for that server")
	socket := flags.String("spiffe-socket", "", "`path` of the SPIFFE Workload API that vouches for the gateway and checks the SVIDs of sidecars")
	return func() (p gateway.Platforms, err error) {
		switch {
		case *api != "" && *ca != "" && *token != "":
			if p.Kubernetes, err = platform.NewCluster(*api, *ca, platform.TokenFile(*token)); err != nil {
				return p, fmt.Errorf("--kubernetes-api: %w", err)
			}
		case *api+*ca+*token != "":
			return p, errors.New("give --kubernetes-api, --kubernetes-ca and --kubernetes-token-file together")
		}
		if *socket != "" {
			if p.SPIFFE, err = platform.NewWorkloadAPI(*socket); err != nil {
				return p, fmt.Errorf("--spiffe-socket: %w", err)
			}
		}
		return p, nil
	}
}

// attestedFlags is platformFlags for a sidecar.
func attestedFlags(cmd *cobra.Command) func(joinToken string) (identity.Attested, error) {
	flags := cmd.Flags()
	token := flags.String("service-account-token-file", "", "in place of --join: `file` with the pod's projected token")
	socket := flags.String("spiffe-socket", "", "in place of --join: `path` of the SPIFFE Workload API")
	pin := flags.String("gateway-pin", "", "with either: the `pin` that irca gateway-pin prints")
	id := flags.String("gateway-id", "", "with --spiffe-socket, in place of the pin: the gateway's SPIFFE `ID`")
	return func(joinToken string) (a identity.Attested, err error) {
		switch {
		case *token+*socket+*pin+*id == "":
			return a, nil
		case joinToken != "" || (*token == "") == (*socket == ""):
			return a, errors.New("enrol in one way: --join alone, --service-account-token-file with --gateway-pin, or --spiffe-socket with --gateway-id")
		case (*pin == "") == (*id == "") || *id != "" && *socket == "":
			return a, errors.New("say which gateway to trust, with either --gateway-pin or, for --spiffe-socket, --gateway-id")
		case *pin != "":
			if a.Pin, err = identity.ParsePin(*pin); err != nil {
				return a, fmt.Errorf("--gateway-pin: %w", err)
			}
		}
		if file := platform.TokenFile(*token); file != "" {
			if _, err := file.Read(); err != nil {
				return a, fmt.Errorf("--service-account-token-file: %w", err)
			}
			a.Attest = file.Attest
			return a, nil
		}
		api, err := platform.NewWorkloadAPI(*socket)
		if err != nil {
			return a, fmt.Errorf("--spiffe-socket: %w", err)
		}
		if a.Attest = api.Attest; *id != "" {
			expected, err := spiffeid.FromString(*id)
			if err != nil {
				return a, fmt.Errorf("--gateway-id must be a SPIFFE ID, as in spiffe://corp.example/irca/gateway: %w", err)
			}
			a.CheckVoucher = api.VouchersOf(expected)
		}
		return a, nil
	}
}
