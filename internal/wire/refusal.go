package wire

import (
	"errors"
	"fmt"
	"slices"
)

// A Reason is why a request was refused. The list is fixed: programs branch on it.
type Reason string

// The reasons.
const (
	NotFound            Reason = "not_found"
	DETMissing          Reason = "det_missing"
	DETInvalid          Reason = "det_invalid"
	DETExpired          Reason = "det_expired"
	WrongAudience       Reason = "wrong_audience"
	WrongSubject        Reason = "wrong_subject"
	ParamsMismatch      Reason = "params_mismatch"
	SchemaChanged       Reason = "schema_changed"
	InvalidArguments    Reason = "invalid_arguments"
	PolicyDenied        Reason = "policy_denied"
	Revoked             Reason = "revoked"
	Replayed            Reason = "replayed"
	IdempotencyConflict Reason = "idempotency_conflict"
	OutcomeUnknown      Reason = "outcome_unknown"
	ApprovalRequired    Reason = "approval_required"
	RateLimited         Reason = "rate_limited"
	LoopDetected        Reason = "loop_detected"
	StaleState          Reason = "stale_state"
	Malformed           Reason = "malformed"
	TooLarge            Reason = "too_large"
	GatewayUnavailable  Reason = "gateway_unavailable"
	UpstreamUnavailable Reason = "upstream_unavailable"
)

// A Refusal is the mesh's "no". Except for OutcomeUnknown, it means that this
// request had no effect.
type Refusal struct {
	ID      string `json:"id"`
	Reason  Reason `json:"reason"`
	Message string `json:"message"`

	// RetryAfter is how many seconds must pass before the same call can succeed, if that is known.
	RetryAfter int `json:"retry_after,omitzero"`
	// Final says that a new DET would be refused too, so that an egress does not fetch one.
	Final bool `json:"final,omitzero"`

	// Cause is the truth behind a Message that has to hide it. It goes to the
	// audit log and never to the caller.
	Cause string `json:"-"`
}

// Refuse returns a refusal with a fresh id. The message should say what to do.
func Refuse(reason Reason, format string, args ...any) *Refusal {
	return &Refusal{ID: NewID(), Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Absent is the one answer for what does not exist and for what the caller may not see.
func Absent(name, cause string) *Refusal {
	return Refuse(NotFound, "%.200s was not found; use find_tools to see what is available", name).Because(cause)
}

// Because sets the cause and returns r.
func (r *Refusal) Because(cause string) *Refusal {
	r.Cause = cause
	return r
}

func (r *Refusal) Error() string { return string(r.Reason) + ": " + r.Message }

// AsRefusal returns the refusal in err, or else a new one with the given
// reason and message that keeps err as its cause.
func AsRefusal(err error, reason Reason, message string) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r
	}
	return Refuse(reason, "%s", message).Because(err.Error())
}

// IsRefusal reports whether err is a refusal for one of the given reasons.
func IsRefusal(err error, reasons ...Reason) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && slices.Contains(reasons, r.Reason)
}
