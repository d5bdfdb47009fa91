package wire

// A Kind is a kind of thing that can be revoked.
type Kind string

// The kinds.
const (
	KindDET        Kind = "det"
	KindNode       Kind = "node"
	KindInstance   Kind = "instance"
	KindRole       Kind = "role"
	KindCapability Kind = "capability"
	KindTenant     Kind = "tenant"
	KindChannel    Kind = "channel"
	KindOperator   Kind = "operator"
)

// Kinds lists every Kind.
func Kinds() []Kind {
	return []Kind{KindDET, KindNode, KindInstance, KindRole, KindCapability, KindTenant, KindChannel, KindOperator}
}

// A Denial overrides whatever a DET or the policy allows.
type Denial struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`

	// Node is the node of an instance. With a role, channel or tenant, it makes
	// the denial a withdrawal: a policy edit has taken that from this one node,
	// whose earlier DETs still claim it.
	Node string `json:"node,omitempty"`
}

// IsWithdrawal reports whether a policy edit made d, rather than an operator.
func (d Denial) IsWithdrawal() bool { return d.Node != "" && d.Kind != KindInstance }

func (d Denial) String() string {
	if d.Node != "" {
		return string(d.Kind) + " " + d.Name + " of " + d.Node
	}
	return string(d.Kind) + " " + d.Name
}
