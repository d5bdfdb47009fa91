package state

import (
	"cmp"
	"errors"
	"fmt"

	"irca/gateway/store"
	"irca/internal/policy"
)

// ErrTrustDomain refuses a policy for another trust domain than the mesh's certificates have.
var ErrTrustDomain = errors.New("trust_domain cannot change")

// A PolicyFile is a valid policy and the text that it was parsed from.
type PolicyFile struct {
	Text   []byte
	Policy *policy.Policy
}

// SetPolicy puts a policy in force. DETs already minted still claim what their
// callers held, so what the edit takes from a node is denied until they expire.
func (s *State) SetPolicy(file PolicyFile) (*Snapshot, error) {
	return s.change(func(current *Snapshot, next store.Change) error {
		if was, is := current.Keys.Root.TrustDomain(), file.Policy.TrustDomain; was != is {
			return fmt.Errorf("%w from %s to %s: change it back, or start a new mesh with another --data", ErrTrustDomain, was, is)
		}
		for _, d := range current.Records {
			if d.IsWithdrawal() && grantOf(file.Policy, d.Node).Holds(d.Denial) {
				if err := next.Allow(d.Denial); err != nil {
					return err
				}
			}
		}
		nodes, err := next.Nodes()
		if err != nil {
			return err
		}
		for _, node := range nodes {
			before, after := grantOf(current.Policy, node), grantOf(file.Policy, node)
			tenant := cmp.Or(before.Tenant, after.Tenant) // a node that comes back may still hold DETs
			for _, lost := range policy.Withdrawals(node, before, after) {
				if err := next.Deny(store.Denial{Denial: lost, Tenant: tenant, Expires: s.now().Add(outlivesDETs)}); err != nil {
					return err
				}
			}
		}
		return next.SetPolicy(file.Text)
	})
}

func grantOf(p *policy.Policy, name string) policy.Grant {
	if node, ok := p.Node(name); ok {
		return node.Grant
	}
	return policy.Grant{}
}
