package wire

// Reasons lists every Reason.
func Reasons() []Reason {
	return []Reason{
		NotFound, DETMissing, DETInvalid, DETExpired, WrongAudience, WrongSubject, ParamsMismatch, SchemaChanged,
		InvalidArguments, PolicyDenied, Revoked, Replayed, IdempotencyConflict, OutcomeUnknown, ApprovalRequired,
		RateLimited, LoopDetected, StaleState, Malformed, TooLarge, GatewayUnavailable, UpstreamUnavailable,
	}
}
