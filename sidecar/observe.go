package sidecar

import (
	"time"

	"irca/internal/metrics"
	"irca/internal/telemetry"
)

// observe gives the roles their registry and tracer, and has the registry report on what they share.
func (in *instance) observe(registry *metrics.Registry, tracer *telemetry.Tracer) {
	in.metrics, in.tracer = registry, tracer
	joined := in.Now()
	registry.WatchIdentity(in.membership.Source())
	registry.WatchRevision(func() uint64 { return in.state.State().Revision })
	registry.WatchHeartbeat(func() time.Duration {
		return min(in.Now().Sub(joined), in.Now().Sub(in.state.State().Heard)) // which is zero before the first
	})
}
