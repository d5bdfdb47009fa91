package det

import (
	"crypto/sha256"
	"encoding/hex"

	"irca/internal/audit"
)

// Record returns the audit record of an event that happened under these claims,
// so that the gateway's and the ingress's records of one call read alike.
func (c *Claims) Record(event audit.Event, caller, instance string) audit.Record {
	r := audit.Record{
		Event: event, ID: c.DecisionID, Caller: caller, Instance: instance,
		Capability: c.Action, Effect: c.Effect, Channel: c.Channel, DET: c.ID,
		ParamsDigest: c.ParamsDigest, SchemaDigest: c.SchemaDigest, Revision: c.Revision, Purpose: c.Purpose,
		Parent: c.ParentID, Actor: c.Actor, User: c.User, ApprovalID: c.ApprovalID, Disclosed: string(c.RestrictedParams),
	}
	if c.TraceID != c.DecisionID {
		r.TraceID = c.TraceID
	}
	if c.IdempotencyKey != "" {
		r.Key = KeyHash(c.IdempotencyKey)
	}
	return r
}

// KeyHash returns what stands for an idempotency key in logs and in the gateway's store.
func KeyHash(idempotencyKey string) string {
	sum := sha256.Sum256([]byte(idempotencyKey))
	return hex.EncodeToString(sum[:16])
}
