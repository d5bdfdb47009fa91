// Package platform lets Kubernetes or a SPIFFE Workload API vouch for an
// instance, in place of a join token.
//
// Both give a workload a signed token for an audience of its choice. Each audience
// here holds the mesh's pin, so a token is of no use to another mesh or service.
package platform

import (
	"context"
	"errors"

	"irca/identity"
)

// The values of wire.Attestation.Platform.
const (
	Kubernetes = "kubernetes"
	SPIFFE     = "spiffe"
)

// ErrRejected means that the platform does not stand by a token. After any other error it has not said.
var ErrRejected = errors.New("the token was rejected")

// A Workload is whom a platform vouches for.
type Workload struct {
	Name string // as the policy has it: NAMESPACE/SERVICEACCOUNT, or a SPIFFE ID

	// In Kubernetes, the pod to which the token is bound.
	Pod, PodUID string
}

func (w Workload) String() string {
	if w.Pod == "" {
		return w.Name
	}
	return "ServiceAccount " + w.Name + " in pod " + w.Pod
}

// A Verifier asks a platform whose token an instance has brought.
type Verifier interface {
	Verify(ctx context.Context, token string, mesh identity.Pin, instance string) (Workload, error)
}

// Audience is that of a ServiceAccount token for a mesh, and the start of every other.
func Audience(mesh identity.Pin) string { return "irca:" + mesh.String() }
