package gateway

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"irca/gateway/evidence"
	xdsserver "irca/xds/server"
)

// A chore is background work that is tried again at its next turn if it fails.
type chore struct {
	name  string
	every time.Duration
	run   func() error
	wake  <-chan struct{} // optional: for a turn before its time
}

func (g *gateway) chores(ctx context.Context) []chore {
	return append(g.sharingChores(ctx), []chore{
		{name: "send a heartbeat", every: xdsserver.BeatInterval, run: g.heartbeat},
		{name: "reload the policy", every: policyPollInterval, run: g.policyFile.poll},
		{name: "renew the gateway's certificate", every: time.Second, run: g.identity.renew},
		{name: "copy the revocations", every: time.Second, run: g.witness.update},
		{name: "pin approved definitions", every: time.Second, run: g.settleDefinitions},
		{name: "rotate keys", every: time.Minute, run: g.rotateIfDue},
		{name: "prune the mirrors of audit logs", every: g.mirrors.PruneInterval(), run: g.mirrors.Prune},
		{name: "index the audit logs", every: evidence.TendInterval, run: func() error { return g.mirrors.Tend(ctx) }},
		{name: "announce calls that wait for approval", every: time.Second / 2, run: func() error { return g.approvals.Announce(ctx) }},
		{name: "drop expired approvals", every: 5 * time.Second, run: g.approvals.Prune},
		{name: "forget departed instances", every: min(g.SVIDLifetime, time.Minute), run: g.forgetDeparted},
		{name: "drop what has expired", every: 30 * time.Second, run: func() error {
			return errors.Join(g.state.Expire(), g.registry.Sweep(), g.store.Prune(g.Now()))
		}},
	}...)
}

// heartbeat goes out even if the store cannot be read. It then shows its age,
// and sidecars stop taking their state for fresh.
func (g *gateway) heartbeat() error {
	defer g.xds.Beat()
	if g.sharing != nil {
		return nil // keepLevel reads it, which can take long
	}
	return g.state.Refresh()
}

func (c chore) repeat(ctx context.Context, logger *slog.Logger) {
	ticker := time.NewTicker(c.every)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-c.wake:
		}
		err := c.run()
		if err != nil && !failing {
			logger.Error("could not "+c.name+"; retrying", "error", err)
		}
		failing = err != nil
	}
}
