package wire

import "time"

// The limits of a chain: a call, the calls that its server makes to serve it, and so on.
const (
	// MaxHops is how many calls deep a chain may go.
	MaxHops = 8

	// DefaultChainLifetime is how long after its first call a chain may still grow.
	DefaultChainLifetime = time.Hour

	// MaxChainLifetime bounds that, and so how long a DET matters as a parent.
	MaxChainLifetime = 24 * time.Hour
)
