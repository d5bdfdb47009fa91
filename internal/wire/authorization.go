package wire

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on what a DET and each of its records carry, in bytes.
const (
	MaxActor     = 256
	MaxDisclosed = 1024
)

// Behalf is for whom a node says that it calls, and why.
type Behalf struct {
	Actor   string `json:"actor,omitempty"`
	Purpose string `json:"purpose,omitempty"`

	// User says that the actor is the subject of a token that the node's egress has verified.
	User bool `json:"user,omitzero"`
}

// UserName returns the actor if that is a user, and otherwise "".
func (b Behalf) UserName() string {
	if !b.User {
		return ""
	}
	return b.Actor
}

// Owner names whom sessions, tasks, idempotency keys and outcomes belong to: a
// calling node, or, unless user is empty, one of the users that it serves.
func Owner(node, user string) string {
	if user == "" {
		return node
	}
	return node + "\n" + user + "\n" // no name holds a line break, so nothing that follows can pass for part of one
}

// Check refuses an actor that could pass for another, and what a DET cannot carry.
func (b Behalf) Check() error {
	switch {
	case len(b.Actor) > MaxActor:
		return Refuse(TooLarge, "the actor is longer than %d bytes", MaxActor)
	case b.User && b.Actor == "":
		return Refuse(Malformed, "a user needs an actor")
	case len(b.Purpose) > MaxPurpose:
		return Refuse(TooLarge, "the purpose is longer than %d bytes", MaxPurpose)
	case !utf8.ValidString(b.Actor) || !utf8.ValidString(b.Purpose):
		return Refuse(Malformed, "the actor and the purpose must be in UTF-8")
	case strings.ContainsRune(b.Purpose, 0):
		return Refuse(Malformed, "the purpose must have no NUL")
	case strings.TrimSpace(b.Actor) != b.Actor || strings.ContainsFunc(b.Actor, func(r rune) bool { return !unicode.IsPrint(r) }):
		return Refuse(Malformed, "the actor must be printable text, with no space around it")
	}
	return nil
}

// CheckDisclosed refuses restricted_params that a record could not hold whole.
func CheckDisclosed(canonical []byte) error {
	if len(canonical) > MaxDisclosed {
		return Refuse(TooLarge, "the arguments that the policy discloses take more than %d bytes together; shorten them", MaxDisclosed)
	}
	return nil
}

// An AuthorizeRequest asks for a DET: for a call if it names a capability, or
// for a session if it names a node.
type AuthorizeRequest struct {
	Capability   string   `json:"capability,omitempty"`
	Node         string   `json:"node,omitempty"`
	ParamsDigest string   `json:"params_digest,omitempty"`
	Channels     []string `json:"channels,omitempty"`
	TraceID      string   `json:"trace_id,omitempty"`
	ApprovalID   string   `json:"approval_id,omitempty"`
	Actor        string   `json:"actor,omitempty"`
	Purpose      string   `json:"purpose,omitempty"`
	User         bool     `json:"user,omitzero"`

	// Parent is the DET of the call that the caller serves, if this one is made for it.
	Parent string `json:"parent,omitempty"`

	// RestrictedParams has the arguments at the paths in Disclose, where the call has any.
	Disclose         []string       `json:"disclose,omitempty"`
	RestrictedParams jsontext.Value `json:"restricted_params,omitzero"`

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

// Behalf returns for whom r is made, and why.
func (r AuthorizeRequest) Behalf() Behalf { return Behalf{r.Actor, r.Purpose, r.User} }

// Request starts a request for a DET on behalf of b.
func (b Behalf) Request() AuthorizeRequest {
	return AuthorizeRequest{Actor: b.Actor, Purpose: b.Purpose, User: b.User}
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

	// Disclose comes in place of a DET: ask again, with the arguments at these paths.
	Disclose []string `json:"disclose,omitempty"`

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
