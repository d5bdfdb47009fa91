package policy

import "slices"

// Accepts reports whether callers may see the definition with the given digest
// of a capability that has the given rule and pin.
func (n *Node) Accepts(rule Rule, pinned, digest string) bool {
	_, listed := slices.BinarySearch(n.Digests, digest)
	return digest == pinned || listed || rule.AutoUpdate
}

// WithDigests returns a copy of p, with the same Digest, in which each node
// also accepts the definitions that are listed under its name.
func (p *Policy) WithDigests(byNode map[string][]string) *Policy {
	with := *p
	with.approved = byNode
	return &with
}
