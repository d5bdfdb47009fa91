package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"irca/identity"
	"irca/internal/wire"
)

const (
	enrolTimeout = 10 * time.Second
	renewalPoll  = 250 * time.Millisecond
	maxRetry     = 2 * time.Second
)

// A membership keeps the instance enrolled.
type membership struct {
	*identity.Enroller
	logger *slog.Logger

	rejected atomic.Bool // the gateway no longer accepts the SVID
}

// join gets the first SVID. It waits for a gateway that is away, but not for one that says no.
func (m *membership) join(ctx context.Context) error {
	for pause, reported := 50*time.Millisecond, false; ; pause = min(2*pause, maxRetry) {
		err := m.enrol(ctx)
		refusal, refused := errors.AsType[*wire.Refusal](err)
		switch {
		case err == nil, errors.Is(err, identity.ErrOtherMesh), errors.Is(err, identity.ErrOtherGateway):
			return err
		case refused && !wire.IsRefusal(err, wire.GatewayUnavailable, wire.RateLimited, wire.StaleState):
			return fmt.Errorf("the gateway refused to enrol this instance: %s", refusal.Message)
		case !reported && pause > 100*time.Millisecond:
			m.logger.Warn("waiting for the gateway", "error", err)
			reported = true
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (m *membership) enrol(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, enrolTimeout)
	defer cancel()
	return m.Enrol(ctx)
}

// renew replaces the SVID whenever that is due. It polls the wall clock, because
// a timer would not count the time for which a laptop slept.
func (m *membership) renew(ctx context.Context, renewed func()) {
	for pause, reported := renewalPoll, false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if err := m.RememberOldestIssuer(); err != nil {
			m.logger.Warn("could not save which issuers are retired", "error", err)
		}
		if !m.rejected.Swap(false) && !m.Source().NeedsRenewal() {
			continue
		}
		before, _ := m.Source().GetX509SVID()
		err := m.enrol(ctx)
		if after, _ := m.Source().GetX509SVID(); after != before {
			renewed() // even if it could not be saved
		}
		if err == nil {
			pause, reported = renewalPoll, false
			continue
		}
		if pause = min(2*pause, maxRetry); !reported && ctx.Err() == nil {
			m.logger.Warn("could not renew the certificate; retrying", "error", err)
			reported = true
		}
	}
}
