package guard

import (
	"bytes"
	"errors"

	"irca/internal/policy"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/xds"
)

// takeRule fixes the rule of the pass's call, and reports whether it has anything to judge.
func (p *Pass) takeRule(s *xds.State) bool {
	p.rule = &p.guard.offerOf(s, p.Tool).rule
	return p.rule.Judges() || len(p.Claims.RestrictedParams) > 0
}

// judge applies the pass's rule to the arguments that the upstream will get, whatever their protocol.
// The egress has disclosed from those that were sent, which may be more. It consumes nothing.
func (p *Pass) judge(s *xds.State, arguments, sent strictjson.Value) error {
	c := p.Claims
	verdict := s.Denials.Judge(*p.rule, arguments, policy.Caller{
		Node: p.peer.Name, Tenant: c.Tenant, Channel: c.Channel, Roles: c.Roles, Actor: c.Actor, Purpose: c.Purpose,
	})
	refusal, _ := errors.AsType[*wire.Refusal](verdict.Err())
	if verdict.Outcome == policy.Deny {
		refusal.Final = c.Revision == s.Revision // an older DET may lack a role that the caller has now
		return refusal
	}
	if err := p.checkDisclosed(sent); err != nil {
		return err
	}
	for _, finding := range verdict.Recorded {
		p.findings = append(p.findings, wire.Refusal{Reason: finding.Reason, Cause: "rule " + finding.Rule})
	}
	if verdict.Outcome == policy.NeedsApproval && c.ApprovalID == "" {
		if c.Effect == wire.Read {
			return refusal
		}
		p.unapproved = refusal // the ledger may hold the outcome of an approved call with this key
	}
	return nil
}

// checkDisclosed makes sure that the gateway signed and recorded what the policy discloses of these arguments.
func (p *Pass) checkDisclosed(arguments strictjson.Value) (err error) {
	var want []byte
	if len(p.rule.Disclose) > 0 {
		want, err = policy.Disclose(p.rule.Disclose, arguments)
	}
	switch {
	case err == nil && bytes.Equal(want, p.Claims.RestrictedParams):
		return nil
	case p.Claims.Revision != p.revision:
		return wire.Refuse(wire.PolicyDenied, "the policy has changed, and the DET's restricted_params are not what it discloses; authorize again")
	}
	return wire.Refuse(wire.ParamsMismatch, "the DET's restricted_params are not those of the arguments; get a DET for the call that you make")
}

// recordFindings writes what the rules that only record would have done to a call that is about to run.
func (p *Pass) recordFindings() error {
	for _, finding := range p.findings {
		if err := p.NoteFinding(finding.Reason, finding.Cause); err != nil {
			return err
		}
	}
	return nil
}
