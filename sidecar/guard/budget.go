package guard

import (
	"context"
	"time"

	"irca/internal/rate"
	"irca/internal/wire"
)

// gatewayTimeout is how long a call waits for the gateway to count it.
const gatewayTimeout = 3 * time.Second

// A charge is what a call has spent of what is scarce: its rates' budget and its approval.
type charge struct {
	wire.Spend
	wire.Share
}

// pay is the last step that can refuse a call, so nothing that is refused or merely repeated costs anything.
// The ingress counts scoped calls itself. The gateway counts exact ones, for all replicas.
func (p *Pass) pay() error {
	if p.rule == nil || len(p.rule.Rates) == 0 && p.Claims.ApprovalID == "" {
		return nil
	}
	g := p.guard
	_, _, laterRound := p.message.round()
	p.charge = &charge{Spend: wire.Spend{Caller: p.peer.Name, Name: p.Tool.Name, DecisionID: p.Claims.DecisionID, ApprovalID: p.Claims.ApprovalID, LaterRound: laterRound}}
	var spent wire.Spent
	var err error
	if p.Claims.Binding == wire.Scoped {
		spent.Taken, err = g.rates.Take(p.rateKey(), p.rule.Rates, laterRound, g.Now())
	} else if err = p.tellGateway(wire.PathSpend, p.charge.Spend, &spent); err != nil {
		return wire.Refuse(wire.GatewayUnavailable, "%s has a rate or needs approval, and its ingress cannot reach the gateway; nothing ran, so try again later", p.Claims.Action).Because(err.Error())
	} else if spent.Refusal != nil {
		err = spent.Refusal
	}
	if err != nil {
		p.charge = nil
		return err
	}
	p.charge.Share = spent.Share
	for _, rule := range spent.Exceeded {
		p.findings = append(p.findings, wire.Refusal{Reason: wire.RateLimited, Cause: rule})
	}
	return nil
}

// refund undoes pay, for a call that certainly did not run.
func (p *Pass) refund() {
	if c := p.charge; c != nil {
		p.charge = nil
		p.give(wire.Refund{Spend: c.Spend, Share: c.Share})
	}
}

// isCounted reports whether the call took from a rate's budget.
func (p *Pass) isCounted() bool { return p.charge != nil && p.charge.Share != wire.Share{} }

// allowRound lets the caller answer the server's question without paying for a second call.
func (p *Pass) allowRound() {
	spend := p.charge.Spend
	spend.ApprovalID = ""
	p.give(wire.Refund{Spend: spend, Share: wire.Share{Round: true}})
}

func (p *Pass) give(refund wire.Refund) {
	if p.Claims.Binding == wire.Scoped {
		p.guard.rates.Give(p.rateKey(), refund.Share, p.guard.Now())
	} else {
		_ = p.tellGateway(wire.PathRefund, refund, new(wire.Empty)) // what is not given back errs on the safe side
	}
}

func (p *Pass) rateKey() rate.Key { return rate.Key{Caller: p.peer.Name, Capability: p.Claims.Action} }

// tellGateway goes on if the caller leaves, so that the ingress knows what was spent.
func (p *Pass) tellGateway(path string, in, out any) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), gatewayTimeout)
	defer cancel()
	return p.guard.Gateway.Post(ctx, path, in, out)
}
