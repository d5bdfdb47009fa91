package guard

import (
	"slices"

	"irca/internal/policy"
	"irca/internal/wire"
)

// SetTrace names the trace in the records of a call whose DET serves many traces.
func (p *Pass) SetTrace(id string) { p.trace = id }

// MakeParent has leave called when the pass is closed, with whether its request reached the server.
func (p *Pass) MakeParent(leave func(sent bool)) { p.leave = leave }

// IsParent reports whether the server's own calls can continue the pass's.
func (p *Pass) IsParent() bool { return p.leave != nil }

// hasRevokedAncestor reports whether a DET higher up the pass's chain is revoked.
func (p *Pass) hasRevokedAncestor(denials policy.Denials) bool {
	return slices.ContainsFunc(p.Claims.Ancestors, func(id string) bool { return denials.Has(wire.KindDET, id) })
}
