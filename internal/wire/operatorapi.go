package wire

import "time"

// The gateway's routes for operators.
const (
	PathJoinToken = "/join-token"
	PathStatus    = "/status"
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

// A Status is the mesh as the gateway sees it.
type Status struct {
	TrustDomain  string       `json:"trust_domain"`
	Revision     uint64       `json:"revision"`
	PolicyDigest string       `json:"policy_digest"`
	PolicyError  string       `json:"policy_error,omitempty"` // why the file on disk is not in force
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
	ID      string `json:"id"`
	Address string `json:"address,omitempty"`
	State   string `json:"state"` // serving, connected, offline or revoked
}

// A CapabilityStatus describes one definition of a capability.
type CapabilityStatus struct {
	Name     string   `json:"name"`
	Digest   string   `json:"digest"`
	Effect   Effect   `json:"effect"`
	Channels []string `json:"channels"`
	State    string   `json:"state"` // available, unavailable, held or revoked
}
