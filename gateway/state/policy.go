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

// ErrSuperseded refuses a policy file that a gateway has kept while the mesh went on to another.
var ErrSuperseded = errors.New("this file was in force before, and a later one has replaced it: " +
	"give this gateway the current file or, to go back to this one, add a comment to it")

// A PolicyFile is a valid policy and the text that it was parsed from.
type PolicyFile struct {
	Text   []byte
	Policy *policy.Policy

	Replaces string // the digest of the file that this one was seen to replace, if any
}

// SetPolicy puts a policy in force. DETs already minted still claim what their
// callers held, so what the edit takes from a node is denied until they expire.
func (s *State) SetPolicy(file PolicyFile) (*Snapshot, error) {
	return s.change(func(current *Snapshot, next store.Change) error {
		if was, is := current.Keys.Root.TrustDomain(), file.Policy.TrustDomain; was != is {
			return fmt.Errorf("%w from %s to %s: change it back, or start a new mesh with another --data", ErrTrustDomain, was, is)
		}
		if err := s.checkNotSuperseded(current, next, file); err != nil {
			return err
		}
		regained := func(r *Record) bool { return r.IsWithdrawal() && grantOf(file.Policy, r.Node).Holds(r.Denial.Denial) }
		if err := next.Allow(current.where(regained)...); err != nil {
			return err
		}
		nodes, err := next.Nodes()
		if err != nil {
			return err
		}
		var withdrawn []store.Denial
		for _, node := range nodes {
			before, after := grantOf(current.Policy, node), grantOf(file.Policy, node)
			tenant := cmp.Or(before.Tenant, after.Tenant) // a node that comes back may still hold DETs
			for _, lost := range policy.Withdrawals(node, before, after) {
				withdrawn = append(withdrawn, store.Denial{Denial: lost, Tenant: tenant, Expires: s.now().Add(outlivesDETs)})
			}
		}
		if err := next.Deny(withdrawn...); err != nil {
			return err
		}
		return next.SetPolicy(file.Text)
	})
}

// checkNotSuperseded lets a file that has had its time back in only as an edit of the one in force.
// Gateways whose files differ then cannot take turns, and a restart undoes nothing.
func (s *State) checkNotSuperseded(current *Snapshot, next store.Change, file PolicyFile) error {
	if !s.store.Shared() {
		return nil
	}
	if _, err := next.NotePolicyFile(current.policyText); err != nil {
		return err
	}
	known, err := next.NotePolicyFile(file.Text)
	if err == nil && known && file.Replaces != current.Policy.Digest && file.Policy.Digest != current.Policy.Digest {
		return ErrSuperseded
	}
	return err
}

// KeepPolicy notes a file that says what the policy in force does, so that it is known once that is replaced.
func (s *State) KeepPolicy(file PolicyFile) error {
	if !s.store.Shared() {
		return nil
	}
	return s.store.NotePolicyFile(file.Text)
}

func grantOf(p *policy.Policy, name string) policy.Grant {
	if node, ok := p.Node(name); ok {
		return node.Grant
	}
	return policy.Grant{}
}
