package wire

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// PathFileCall is where an egress files a call that needs approval, and learns what became of it.
const PathFileCall = "/approval"

// MaxApprovalCall is the size in bytes of the largest call that can be put to a person.
const MaxApprovalCall = 48 << 10

// CheckApprovalCall refuses a call that is too large to be put to a person.
func CheckApprovalCall(canonical []byte) error {
	if len(canonical) > MaxApprovalCall {
		return Refuse(TooLarge, "this call needs a person's approval, which a call of more than %d KiB cannot get; pass a reference to the data instead", MaxApprovalCall>>10)
	}
	return nil
}

// A Filing is a call that its ingress will not run without approval.
type Filing struct {
	Capability     string         `json:"capability"`
	Call           jsontext.Value `json:"call"` // {"method", "params"}
	Channels       []string       `json:"channels,omitempty"`
	IdempotencyKey string         `json:"idempotency_key,omitempty"`
	Behalf

	// Instance refused the call, under the decision Unused.
	Instance string `json:"instance,omitempty"`
	Unused   string `json:"unused,omitempty"`
}

// Approved answers a filing whose call may go ahead. Its digest must be made with Salt.
type Approved struct {
	ID   string `json:"approval_id"`
	Salt string `json:"salt"`
}

// An ApprovalState says how far an approval has come.
type ApprovalState string

// The states.
const (
	ApprovalPending  ApprovalState = "pending"
	ApprovalGranted  ApprovalState = "approved"
	ApprovalRejected ApprovalState = "rejected"
	ApprovalSpent    ApprovalState = "spent"
)

// An Approval is one call that was put to a person.
type Approval struct {
	ID           string         `json:"id"`
	State        ApprovalState  `json:"state"`
	Caller       string         `json:"caller"`
	Actor        string         `json:"actor,omitempty"`
	Purpose      string         `json:"purpose,omitempty"`
	Capability   string         `json:"capability"`
	SchemaDigest string         `json:"schema_digest"`
	ParamsDigest string         `json:"params_digest"`
	Call         jsontext.Value `json:"call,omitzero"` // the bytes that ParamsDigest covers; only while pending
	Filed        time.Time      `json:"filed"`
	Expires      time.Time      `json:"expires"`
	Operator     string         `json:"operator,omitempty"` // who decided
	Reason       string         `json:"reason,omitempty"`
}
