package guard

import (
	"slices"

	"irca/internal/policy"
	"irca/internal/wire"
)

// SetTrace names the trace in the records of a call whose DET serves many traces.
func (p *Pass) SetTrace(id string) { p.trace = id }

// OnClose has done called when the pass is closed.
func (p *Pass) OnClose(done func()) { p.done = done }

// hasRevokedAncestor reports whether a DET higher up the pass's chain is revoked.
func (p *Pass) hasRevokedAncestor(denials policy.Denials) bool {
	return slices.ContainsFunc(p.Claims.Ancestors, func(id string) bool { return denials.Has(wire.KindDET, id) })
}
