package egress

import (
	"context"
	"sync"

	"irca/internal/policy"
	"irca/internal/wire"
)

// disclosures remembers which arguments the gateway has asked for. It forgets them at
// each new revision, so that it stops sending what the policy no longer discloses.
type disclosures struct {
	mu       sync.RWMutex
	revision uint64
	paths    map[string][]string // by capability
}

func (c *disclosures) get(capability string, revision uint64) []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.revision != revision {
		return nil
	}
	return c.paths[capability]
}

func (c *disclosures) put(capability string, revision uint64, paths []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.revision != revision || c.paths == nil {
		c.revision, c.paths = revision, map[string][]string{}
	}
	c.paths[capability] = paths
}

// mintDisclosing gets a DET, in two requests if the gateway has yet to say which arguments it wants.
func (e *Egress) mintDisclosing(ctx context.Context, d *delivery) (*wire.Authorization, error) {
	revision := e.State.State().Revision
	var paths []string
	if !d.Lookup {
		paths = e.disclosures.get(d.Capability, revision)
	}
	for range 3 {
		if err := d.disclose(paths); err != nil {
			return nil, err
		}
		authorization, err := e.mint(ctx, d.AuthorizeRequest)
		if err != nil || authorization.Disclose == nil {
			return authorization, err
		}
		paths = authorization.Disclose
		e.disclosures.put(d.Capability, revision, paths)
	}
	return nil, wire.Refuse(wire.StaleState, "what the policy discloses keeps changing; try again")
}

// disclose puts in d's request the arguments at paths, and no others.
func (d *delivery) disclose(paths []string) (err error) {
	if d.Disclose, d.RestrictedParams = paths, nil; len(paths) == 0 {
		return nil
	}
	if d.RestrictedParams, err = policy.Disclose(paths, d.arguments); err != nil {
		return wire.Refuse(wire.Malformed, "%v", err)
	}
	return wire.CheckDisclosed(d.RestrictedParams)
}
