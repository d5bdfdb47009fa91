package gateway

import (
	"context"
	"errors"
	"log/slog"
	"time"

	xdsserver "irca/xds/server"
)

// A chore is background work that is tried again at its next turn if it fails.
type chore struct {
	name  string
	every time.Duration
	run   func() error
}

func (g *gateway) chores(ctx context.Context) []chore {
	return []chore{
		{"send a heartbeat", xdsserver.BeatInterval, g.heartbeat},
		{"reload the policy", policyPollInterval, g.policyFile.poll},
		{"renew the gateway's certificate", time.Second, g.identity.renew},
		{"copy the revocations", time.Second, g.witness.update},
		{"pin approved definitions", time.Second, g.settleDefinitions},
		{"rotate keys", time.Minute, g.rotateIfDue},
		{"prune the mirrors of audit logs", g.mirrors.PruneInterval(), g.mirrors.Prune},
		{"announce calls that wait for approval", time.Second / 2, func() error { return g.approvals.Announce(ctx) }},
		{"drop expired approvals", 5 * time.Second, g.approvals.Prune},
		{"drop what has expired", 30 * time.Second, func() error {
			return errors.Join(g.state.Expire(), g.registry.Sweep(), g.store.Prune(g.Now()))
		}},
	}
}

// heartbeat goes out even if the store cannot be read. It then shows its age,
// and sidecars stop taking their state for fresh.
func (g *gateway) heartbeat() error {
	defer g.xds.Beat()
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
		}
		err := c.run()
		if err != nil && !failing {
			logger.Error("could not "+c.name+"; retrying", "error", err)
		}
		failing = err != nil
	}
}
