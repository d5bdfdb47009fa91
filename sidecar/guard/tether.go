package guard

import (
	"context"
	"time"

	"irca/internal/wire"
)

// tie ends the pass's context when its caller leaves, which is how MCP cancels.
// A caller that gave a key means to ask again, so its write gets slack: cut
// short, it could only ever answer outcome_unknown.
func (p *Pass) tie(caller context.Context) {
	if !p.isKeyed() {
		p.ctx, p.cancel = context.WithCancelCause(caller)
		return
	}
	p.ctx, p.cancel = context.WithCancelCause(context.WithValue(context.WithoutCancel(caller), outlastsKey{}, true))
	p.untie = context.AfterFunc(caller, func() {
		if p.RunsOn() {
			select {
			case <-p.ctx.Done():
			case <-time.After(wire.RunOn):
			}
		}
		p.cancel(nil)
	})
}

type outlastsKey struct{}

// Outlasts reports whether ctx is that of a pass which does not end with its caller's connection.
func Outlasts(ctx context.Context) bool { return ctx.Value(outlastsKey{}) != nil }

func (p *Pass) isKeyed() bool { return p.Claims.IdempotencyKey != "" && !p.Claims.TransientKey }

// RunsOn reports whether the call's answer is wanted even if its caller has left.
func (p *Pass) RunsOn() bool { return p.isKeyed() && p.dispatched.Load() }

// Cut ends the pass's context, though its call would run on.
func (p *Pass) Cut() { p.cancel(nil) }
