package state

import (
	"maps"
	"slices"

	"irca/gateway/store"
)

// Review puts decisions on definitions in force. An approved digest joins those
// that the policy lists for its node. That takes a revision, so no ingress
// judges a DET for the definition before it has heard of the approval.
func (s *State) Review(reviews []store.Review) (*Snapshot, error) {
	return s.change(func(_ *Snapshot, next store.Change) error { return next.AddReviews(reviews...) })
}

// DropReviews ends approvals that a pin has taken over from, or that have lapsed.
func (s *State) DropReviews(reviews []store.Review) (*Snapshot, error) {
	return s.change(func(_ *Snapshot, next store.Change) error { return next.DropReviews(reviews...) })
}

// IsRejected reports whether an operator has rejected a node's definition.
func (s *Snapshot) IsRejected(node, name, digest string) bool {
	return s.rejected[[3]string{node, name, digest}]
}

// setReviews derives Policy from the file's. It stays the same value unless one of the two has changed.
func (s *Snapshot) setReviews(reviews []store.Review, policyChanged bool) {
	approved := map[string][]string{}
	s.Approvals, s.rejected = nil, map[[3]string]bool{}
	for _, r := range reviews {
		if r.Approved {
			s.Approvals, approved[r.Node] = append(s.Approvals, r), append(approved[r.Node], r.Digest)
		} else {
			s.rejected[[3]string{r.Node, r.Name, r.Digest}] = true
		}
	}
	if policyChanged || !maps.EqualFunc(approved, s.approved, slices.Equal) {
		s.Policy, s.approved = s.filePolicy.WithDigests(approved), approved
	}
}
