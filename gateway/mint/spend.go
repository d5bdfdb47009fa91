package mint

import (
	"errors"
	"time"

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

func rateNote(key rate.Key) string { return "rate " + key.Caller + " " + key.Capability }

// count lends use the limiter that has a key's counts, which all gateways share.
func (m *Mint) count(node string, key rate.Key, use func(*rate.Limiter) error) error {
	if !m.Store.Shared() {
		return use(m.limiter(node))
	}
	return m.Store.EditNote(rateNote(key), func(saved []byte) ([]byte, time.Time, error) {
		l, err := rate.Load(key, saved)
		if err == nil {
			err = use(l)
		}
		if err != nil {
			return nil, time.Time{}, err
		}
		return l.Save(key)
	})
}

func (m *Mint) give(node string, key rate.Key, share wire.Share) error {
	if share == (wire.Share{}) {
		return nil
	}
	return m.count(node, key, func(l *rate.Limiter) error {
		l.Give(key, share, m.Now())
		return nil
	})
}

// checkRate refuses early what Spend would. A request that may only be after an earlier call's outcome is left to the ingress.
func (m *Mint) checkRate(caller registry.Caller, req wire.AuthorizeRequest, node string, rates []policy.Rate) error {
	if len(rates) == 0 || req.IdempotencyKey != "" || req.Retry != nil {
		return nil
	}
	key, l := rate.Key{Caller: caller.Node, Capability: req.Capability}, m.limiter(node)
	if m.Store.Shared() {
		saved, err := m.Store.Note(rateNote(key))
		if err == nil {
			l, err = rate.Load(key, saved)
		}
		if err != nil {
			return err
		}
	}
	return l.Check(key, rates, m.Now())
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
		err = m.count(ingress.Node, key, func(l *rate.Limiter) (err error) {
			taken, err = l.Take(key, rates, spend.LaterRound, m.Now())
			return err
		})
	}
	if wire.IsRefusal(err, wire.RateLimited) && m.Approvals.IsSpentBy(key.Capability, spend) {
		return &wire.Spent{}, nil // a resend: the gateway whose answer was lost has taken both
	}
	if err == nil && spend.ApprovalID != "" {
		if err = m.Approvals.Spend(key.Capability, spend); err != nil {
			_ = m.give(ingress.Node, key, taken.Share) // what is not given back errs on the safe side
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
	if refund.ApprovalID != "" {
		_, err = m.Store.RestoreApproval(key.Capability, refund.Spend)
	}
	return errors.Join(err, m.give(ingress.Node, key, refund.Share))
}
