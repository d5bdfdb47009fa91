// Package xds carries each sidecar's state from the gateway over delta ADS.
//
// Everything a sidecar needs is of one resource type, so that one response
// moves it from one consistent revision to the next. A resource's body is JSON:
//
//	keys        Keys
//	node        Node
//	denial/KIND/NODE/NAME, which needs no body
//	heartbeat   Heartbeat, in every response
package xds

import (
	"crypto/ed25519"
	"time"

	"irca/identity/det"
	"irca/internal/policy"
)

// TypeURL is the type of every resource. A change that old sidecars could misread gets a new one.
const TypeURL = "irca/irca.xds.v1.Resource"

// The names of the resources.
const (
	KeysName      = "keys"
	NodeName      = "node"
	HeartbeatName = "heartbeat"
	DenialPrefix  = "denial/"
)

// DenialVersion is the version of every denial, since its name says all of it.
const DenialVersion = "1"

// BootMetadata is the gRPC metadata key under which a sidecar names its boot.
const BootMetadata = "irca-boot"

// HeartbeatInterval is how often the gateway tells a sidecar that it has read its store.
const HeartbeatInterval = 2 * time.Second

// Settings of the gRPC stream, for both ends.
const (
	MaxMessage = 64 << 20

	// Window is fixed, because gRPC would otherwise ping after each message to tune it.
	Window = 1 << 20
)

// DenialLifetime is how long the gateway keeps a denial that concerns only DETs
// already minted. It is longer than any is accepted, with room for clocks that disagree.
const DenialLifetime = 2 * (det.Lifetime + det.Skew)

// Keys says which signatures to believe.
type Keys struct {
	DET          []ed25519.PublicKey `json:"det"`
	OldestIssuer int64               `json:"oldest_issuer"`
}

// A Node is what the gateway holds about the sidecar's own node.
type Node struct {
	Policy *policy.Node      `json:"policy"` // nil if the policy no longer has it
	Pins   map[string]string `json:"pins"`   // tool name to definition digest
}

// A Heartbeat dates the other resources.
type Heartbeat struct {
	// Revision grows with each change of policy, denials or keys. Registrations
	// do not move it, so it says nothing of hidden capabilities.
	Revision uint64 `json:"revision"`

	// AgeMillis is how long ago the gateway last read its store. It is not a
	// time of day, so freshness does not depend on clocks agreeing.
	AgeMillis int64 `json:"age_ms"`
}
