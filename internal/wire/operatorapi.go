package wire

import "time"

// The gateway's routes for operators.
const (
	PathJoinToken = "/join-token"
	PathStatus    = "/status"
	PathRevoke    = "/revoke"
	PathUnrevoke  = "/unrevoke"
	PathRotate    = "/rotate"
)

// A JoinTokenRequest asks for a token with which one instance can enrol.
type JoinTokenRequest struct {
	Node       string `json:"node"`
	TTLSeconds int64  `json:"ttl_seconds"`
}

// A JoinToken answers a JoinTokenRequest.
type JoinToken struct {
	Token     string    `json:"token"`
	Node      string    `json:"node"`
	ExpiresAt time.Time `json:"expires_at"`
}

// A RevokeRequest revokes or unrevokes one thing.
type RevokeRequest struct {
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
	Reason string `json:"reason,omitempty"` // for the audit log
	Wait
}

// A RotateRequest replaces the issuing CA and the DET key.
type RotateRequest struct {
	Leaked bool `json:"leaked,omitzero"` // void at once what the old ones signed
	Wait
}

// Wait says how long an answer may wait for the instances to acknowledge a change.
type Wait struct {
	WaitMillis int64 `json:"wait_ms,omitzero"`
}

// MaxWait bounds a Wait.
const MaxWait = 5 * time.Minute

// A Change answers a RevokeRequest or a RotateRequest. It is durable.
type Change struct {
	Revision uint64  `json:"revision"`
	Denial   *Denial `json:"denial,omitzero"`
	Warning  string  `json:"warning,omitempty"`

	Acknowledged int      `json:"acknowledged"`
	Behind       []string `json:"behind"` // node/instance of those that have not yet
}

// A Status is the mesh as the gateway sees it.
type Status struct {
	TrustDomain  string       `json:"trust_domain"`
	Revision     uint64       `json:"revision"`
	PolicyDigest string       `json:"policy_digest"`
	PolicyError  string       `json:"policy_error,omitempty"` // why the file on disk is not in force
	Rollback     string       `json:"rollback,omitempty"`     // why the store seems to be an old copy
	Revoked      []Denial     `json:"revoked"`
	Nodes        []NodeStatus `json:"nodes"`
}

// A NodeStatus describes a node that has enrolled.
type NodeStatus struct {
	Name         string             `json:"name"`
	InPolicy     bool               `json:"in_policy"`
	Tenant       string             `json:"tenant"`
	Channels     []string           `json:"channels"`
	Roles        []string           `json:"roles"`
	Instances    []InstanceStatus   `json:"instances"`
	Capabilities []CapabilityStatus `json:"capabilities"`
}

// An InstanceStatus describes one sidecar.
type InstanceStatus struct {
	ID      string  `json:"id"`
	Address string  `json:"address,omitempty"`
	State   string  `json:"state"` // serving, connected, offline or revoked
	Source  *Source `json:"source,omitzero"`
}

// A CapabilityStatus describes one definition of a capability.
type CapabilityStatus struct {
	Name     string   `json:"name"`
	Digest   string   `json:"digest"`
	Effect   Effect   `json:"effect"`
	Channels []string `json:"channels"`
	State    string   `json:"state"` // available, unavailable, held or revoked
}
