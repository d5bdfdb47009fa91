package policy

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
)

// A namespace is a DNS label, and the name of a ServiceAccount a DNS subdomain.
var serviceAccountName = regexp.MustCompile(`^[a-z0-9-]{1,63}/[a-z0-9.-]{1,253}$`)

func serviceAccount(s string) (string, error) {
	if !serviceAccountName.MatchString(s) {
		return "", fmt.Errorf("%.80q is not one ServiceAccount; write NAMESPACE/NAME in lower case, as in finance/bank", s)
	}
	return s, nil
}

func spiffeID(s string) (string, error) {
	if id, err := spiffeid.FromString(s); err != nil || id.Path() == "" {
		return "", fmt.Errorf("%.80q is not one workload's SPIFFE ID; write it in full, as in spiffe://corp.example/finance/bank", s)
	}
	return s, nil
}

// Enrols reports whether a workload may enrol as a node without a join token. The
// workload is a ServiceAccount or a SPIFFE ID, which cannot be spelt alike.
func (p *Policy) Enrols(node, workload string) bool {
	return slices.ContainsFunc(p.matching(node), func(e *entry) bool {
		return slices.Contains(e.ServiceAccounts, workload) || slices.Contains(e.SPIFFEIDs, workload)
	})
}
