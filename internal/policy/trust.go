package policy

import (
	"slices"

	"irca/internal/wire"
)

// A Trust is how far the operator trusts what a node offers. Empty is the lowest tier.
type Trust string

// The tiers, from lowest to highest.
const (
	Unverified Trust = "unverified"
	Community  Trust = "community"
	Verified   Trust = "verified"
	Internal   Trust = "internal"
)

var tiers = []Trust{Unverified, Community, Verified, Internal}

// KindTrust is the kind of the withdrawal by which a node stops accepting a
// tier. Only a policy edit makes one, so it is not among wire.Kinds.
const KindTrust wire.Kind = "trust"

// Meets reports whether t is at least minimum. Nothing meets an unknown minimum.
func (t Trust) Meets(minimum Trust) bool {
	if minimum == "" || minimum == Unverified {
		return true
	}
	least := slices.Index(tiers, minimum)
	return least >= 0 && slices.Index(tiers, t) >= least
}

// unlessLowest leaves the default out of what sidecars and DETs carry.
func (t Trust) unlessLowest() Trust {
	if t == Unverified {
		return ""
	}
	return t
}
