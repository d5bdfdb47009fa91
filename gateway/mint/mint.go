// Package mint decides on a request for a DET: it picks the instance, records
// the decision and signs it.
package mint

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"irca/gateway/approval"
	"irca/gateway/registry"
	"irca/gateway/store"
	"irca/identity"
	"irca/identity/det"
	"irca/internal/audit"
	"irca/internal/wire"
)

// A Mint is safe for concurrent use.
type Mint struct {
	Registry  *registry.Registry
	Store     *store.Store
	Approvals *approval.Desk
	Audit     *audit.Log
	Now       func() time.Time

	ChainLifetime time.Duration // zero for the default

	twins    twins
	limiters sync.Map // of *rate.Limiter, by the node that is called
}

// Authorize returns a DET, as a child of parent unless that is nil.
// A *wire.Refusal is a "no"; any other error is the gateway's fault.
func (m *Mint) Authorize(caller registry.Caller, req wire.AuthorizeRequest, parent *det.Claims) (*wire.Authorization, error) {
	if err := validate(req); err != nil {
		return nil, err
	}
	claims := m.newClaims(caller, req)
	if parent != nil {
		if err := m.extend(caller, parent, claims); err != nil {
			return nil, err
		}
	}
	if req.Node != "" {
		return m.session(caller, req, claims)
	}
	capability, err := wire.ParseCapability(req.Capability)
	if err != nil {
		return nil, wire.Refuse(wire.Malformed, "%v", err)
	}
	if wire.Namespace(capability.Name) == wire.ResourcePrefix {
		return nil, wire.Refuse(wire.Malformed, "resources are read under a session's DET: give node in place of capability")
	}
	routes, err := m.Registry.Routes(caller, capability)
	if err != nil {
		return nil, m.unroutable(caller, req, err)
	}
	if err := m.checkPath(caller, claims.VisitedNodes, capability.Node); err != nil {
		return nil, err
	}
	rule := routes[0].Offer.Rule
	claims.Action, claims.Effect, claims.Binding = req.Capability, rule.Effect, rule.Binding
	if len(rule.Disclose) > 0 && !req.Lookup && !slices.Equal(req.Disclose, rule.Disclose) {
		return &wire.Authorization{Disclose: rule.Disclose}, nil
	}
	if rule.Binding == wire.Exact {
		if routes, err = m.bind(caller, req, routes, claims); err != nil {
			return nil, err
		}
	}
	route, err := m.choose(caller, req, routes, claims)
	if route == nil {
		return &wire.Authorization{}, err
	}
	claims.SchemaDigest = route.Offer.Definition.Digest
	authorization, err := m.sign(caller, claims, *route)
	if err != nil {
		return nil, err
	}
	authorization.Mirrors, authorization.Replicas = route.Offer.Definition.Mirrors, len(routes)
	authorization.Instances = len(routes) + m.Registry.Down(caller, capability.Node)
	return authorization, nil
}

// bind fills in the claims that tie a DET to one call, and returns the routes that may serve it.
func (m *Mint) bind(caller registry.Caller, req wire.AuthorizeRequest, routes []registry.Route, claims *det.Claims) (_ []registry.Route, err error) {
	rule := &routes[0].Offer.Rule
	if claims.ParamsDigest = req.ParamsDigest; req.ParamsDigest == "" {
		return nil, wire.Refuse(wire.Malformed, "%s needs params_digest", req.Capability)
	}
	if len(rule.Disclose) > 0 && !req.Lookup {
		if claims.RestrictedParams, err = restrictedParams(req, rule.Disclose); err != nil {
			return nil, err
		}
	}
	if claims.ApprovalID = req.ApprovalID; req.ApprovalID != "" {
		if routes, err = m.approvedRoutes(caller, req, routes); err != nil {
			return nil, err
		}
	}
	return routes, m.checkRate(caller, req, routes[0].Target.Node, rule.Rates)
}

// choose picks the route and, for a write, fills in the claims that keep it to one effect.
func (m *Mint) choose(caller registry.Caller, req wire.AuthorizeRequest, routes []registry.Route, claims *det.Claims) (*registry.Route, error) {
	switch isWrite := claims.Effect != wire.Read; {
	case req.Lookup && !isWrite:
		return nil, nil
	case req.IdempotencyKey != "" && isWrite:
		return m.place(caller, req, routes, claims)
	}
	var route *registry.Route
	var err error
	if claims.Effect == wire.Critical {
		route, err = m.twins.route(m.Store, keyUse(caller, req).Key, req, routes, claims.DecisionID, m.Now())
	} else {
		route, err = pick(req, routes)
	}
	if err == nil && claims.Effect != wire.Read {
		claims.IdempotencyKey, claims.TransientKey, claims.FirstBoot = claims.DecisionID, true, route.Target.Boot
		if req.Retry != nil {
			claims.IdempotencyKey, claims.FirstBoot = req.Retry.DecisionID, req.Retry.Boot
		}
	}
	return route, err
}

func (m *Mint) session(caller registry.Caller, req wire.AuthorizeRequest, claims *det.Claims) (*wire.Authorization, error) {
	routes, err := m.Registry.NodeRoutes(caller, req.Node)
	if err != nil {
		return nil, err
	}
	if err := m.checkPath(caller, claims.VisitedNodes, req.Node); err != nil {
		return nil, err
	}
	route, err := pick(req, routes)
	if err != nil {
		return nil, err
	}
	up := map[string]bool{}
	for _, each := range routes {
		up[each.Target.Instance] = true
		if each.Target.Instance == route.Target.Instance {
			// All of them, since a URI that meets two rules needs a channel that is in both.
			claims.Channels = append(claims.Channels, caller.Grant.Shared(each.Offer.Rule)...)
		}
	}
	slices.Sort(claims.Channels)
	claims.Channels = slices.Compact(claims.Channels)
	claims.Action, claims.Effect, claims.Binding = wire.SessionAction(req.Node), wire.Read, wire.Scoped
	authorization, err := m.sign(caller, claims, *route)
	if err == nil {
		authorization.Instances = len(up) + m.Registry.Down(caller, req.Node)
	}
	return authorization, err
}

// pick spreads calls over the instances that the request allows.
func pick(req wire.AuthorizeRequest, routes []registry.Route) (*registry.Route, error) {
	allowed := allowedBy(req, routes)
	if len(allowed) == 0 {
		return nil, wire.Refuse(wire.UpstreamUnavailable, "no suitable instance of %s can be reached; try again later", routes[0].Target.Node)
	}
	return &allowed[rand.IntN(len(allowed))], nil
}

func allowedBy(req wire.AuthorizeRequest, routes []registry.Route) []registry.Route {
	if req.Instance == "" && len(req.Avoid) == 0 {
		return routes
	}
	return slices.DeleteFunc(slices.Clone(routes), func(r registry.Route) bool {
		return slices.Contains(req.Avoid, r.Target.Instance) || req.Instance != "" && req.Instance != r.Target.Instance
	})
}

func (m *Mint) newClaims(caller registry.Caller, req wire.AuthorizeRequest) *det.Claims {
	domain, now := caller.State.Policy.TrustDomain, m.Now().Truncate(time.Second)
	decision := wire.NewID()
	return &det.Claims{
		Issuer:       identity.ID(domain, identity.Gateway, ""),
		Subject:      identity.ID(domain, identity.Node, caller.Node),
		ID:           wire.NewID(),
		IssuedAt:     now,
		ExpiresAt:    now.Add(det.Lifetime),
		Tenant:       caller.Grant.Tenant,
		Roles:        caller.Grant.Roles,
		MinTrust:     string(caller.Grant.MinTrust),
		DecisionID:   decision,
		TraceID:      cmp.Or(req.TraceID, decision),
		VisitedNodes: []string{caller.Node},
		Actor:        req.Actor,
		User:         req.User,
		Purpose:      req.Purpose,
		Revision:     caller.State.Revision,
	}
}

// sign releases no token whose decision is not on record.
func (m *Mint) sign(caller registry.Caller, claims *det.Claims, route registry.Route) (*wire.Authorization, error) {
	target := route.Target
	claims.Audience = identity.Audience(caller.State.Policy.TrustDomain, target.Node, target.Instance)
	claims.Boot, claims.Channel = target.Boot, route.Channel
	if claims.SpansTraces() {
		claims.TraceID = claims.DecisionID // the ingress records each call's own
	}
	token, err := caller.State.Signer.Sign(claims)
	if err != nil {
		return nil, err
	}
	record := claims.Record(audit.Granted, caller.Node, target.Instance)
	record.PolicyDigest = caller.State.Policy.Digest
	if claims.Effect == wire.Read {
		err = m.Audit.Append(&record)
	} else {
		err = m.Audit.Commit(&record)
	}
	if err != nil {
		return nil, err
	}
	return &wire.Authorization{
		DET: token, DecisionID: claims.DecisionID, ExpiresAt: claims.ExpiresAt,
		Effect: claims.Effect, Binding: claims.Binding, Target: target, Replicas: 1,
	}, nil
}
