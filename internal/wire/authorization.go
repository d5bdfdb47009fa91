package wire

import "time"

// An AuthorizeRequest asks for a DET: for a call if it names a capability, or
// for a session if it names a node.
type AuthorizeRequest struct {
	Capability   string   `json:"capability,omitempty"`
	Node         string   `json:"node,omitempty"`
	ParamsDigest string   `json:"params_digest,omitempty"`
	Channels     []string `json:"channels,omitempty"`
	Purpose      string   `json:"purpose,omitempty"`
	TraceID      string   `json:"trace_id,omitempty"`

	// Instance insists on one instance; Avoid lists those that just failed.
	Instance string   `json:"instance,omitempty"`
	Avoid    []string `json:"avoid,omitempty"`

	// IdempotencyKey is the caller's own key, whose instance the gateway remembers.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	// Unused names an earlier decision for that key which certainly had no
	// effect, so that the key may move to another instance.
	Unused string `json:"unused,omitempty"`
	// Lookup asks for a DET to learn what became of the key, which places nothing.
	Lookup bool `json:"lookup,omitzero"`

	// Retry repeats a write that had no key of the caller's.
	Retry *Retry `json:"retry,omitempty"`
}

// A Retry ties a new DET to an earlier one whose call may have run.
type Retry struct {
	DecisionID string `json:"decision_id"`
	Boot       string `json:"boot"`
}

// An Authorization is a DET and the way to its audience.
type Authorization struct {
	DET        string    `json:"det"`
	DecisionID string    `json:"decision_id"`
	ExpiresAt  time.Time `json:"expires_at"`
	Effect     Effect    `json:"effect"`
	Binding    Binding   `json:"binding"`
	Target     Target    `json:"target"`
	Mirrors    []Mirror  `json:"mirrors,omitempty"`

	// Replicas counts the healthy instances that could have been chosen.
	Replicas int `json:"replicas"`
	// Instances counts those that could hold a task of the caller's, healthy or not.
	Instances int `json:"instances"`
}

// RunOn is how long a write with its caller's own key may outlast that caller's connection.
const RunOn = 5 * time.Minute

// A Target is one instance of a node.
type Target struct {
	Node     string   `json:"node"`
	Instance string   `json:"instance"`
	Address  string   `json:"address"`
	Boot     string   `json:"boot"`
	Versions []string `json:"versions"`
}

// A KeySet lists the keys that verify DETs.
type KeySet struct {
	Keys []PublicKey `json:"keys"`
}

// A PublicKey is one verification key, in PASERK form.
type PublicKey struct {
	ID  string `json:"kid"`
	Key string `json:"key"`
}
