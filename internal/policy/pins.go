package policy

import "slices"

// Accepts reports whether callers may see the definition with the given digest
// of a capability that has the given rule and pin.
func (n *Node) Accepts(rule Rule, pinned, digest string) bool {
	_, listed := slices.BinarySearch(n.Digests, digest)
	return digest == pinned || listed || rule.AutoUpdate
}
