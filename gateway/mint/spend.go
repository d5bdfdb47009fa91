package mint

import (
	"errors"

	"irca/gateway/registry"
	"irca/internal/policy"
	"irca/internal/rate"
	"irca/internal/wire"
)

// limiter returns the counts of a node's calls. Each node has its own, so that none can fill another's.
func (m *Mint) limiter(node string) *rate.Limiter {
	l, _ := m.limiters.LoadOrStore(node, new(rate.Limiter))
	return l.(*rate.Limiter)
}

// checkRate refuses early what Spend would. A request that may only be after an earlier call's outcome is left to the ingress.
func (m *Mint) checkRate(caller registry.Caller, req wire.AuthorizeRequest, node string, rates []policy.Rate) error {
	if len(rates) == 0 || req.IdempotencyKey != "" || req.Retry != nil {
		return nil
	}
	return m.limiter(node).Check(rate.Key{Caller: caller.Node, Capability: req.Capability}, rates, m.Now())
}

func spendKey(ingress registry.Caller, spend wire.Spend) (rate.Key, error) {
	capability, err := wire.ParseCapability(ingress.Node + "/" + spend.Name)
	if err != nil || wire.CheckName(spend.Caller) != nil || !wire.IsHex(spend.DecisionID, 32) {
		return rate.Key{}, wire.Refuse(wire.Malformed, "give the caller, the capability's name and the decision_id")
	}
	return rate.Key{Caller: spend.Caller, Capability: capability.String()}, nil
}

// Spend counts a call that an ingress is about to run, and uses up its approval: both or neither.
func (m *Mint) Spend(ingress registry.Caller, spend wire.Spend) (*wire.Spent, error) {
	key, err := spendKey(ingress, spend)
	if err != nil {
		return nil, err
	}
	node, ok := ingress.State.Policy.Node(ingress.Node)
	if !ok {
		return nil, wire.Refuse(wire.PolicyDenied, "%s is no longer in the policy", ingress.Node)
	}
	var taken wire.Taken
	if rates := node.Rule(spend.Name).Rates; len(rates) > 0 {
		taken, err = m.limiter(ingress.Node).Take(key, rates, spend.LaterRound, m.Now())
	}
	if err == nil && spend.ApprovalID != "" {
		if err = m.Approvals.Spend(key.Capability, spend); err != nil {
			m.limiter(ingress.Node).Give(key, taken.Share, m.Now())
		}
	}
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		return &wire.Spent{Refusal: refusal}, nil
	}
	return &wire.Spent{Taken: taken}, err
}

// Refund gives a caller back what a call did not use. Only the ingress is believed on that.
func (m *Mint) Refund(ingress registry.Caller, refund wire.Refund) error {
	key, err := spendKey(ingress, refund.Spend)
	if err != nil {
		return err
	}
	m.limiter(ingress.Node).Give(key, refund.Share, m.Now())
	if refund.ApprovalID != "" {
		_, err = m.Store.RestoreApproval(key.Capability, refund.Spend)
	}
	return err
}
