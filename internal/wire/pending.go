package wire

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// The kinds of Pending.
const (
	PendingCall       = "call"
	PendingDefinition = "definition"
)

// MinIDPrefix is the least of an id that a decision takes. With less, a caller
// could file calls until one matched the prefix of another that had just expired.
const MinIDPrefix = 6

// A PendingRequest asks for a list of Pending.
type PendingRequest struct {
	Rejected bool `json:"rejected,omitzero"` // the rejected definitions, in place of what waits
}

// A Pending is a call or a definition that waits for an operator. Its text is a stranger's.
type Pending struct {
	ID         string `json:"id"`
	Kind       string `json:"kind"`
	Capability string `json:"capability"`
	Digest     string `json:"digest"` // of the definition
	Rejected   bool   `json:"rejected,omitzero"`

	// Of a call.
	Caller  string         `json:"caller,omitempty"`
	Actor   string         `json:"actor,omitempty"`
	Purpose string         `json:"purpose,omitempty"`
	Call    jsontext.Value `json:"call,omitzero"` // its method and params; only for those who may approve
	Filed   time.Time      `json:"filed,omitzero"`
	Expires time.Time      `json:"expires,omitzero"`

	// Of a definition.
	Batch      string         `json:"batch,omitempty"` // the id of all that wait of its node
	Instances  []string       `json:"instances,omitempty"`
	Definition jsontext.Value `json:"definition,omitzero"`
	Accepted   jsontext.Value `json:"accepted,omitzero"` // the last accepted one of its name
	Pinned     string         `json:"pinned,omitempty"`  // the digest that its name is pinned to
}

// A DecisionRequest approves or rejects. The answer lists what it decided on.
type DecisionRequest struct {
	ID     string `json:"id"` // of a Pending or a batch, or the start of one
	Reason string `json:"reason,omitempty"`
}
