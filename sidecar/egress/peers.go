package egress

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/hop"
	"irca/internal/strictjson"
	"irca/internal/telemetry"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/chain"
	"irca/sidecar/mcp"
	"irca/xds"
)

// A peer is an instance at an address.
type peer struct{ node, instance, address string }

// peers holds a connection pool for each instance that the egress calls.
type peers struct {
	identity *identity.Source
	state    *xds.Holder

	whereabouts whereabouts

	mu    sync.Mutex
	pools map[peer]*pool
}

type pool struct {
	*hop.Client
	used bool // since the last reconnect
}

func (ps *peers) client(target wire.Target) (*hop.Client, error) {
	p := peer{target.Node, target.Instance, target.Address}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	// Under the lock, so that a revocation either is seen here or finds the pool.
	if ps.state.State().Denials.HasInstance(p.node, p.instance) {
		return nil, fmt.Errorf("%w: the instance is revoked", hop.ErrNotSent)
	}
	if ps.pools[p] == nil {
		if ps.pools == nil {
			ps.pools = map[peer]*pool{}
		}
		ps.pools[p] = &pool{Client: hop.NewClient(hop.ClientConfig{
			Network: "tcp", Address: p.address, MaxIdle: 30 * time.Second,
			TLS: ps.identity.ClientTLS(identity.Instance(p.node, p.instance)),
		})}
	}
	ps.pools[p].used = true
	return ps.pools[p].Client, nil
}

// reconnect also forgets the instances that are no longer called.
func (ps *peers) reconnect() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for p, pool := range ps.pools {
		if pool.Reconnect(); !pool.used && !pool.Connected() {
			delete(ps.pools, p)
		}
		pool.used = false
	}
}

func (ps *peers) closeIf(match func(peer) bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for p, pool := range ps.pools {
		if match(p) {
			pool.Close()
			delete(ps.pools, p)
		}
	}
}

// A link is the way to one instance under one DET.
type link struct {
	*wire.Authorization
	peers *peers
	salt  string
	span  *telemetry.Span // nil unless the call is traced
}

// Do sends req with the DET. The ingress's refusal comes back as a *wire.Refusal.
func (l link) Do(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	client, err := l.peers.client(l.Target)
	if err != nil {
		return nil, err
	}
	req.Header.Set(det.Header, l.DET)
	if l.salt != "" {
		req.Header.Set(det.SaltHeader, l.salt)
	}
	if l.span != nil {
		chain.Context(l.span.Context()).SetHeader(&req.Header)
	}
	resp, err := client.Do(ctx, req)
	if err == nil {
		resp.Body = l.span.Hold(resp.Body)
	}
	if err == nil && resp.Status == wire.StatusNoSidecar {
		resp.Body.Close()
		return nil, fmt.Errorf("the Envoy of instance %s got no answer from its sidecar", l.Target.Instance)
	}
	if err != nil || resp.Header.Get(mcp.RefusalHeader) == "" {
		return resp, err
	}
	body, err := hop.ReadAll(resp, 64<<10)
	if err != nil {
		return nil, err
	}
	message, _ := strictjson.Parse(body)
	refusal := mcp.RefusalIn(message)
	if strings.HasPrefix(req.Path, a2a.Path) {
		refusal = a2a.ReadRefusal(body)
	}
	if refusal != nil {
		return nil, refusal
	}
	return nil, fmt.Errorf("instance %s sent a refusal that cannot be read", l.Target.Instance)
}
