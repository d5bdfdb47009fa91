package wire

import "time"

// The gateway's routes for operators.
const (
	PathJoinToken = "/join-token"
	PathStatus    = "/status"
	PathRevoke    = "/revoke"
	PathUnrevoke  = "/unrevoke"
	PathRotate    = "/rotate"
	PathPending   = "/pending"
	PathApprove   = "/approve"
	PathReject    = "/reject"
	PathWhy       = "/why"
	PathRecords   = "/records"
	PathFollow    = "/follow"
	PathLink      = "/dashboard-link"
)

// OSUserParameter is the query parameter in which the local operator says who they are on the host.
const OSUserParameter = "os_user"

// A JoinTokenRequest asks for a token with which one instance of a node, or one key of an operator, can enrol.
type JoinTokenRequest struct {
	Node       string `json:"node,omitempty"`
	Operator   string `json:"operator,omitempty"`
	TTLSeconds int64  `json:"ttl_seconds"`
	Reason     string `json:"reason,omitempty"` // for the audit log
}

// A JoinToken answers a JoinTokenRequest.
type JoinToken struct {
	Token     string    `json:"token"`
	Node      string    `json:"node,omitempty"`
	Operator  string    `json:"operator,omitempty"`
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
	Leaked bool   `json:"leaked,omitzero"`  // void at once what the old ones signed
	Reason string `json:"reason,omitempty"` // for the audit log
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
	TrustDomain  string           `json:"trust_domain"`
	Revision     uint64           `json:"revision"`
	PolicyDigest string           `json:"policy_digest"`
	PolicyError  string           `json:"policy_error,omitempty"` // why the file on disk is not in force
	Rollback     string           `json:"rollback,omitempty"`     // why the store seems to be an old copy
	Revoked      []Denial         `json:"revoked"`
	Nodes        []NodeStatus     `json:"nodes"`
	Search       SearchStatus     `json:"search"`
	Operators    []OperatorStatus `json:"operators"`
	Pending      int              `json:"pending"` // calls and definitions that wait for an operator
}

// An OperatorStatus describes a named operator who has logged in.
type OperatorStatus struct {
	Name   string   `json:"name"`
	Rights []string `json:"rights"` // none if the policy no longer has them
	Keys   []string `json:"keys"`   // the ids of those that are not revoked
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
	State    string   `json:"state"` // available, unavailable, held, rejected or revoked
	Accepted bool     `json:"accepted"`
}

// A WhyRequest asks for the cause of a refusal, or the trail of a call.
type WhyRequest struct {
	ID string `json:"id"`
}

// A RecordsRequest asks for the audit records that match all of its fields that are set.
type RecordsRequest struct {
	Caller     string    `json:"caller,omitempty"`
	Capability string    `json:"capability,omitempty"`
	Refusals   bool      `json:"refusals,omitzero"`
	Since      time.Time `json:"since,omitzero"`
	Until      time.Time `json:"until,omitzero"`
}

// A FollowRequest waits for the records that reach the gateway after a cursor.
type FollowRequest struct {
	RecordsRequest
	After string `json:"after,omitempty"` // from the last answer; without it, the answer is only a cursor
}

// A LinkRequest asks for a credential for the dashboard and /topology.
type LinkRequest struct {
	TTLSeconds int64 `json:"ttl_seconds"`
}

// A Link answers a LinkRequest.
type Link struct {
	URL       string    `json:"url,omitempty"` // of --admin-listen, unless that is a Unix socket
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

// String returns what a browser opens. It sends a fragment to no server.
func (l Link) String() string { return l.URL + "/#token=" + l.Token }
