package mint

import (
	"strings"

	"irca/internal/wire"
)

// validate checks the form of a request. It knows nothing of what exists, so it can reveal nothing.
func validate(req wire.AuthorizeRequest) error {
	digest, prefixed := strings.CutPrefix(req.ParamsDigest, "sha256:")
	var problem string
	switch {
	case (req.Capability == "") == (req.Node == ""):
		problem = "give either capability or node"
	case req.ParamsDigest != "" && (!prefixed || !wire.IsHex(digest, 64)):
		problem = "params_digest must be sha256: and 64 lower-case hexadecimal digits"
	case req.TraceID != "" && !wire.IsHex(req.TraceID, 32):
		problem = "trace_id must be 32 lower-case hexadecimal digits"
	case req.Retry != nil && (req.Instance == "" || !wire.IsHex(req.Retry.DecisionID, 32) || len(req.Retry.Boot) > 64 || req.Retry.Boot == ""):
		problem = "a retry needs the instance, boot and decision_id of the first attempt"
	case req.Lookup && req.IdempotencyKey == "":
		problem = "a lookup needs idempotency_key"
	case len(req.IdempotencyKey) > wire.MaxIdempotencyKey:
		return wire.Refuse(wire.TooLarge, "the idempotency key is longer than %d bytes", wire.MaxIdempotencyKey)
	default:
		return req.Behalf().Check()
	}
	return wire.Refuse(wire.Malformed, "%s", problem)
}
