package egress

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"irca/identity/det"
	"irca/internal/hop"
	"irca/internal/strictjson"
	"irca/internal/telemetry"
	"irca/internal/wire"
	"irca/sidecar/chain"
)

const (
	maxAttempts = 6
	retryPause  = 50 * time.Millisecond

	// retryWindow is well inside the ten minutes for which a ledger keeps the egress's own keys.
	retryWindow = 5 * time.Minute
)

// errAgain from an attempt means that nothing ran, and that another attempt may fare better.
var errAgain = errors.New("the session was lost")

// A delivery is one request on its way through the mesh.
type delivery struct {
	wire.AuthorizeRequest
	parents   chain.Parents    // the calls that it may continue
	trace     chain.Context    // the agent's
	span      *telemetry.Span  // nil unless it is traced
	canonical func() []byte    // the request's, if it is a call
	arguments strictjson.Value // of that call
	dropMeta  func()           // takes from the request, if it is the client's own, what differs between its repeats
	without   []string         // instances that lack the task or the stream that it names
	once      bool             // it has an effect that no ledger knows of, so it cannot be asked about
	fresh     bool             // it needs the count of instances as it is now, and not as a cached DET has it

	started time.Time
	salt    string
	inDoubt bool // an earlier attempt at a write may have run
	waited  bool // for instances that had all failed

	unavailable error // the last ingress's account of why its server could not be used
}

// deliver gets a DET and has attempt use it, again if that is safe and could
// help. A write that may have run is only ever asked about, at the same ledger
// and under the same key. Every error is a refusal.
func (e *Egress) deliver(ctx context.Context, d delivery, attempt func(link) error) (err error) {
	d.Channels, d.started = e.Channels, e.Now()
	if !d.Lookup {
		d.parents.Continue(&d.AuthorizeRequest)
	}
	d.Avoid = slices.Concat(d.Avoid, d.without)
	ctx = e.observe(ctx, &d)
	defer func() { e.report(ctx, &d, err) }()
	for n := 1; ; n++ {
		l, reused, err := e.authorize(ctx, &d)
		if err == nil {
			e.granted(&d, &l, n)
		}
		again := false
		if err != nil {
			again = d.afterGatewayRefusal(err)
		} else if err = attempt(l); err == nil {
			return nil
		} else if wire.IsRefusal(err, wire.ApprovalRequired) && d.canonical != nil {
			err = e.file(ctx, &d, l)
			again = err == nil || wire.IsRefusal(err, wire.StaleState)
		} else {
			e.Logger.Debug("an attempt failed", "decision", l.DecisionID, "instance", l.Target.Instance, "error", err)
			if again = d.afterFailure(l, reused, err); again && !brokeOff(err) {
				e.scoped.drop(l.Authorization)
			}
		}
		if !again || n == maxAttempts || age(d.started, e.Now()) > retryWindow || !pause(ctx, time.Duration(n-1)*retryPause) {
			return d.refusal(cmp.Or(err, errAgain))
		}
	}
}

// age is the longer of what the two clocks say: the wall clock can be set back,
// and the monotonic one stands still while the machine sleeps.
func age(since, now time.Time) time.Duration {
	return max(now.Sub(since), now.Round(0).Sub(since))
}

// brokeOff reports whether an attempt was sent and got no answer, not even a refusal.
func brokeOff(err error) bool {
	_, refused := errors.AsType[*wire.Refusal](err)
	return !refused && !errors.Is(err, hop.ErrNotSent) && !errors.Is(err, errAgain)
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

func (e *Egress) authorize(ctx context.Context, d *delivery) (l link, reused bool, err error) {
	l.peers = &e.peers
	cached, current := e.cachedDET(ctx, d.AuthorizeRequest)
	if current && !d.fresh {
		l.Authorization = cached
		return l, true, nil
	}
	if d.canonical != nil && d.salt == "" {
		salt := det.NewSalt()
		d.salt, d.ParamsDigest = salt.String(), det.Digest(salt, d.canonical())
	}
	l.salt = d.salt
	l.Authorization, err = e.mintDisclosing(ctx, d)
	if cached != nil && wire.IsRefusal(err, wire.GatewayUnavailable) {
		l.Authorization = cached
		return l, true, nil
	}
	return l, false, err
}

func (d *delivery) afterGatewayRefusal(err error) (again bool) {
	if wire.IsRefusal(err, wire.UpstreamUnavailable, wire.OutcomeUnknown) && len(d.Avoid) > len(d.without) && !d.waited {
		// No instance is left. Those that failed may only have been between two certificates.
		d.Avoid, d.waited = slices.Clone(d.without), true
		return true
	}
	return wire.IsRefusal(err, wire.StaleState) // this sidecar is renewing its own
}

func (d *delivery) afterFailure(l link, reused bool, err error) (again bool) {
	refusal, refused := errors.AsType[*wire.Refusal](err)
	unreachable := errors.Is(err, hop.ErrNotSent) || wire.IsRefusal(err, wire.UpstreamUnavailable)
	if refused && unreachable {
		d.unavailable = err
	}
	switch {
	case wire.IsRefusal(err, wire.OutcomeUnknown), refused && refusal.Final:
		return false
	case brokeOff(err) && d.once:
		d.inDoubt = true
		return false
	case brokeOff(err):
		if l.Effect != wire.Read && !d.Lookup && !d.inDoubt {
			d.inDoubt, d.Instance, d.Avoid = true, l.Target.Instance, nil
			if d.IdempotencyKey == "" {
				d.Retry = &wire.Retry{DecisionID: l.DecisionID, Boot: l.Target.Boot}
			}
		}
		return true
	case unreachable && !d.inDoubt:
		d.Avoid = append(d.Avoid, l.Target.Instance)
	}
	d.Unused = l.DecisionID
	return !refused || unreachable ||
		wire.IsRefusal(err, wire.DETExpired, wire.DETInvalid, wire.WrongAudience, wire.SchemaChanged, wire.StaleState) ||
		// The gateway has the last word on these, and words them so that nothing hidden shows.
		wire.IsRefusal(err, wire.PolicyDenied) || reused && wire.IsRefusal(err, wire.Revoked)
}

func (d *delivery) refusal(err error) error {
	if d.inDoubt && !wire.IsRefusal(err, wire.OutcomeUnknown) {
		return errInterrupted(err)
	}
	if d.unavailable != nil && wire.IsRefusal(err, wire.UpstreamUnavailable) {
		err = d.unavailable // the gateway knows only that no instance is left
	}
	return wire.AsRefusal(err, wire.UpstreamUnavailable, "the node cannot be reached; try again later")
}

func errInterrupted(cause error) *wire.Refusal {
	return wire.Refuse(wire.OutcomeUnknown, "the call was sent and its answer was lost; find out whether it took effect before you repeat it, "+
		"or repeat it with the same idempotency key if it had one").Because(cause.Error())
}
