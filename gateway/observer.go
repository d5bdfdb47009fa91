package gateway

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"irca/gateway/search"
	"irca/internal/metrics"
	"irca/internal/telemetry"
	"irca/internal/wire"
)

// An observer makes metrics and spans of the gateway's answers.
type observer struct {
	registry *metrics.Registry
	metrics  *metrics.Gateway
	tracer   *telemetry.Tracer // nil if tracing is off
	revised  atomic.Int64      // when the revision in force came, in Unix nanoseconds
}

func newObserver(ctx context.Context, config Config) (*observer, error) {
	registry, err := metrics.New(config.MetricsTokenFile)
	if err != nil {
		return nil, err
	}
	return &observer{registry: registry, tracer: telemetry.Open(ctx, "", config.Logger)}, nil
}

// watch is called once g has all its parts.
func (o *observer) watch(g *gateway) {
	o.revised.Store(g.Now().UnixNano())
	o.registry.WatchIdentity(g.identity.source)
	o.registry.WatchRevision(func() uint64 { return g.state.Current().Revision })
	o.metrics = o.registry.Gateway(metrics.Mesh{
		Lag: func() (int, time.Duration) {
			_, behind := g.registry.Progress(g.state.Current().Revision)
			return len(behind), g.Now().Sub(time.Unix(0, o.revised.Load()))
		},
		PolicyRejected: func() bool { return *g.policyFile.problem.Load() != "" },
		Nodes:          func() []wire.NodeStatus { return g.registry.Status(g.state.Current()) },
		Pending: func() (int, error) {
			pending, err := g.waiting(g.state.Current())
			return len(pending), err
		},
	}, search.Match, search.Ambiguous, search.None)
}

func (o *observer) report(r *request, answer any, took time.Duration) {
	traceID := r.trace
	switch answer := answer.(type) {
	case wire.Failure:
		o.metrics.Refused(answer.Error.Reason)
	case *wire.Authorization:
		if traceID = cmp.Or(traceID, answer.DecisionID); answer.DET != "" {
			o.metrics.Minted(answer, took)
		}
	case *wire.Discovery:
		o.metrics.Discovered(answer.Verdict, bestOf(answer).Confidence, took)
	}
	if o.tracer != nil && r.peer.Name != "" { // a stranger makes no spans
		o.trace(r, answer, telemetry.Origin{Traceparent: r.header.Get("Traceparent"), TraceID: traceID, At: r.started})
	}
}

// trace makes a request's span when it is over, since only its DET tells which trace it is in.
func (o *observer) trace(r *request, answer any, from telemetry.Origin) {
	path := r.url.Path
	if path != wire.PathAuthorize && path != wire.PathDiscover && path != wire.PathRegister && path != wire.PathRevoke {
		return
	}
	span := o.tracer.Server("POST "+path, from)
	defer span.End()
	span.Set(telemetry.Caller, r.peer.Name)
	span.Set(telemetry.Instance, r.peer.Instance)
	switch answer := answer.(type) {
	case wire.Failure:
		if span.Refused(answer.Error); path == wire.PathAuthorize {
			span.Denial(answer.Error.Reason)
		}
	case *wire.Authorization:
		if answer.DET != "" {
			span.Authorization(r.subject, answer)
		}
	case *wire.Discovery:
		span.Discovery(answer.Verdict, bestOf(answer))
	case *wire.Registered:
		span.Registration(len(answer.Held))
	case *wire.Change:
		span.Revocation(*answer.Denial, answer.Revision)
	}
}

func bestOf(found *wire.Discovery) wire.Match {
	if len(found.Matches) == 0 {
		return wire.Match{}
	}
	return found.Matches[0]
}
