package guard

import (
	"errors"
	"strings"
	"sync"
	"time"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/wire"
	"irca/xds"
)

// maxCachedTokens bounds the cache at a few MiB. A full one starts again, which costs only time.
const maxCachedTokens = 4096

// A tokenCache remembers the scoped tokens whose signatures are good under one
// edition of the keys. Everything else about them is checked at each call.
type tokenCache struct {
	mu      sync.RWMutex
	edition uint64
	claims  map[string]*det.Claims
}

func (c *tokenCache) get(edition uint64, token string) *det.Claims {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.edition != edition {
		return nil
	}
	return c.claims[token]
}

func (c *tokenCache) put(edition uint64, token string, claims *det.Claims) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.edition != edition || c.claims == nil || len(c.claims) >= maxCachedTokens {
		c.edition, c.claims = edition, map[string]*det.Claims{}
	}
	c.claims[strings.Clone(token)] = claims
}

func (g *Guard) verify(state *xds.State, token string) (*det.Claims, error) {
	if token == "" {
		return nil, wire.Refuse(wire.DETMissing, "the request has no %s header; call through an egress, or get a DET from the gateway's /authorize", det.Header)
	}
	if claims := g.verified.get(state.Edition, token); claims != nil {
		return claims, nil
	}
	claims, err := state.Keys.Verify(token)
	if err != nil {
		return nil, wire.Refuse(wire.DETInvalid, "the DET was not signed by this mesh's gateway, or is damaged; get a new one").Because(err.Error())
	}
	if claims.Binding == wire.Scoped {
		g.verified.put(state.Edition, token, claims)
	}
	return claims, nil
}

func (g *Guard) checkClaims(c *det.Claims, peer *identity.Peer, now time.Time) error {
	switch err := c.CheckTime(now); {
	case errors.Is(err, det.ErrExpired):
		return wire.Refuse(wire.DETExpired, "the DET expired at %s; get a new one", c.ExpiresAt.Format(time.RFC3339))
	case err != nil:
		return wire.Refuse(wire.DETInvalid, "the DET is not valid yet; check the clocks of the gateway and the ingress")
	case c.Issuer != g.issuer:
		return wire.Refuse(wire.DETInvalid, "the DET was not issued by this mesh's gateway; get a new one")
	case c.Audience != g.audience:
		return wire.Refuse(wire.WrongAudience, "the DET is for another instance; send it to the address that came with it")
	case c.Boot != g.Boot:
		return wire.Refuse(wire.WrongAudience, "the instance has restarted since the DET was issued; get a new one")
	case c.Subject != peer.ID.String():
		return wire.Refuse(wire.WrongSubject, "the DET was issued to another node; get your own")
	}
	return nil
}
