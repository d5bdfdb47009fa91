package approval

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"irca/gateway/store"
	"irca/identity/det"
	"irca/internal/audit"
	"irca/internal/policy"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// twinWindow is how long after an approved call an identical one is taken for a repeat, and is not filed.
const twinWindow = time.Minute

// A Call is a filing by a caller that may reach its capability.
type Call struct {
	wire.Filing
	Caller       string
	SchemaDigest string
	Offered      func(schemaDigest string) bool // whether an instance still has that definition
	Disclose     []string
	PolicyDigest string
}

// File returns the approval of a call. Otherwise it tells the agent where the call stands, and puts it to a person if it is new.
func (d *Desk) File(call Call) (*wire.Approved, error) {
	fresh, err := d.prepare(call)
	if err != nil {
		return nil, err
	}
	a, err := d.Store.FileApproval(fresh, func(old store.Approval) bool {
		if old.State == wire.ApprovalSpent {
			return fresh.Filed.Sub(old.Spent) > twinWindow
		}
		return !call.Offered(old.SchemaDigest)
	})
	const tooMany = "this call needs a person's approval, and %d calls of %s wait for one already; repeat it when some have been decided"
	switch {
	case errors.Is(err, store.ErrTooManyPending):
		return nil, wire.Refuse(wire.RateLimited, tooMany, store.MaxPendingCalls, call.Caller)
	case errors.Is(err, store.ErrUserHasTooMany):
		return nil, wire.Refuse(wire.RateLimited, tooMany, store.MaxPendingUserCalls, "yours")
	case err != nil:
		return nil, err
	}
	if a.ID == fresh.ID {
		if err := d.Audit.Commit(&audit.Record{
			Event: audit.ApprovalRequested, ID: a.ID, ApprovalID: a.ID, Caller: a.Caller, Actor: a.Actor, User: call.User, Purpose: a.Purpose, Capability: a.Capability,
			ParamsDigest: a.ParamsDigest, SchemaDigest: a.SchemaDigest, PolicyDigest: call.PolicyDigest, Disclosed: a.Disclosed,
		}); err != nil {
			return nil, errors.Join(err, d.Store.DropApproval(a.ID))
		}
	}
	if err := standing(a, call.IdempotencyKey != ""); err != nil {
		return nil, err
	}
	return &wire.Approved{ID: a.ID, Salt: a.Salt}, nil
}

// prepare makes the digest itself, from the very bytes that the approver will be shown.
func (d *Desk) prepare(call Call) (a store.Approval, err error) {
	parsed, err := strictjson.Parse(call.Call)
	method, params := parsed.Get("method").Text(), parsed.Get("params")
	if err != nil || method == "" || params.Kind() != strictjson.Object {
		return a, wire.Refuse(wire.Malformed, `call must be strict JSON: an object with "method" and "params"`)
	}
	canonical := det.Canonical(method, params)
	if err := wire.CheckApprovalCall(canonical); err != nil {
		return a, err
	}
	if len(call.Disclose) > 0 {
		disclosed, err := policy.Disclose(call.Disclose, det.Arguments(method, params))
		if err != nil {
			return a, wire.Refuse(wire.Malformed, "%v", err).Because(policy.ErrAmbiguous.Error())
		}
		a.Disclosed = string(disclosed)
	}
	salt := det.NewSalt()
	identity := sha256.Sum256(fmt.Appendf(nil, "%q %s", []string{call.Caller, call.Actor, call.Capability, call.IdempotencyKey}, canonical))
	a.Identity, a.Salt, a.User = hex.EncodeToString(identity[:]), salt.String(), call.User
	a.Approval = wire.Approval{
		ID: wire.NewID(), Caller: call.Caller, Actor: call.Actor, Purpose: call.Purpose, Capability: call.Capability,
		SchemaDigest: call.SchemaDigest, ParamsDigest: det.Digest(salt, canonical), Call: canonical, Filed: d.Now(), Expires: d.expiry(),
	}
	return a, nil
}

// standing returns nil if a DET may name a. One that is spent can still fetch its call's outcome from a ledger.
func standing(a store.Approval, repeats bool) error {
	var refusal *wire.Refusal
	switch {
	case a.State == wire.ApprovalGranted, a.State == wire.ApprovalSpent && repeats:
		return nil
	case a.State == wire.ApprovalSpent:
		return errUsed(a.Decision)
	case a.State == wire.ApprovalPending:
		refusal = wire.Refuse(wire.ApprovalRequired, "this call has not run: it needs a person's approval, and waits for it as %s until %s. "+
			"Tell the user so. Once it is approved, repeat exactly the same call, and it will run once", a.ID, a.Expires.Format(time.RFC3339)).Because("it waits for approval")
	case a.Reason != "":
		refusal = wire.Refuse(wire.PolicyDenied, "an operator rejected this call, so do not repeat it. The reason: %s", a.Reason)
	default:
		refusal = wire.Refuse(wire.PolicyDenied, "an operator rejected this call, so do not repeat it")
	}
	refusal.ID = a.ID
	return refusal
}

func errUsed(decision string) error {
	return wire.Refuse(wire.Replayed, "this call was approved, and the approval has been used (decision %s); "+
		"to ask for it again, wait a minute or give the call a new idempotency key", decision)
}

func errGone() error {
	return wire.Refuse(wire.ApprovalRequired, "no approval with that id is in force for this call; repeat the call to ask for one")
}

// Covers returns the definition for which the call in req was approved, or a refusal.
func (d *Desk) Covers(caller string, req wire.AuthorizeRequest) (schemaDigest string, err error) {
	a, err := d.Store.Approval(req.ApprovalID, d.Now())
	switch {
	case errors.Is(err, store.ErrNoApproval), err == nil && a.Caller != caller:
		return "", errGone()
	case err != nil:
		return "", err
	case a.Actor != req.Actor || a.Capability != req.Capability || a.ParamsDigest != req.ParamsDigest:
		return "", wire.Refuse(wire.ParamsMismatch, "approval %s is for another call; this one needs its own", a.ID)
	}
	return a.SchemaDigest, standing(a, req.IdempotencyKey != "" || req.Retry != nil)
}

// Spend uses an approval up, for a call that the ingress of capability is about to run.
func (d *Desk) Spend(capability string, spend wire.Spend) error {
	if spent, err := d.Store.SpendApproval(capability, spend, d.Now()); spent || err != nil {
		return err
	}
	switch a, err := d.Store.Approval(spend.ApprovalID, d.Now()); {
	case err != nil && !errors.Is(err, store.ErrNoApproval):
		return err
	case a.State == wire.ApprovalSpent && a.Capability == capability:
		return errUsed(a.Decision)
	}
	return errGone()
}

// IsSpentBy reports whether the store shows that this very decision has used its approval up.
func (d *Desk) IsSpentBy(capability string, spend wire.Spend) bool {
	if spend.ApprovalID == "" {
		return false
	}
	a, err := d.Store.Approval(spend.ApprovalID, d.Now())
	return err == nil && a.State == wire.ApprovalSpent && a.Decision == spend.DecisionID && a.Capability == capability && a.Caller == spend.Caller
}
