package audit

import (
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"irca/internal/wire"
)

// An Event says what a record is about.
type Event string

// The events that callers record.
const (
	Started         Event = "started"
	Enrolled        Event = "enrolled"
	JoinTokenIssued Event = "join_token_issued"
	Registered      Event = "registered"
	Advertised      Event = "advertised" // one for each new definition
	Deregistered    Event = "deregistered"
	PolicyLoaded    Event = "policy_loaded"
	PolicyRejected  Event = "policy_rejected"
	Discovered      Event = "discovered"
	Granted         Event = "granted"
	Dispatched      Event = "dispatched"
	Completed       Event = "completed"
	Repeated        Event = "repeated" // a stored outcome was returned
	Refused         Event = "refused"
	Revoked         Event = "revoked"
	Unrevoked       Event = "unrevoked"
	Rotated         Event = "rotated"
	Restored        Event = "restored"
	Diverged        Event = "diverged" // an instance's log no longer continues its mirror

	ApprovalRequested Event = "approval_requested"
	Approved          Event = "approved" // a call or a definition
	Rejected          Event = "rejected"
	Pinned            Event = "pinned"       // an approved definition has replaced the earlier ones
	WouldRefuse       Event = "would_refuse" // a rule that only records let the call pass
	Viewed            Event = "viewed"       // by a named operator
)

// The events that Open records.
const (
	Recovered Event = "recovered" // it dropped what a crash left unfinished
	Damaged   Event = "damaged"   // it found damage that no crash explains
)

// Limits on the strings of a record, in bytes. Longer ones are cut and end in "…".
const (
	maxParent    = 32
	maxField     = 256
	maxDetail    = 1024
	maxDisclosed = 2048
)

// A Record is one entry of a log. It holds no results, and no arguments but those that the policy discloses.
type Record struct {
	Seq   uint64    `json:"seq"`  // set by the log
	Time  time.Time `json:"time"` // set by the log
	Event Event     `json:"event"`

	ID     string `json:"id,omitzero"`     // of the decision or the refusal
	Caller string `json:"caller,omitzero"` // a node or an operator
	// Instance is the instance concerned: the caller's at an ingress, the
	// target's in a grant, the subject of an enrolment.
	Instance     string      `json:"instance,omitzero"`
	Capability   string      `json:"capability,omitzero"`
	Effect       wire.Effect `json:"effect,omitzero"`
	Channel      string      `json:"channel,omitzero"`
	DET          string      `json:"det,omitzero"` // the token's jti
	Key          string      `json:"key,omitzero"` // a hash of the idempotency key
	ParamsDigest string      `json:"params_digest,omitzero"`
	SchemaDigest string      `json:"schema_digest,omitzero"`
	PolicyDigest string      `json:"policy_digest,omitzero"`
	Revision     uint64      `json:"revision,omitzero"`
	TraceID      string      `json:"trace_id,omitzero"`
	Parent       string      `json:"parent,omitzero"`      // the decision that this one follows from
	Purpose      string      `json:"purpose,omitzero"`     // the caller's, or an operator's --reason
	Actor        string      `json:"actor,omitzero"`       // for whom the caller says that it acts
	User         bool        `json:"user,omitzero"`        // the caller has verified a token whose subject is the actor
	ApprovalID   string      `json:"approval_id,omitzero"` // the id in irca pending
	Disclosed    string      `json:"disclosed,omitzero"`   // the text of a JSON object
	OSUser       string      `json:"os_user,omitzero"`     // as the local operator's command states it
	Reason       wire.Reason `json:"reason,omitzero"`
	Outcome      string      `json:"outcome,omitzero"`
	Detail       string      `json:"detail,omitzero"`
	Count        int         `json:"count,omitzero"` // how many refusals an aggregate stands for
}

// appendBody appends r's line up to its hash. It is on the path of every call,
// so it uses no reflection.
func (r *Record) appendBody(b []byte) []byte {
	b = appendStart(b, r.Seq, r.Time, r.Event)
	b = appendField(b, `,"id":`, r.ID)
	b = appendField(b, `,"caller":`, r.Caller)
	b = appendField(b, `,"instance":`, r.Instance)
	b = appendField(b, `,"capability":`, r.Capability)
	b = appendField(b, `,"effect":`, string(r.Effect))
	b = appendField(b, `,"channel":`, r.Channel)
	b = appendField(b, `,"det":`, r.DET)
	b = appendField(b, `,"key":`, r.Key)
	b = appendField(b, `,"params_digest":`, r.ParamsDigest)
	b = appendField(b, `,"schema_digest":`, r.SchemaDigest)
	b = appendField(b, `,"policy_digest":`, r.PolicyDigest)
	if r.Revision != 0 {
		b = strconv.AppendUint(append(b, `,"revision":`...), r.Revision, 10)
	}
	b = appendField(b, `,"trace_id":`, r.TraceID)
	if r.Parent != "" {
		b = appendString(append(b, `,"parent":`...), r.Parent, maxParent)
	}
	b = appendField(b, `,"purpose":`, r.Purpose)
	b = appendField(b, `,"actor":`, r.Actor)
	if r.User {
		b = append(b, `,"user":true`...)
	}
	b = appendField(b, `,"approval_id":`, r.ApprovalID)
	if r.Disclosed != "" {
		b = appendString(append(b, `,"disclosed":`...), r.Disclosed, maxDisclosed)
	}
	b = appendField(b, `,"os_user":`, r.OSUser)
	b = appendField(b, `,"reason":`, string(r.Reason))
	b = appendField(b, `,"outcome":`, r.Outcome)
	if r.Detail != "" {
		b = appendString(append(b, `,"detail":`...), r.Detail, maxDetail)
	}
	if r.Count != 0 {
		b = strconv.AppendInt(append(b, `,"count":`...), int64(r.Count), 10)
	}
	return b
}

func appendField(b []byte, prefix, value string) []byte {
	if value == "" {
		return b
	}
	return appendString(append(b, prefix...), value, maxField)
}

func appendString(b []byte, s string, limit int) []byte {
	b, _ = jsontext.AppendQuote(b, clip(s, limit)) // the error only says that invalid UTF-8 became U+FFFD
	return b
}

// clip returns s in at most limit bytes.
func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	n := limit - len("…")
	for n > limit-len("…")-utf8.UTFMax && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n] + "…"
}
