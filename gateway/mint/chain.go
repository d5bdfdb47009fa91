package mint

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"irca/gateway/registry"
	"irca/identity"
	"irca/identity/det"
	"irca/internal/wire"
)

// Parent returns the claims of the DET under which the caller was itself called,
// or nil if req starts a chain. All that is known of a chain is in that token.
func (m *Mint) Parent(caller registry.Caller, req wire.AuthorizeRequest) (*det.Claims, error) {
	if req.Parent == "" {
		return nil, nil
	}
	keys, err := det.NewKeys(caller.State.Keys.ParentKeys(m.Now())...)
	if err != nil {
		return nil, err
	}
	parent, err := keys.Verify(req.Parent)
	if err != nil {
		return nil, wire.Refuse(wire.DETInvalid, "the parent DET was not signed by this mesh's gateway, or is damaged, so its chain cannot go on").Because(err.Error())
	}
	instance, isOurs := strings.CutPrefix(parent.Audience, identity.Audience(caller.State.Policy.TrustDomain, caller.Node, ""))
	switch {
	case !isOurs:
		return nil, wire.Refuse(wire.WrongAudience, "the parent DET is for another node; only the node that was called can continue a chain")
	case caller.State.Denials.HasInstance(caller.Node, instance):
		return nil, errChainRevoked("the instance that was called is revoked")
	}
	if parent.SpansTraces() && wire.IsHex(req.TraceID, 32) {
		parent.TraceID = req.TraceID
	}
	return parent, nil
}

// extend makes claims those of a child of parent.
func (m *Mint) extend(caller registry.Caller, parent, claims *det.Claims) error {
	deadline := parent.ChainDeadline
	if deadline.IsZero() {
		deadline = parent.IssuedAt.Add(cmp.Or(m.ChainLifetime, wire.DefaultChainLifetime)).Truncate(time.Second)
	}
	claims.TraceID, claims.ParentID, claims.ChainDeadline = parent.TraceID, parent.DecisionID, deadline
	claims.VisitedNodes = append(slices.Clone(parent.VisitedNodes), caller.Node)
	claims.Ancestors = append(slices.Clone(parent.Ancestors), parent.ID)
	if cause := revokedIn(caller, parent, claims); cause != "" {
		return errChainRevoked(cause)
	}
	switch {
	case parent.Actor != "" && claims.Actor != parent.Actor:
		return wire.Refuse(wire.PolicyDenied, "this call continues a chain that began for another actor; name none, and it inherits that one")
	case !m.Now().Before(deadline):
		return m.errLoop(caller, claims.VisitedNodes, "the chain %s passed its deadline at "+deadline.Format(time.RFC3339)+", so it can make no more calls")
	}
	return nil
}

// revokedIn says what has been taken away of all that a child's claims rest on, or "".
func revokedIn(caller registry.Caller, parent, child *det.Claims) string {
	denials := caller.State.Denials
	for _, id := range child.Ancestors {
		if denials.Has(wire.KindDET, id) {
			return "DET " + id + " of its chain is revoked"
		}
	}
	for _, name := range parent.VisitedNodes {
		if _, exists := caller.State.Policy.Node(name); !exists || denials.Has(wire.KindNode, name) {
			return "node " + name + " of its chain is revoked, or no longer in the policy"
		}
	}
	capability, err := wire.ParseCapability(parent.Action)
	if err != nil || len(parent.VisitedNodes) == 0 {
		return "" // a session's DET does not say which resource was read
	}
	name := parent.VisitedNodes[len(parent.VisitedNodes)-1]
	from, _ := caller.State.Policy.Node(name)
	to, exists := caller.State.Policy.Node(caller.Node)
	if !exists {
		return caller.Node + " is no longer in the policy"
	}
	if _, err := denials.Admit(to.Rule(capability.Name), parent.Action, name, from.Grant); err != nil {
		return name + " may no longer call " + parent.Action + ": " + err.Error()
	}
	return ""
}

func errChainRevoked(cause string) error {
	return wire.Refuse(wire.Revoked, "the call that this one continues is no longer permitted, so its chain cannot go on; ask an operator").Because(cause)
}

// checkPath refuses a call that goes back or too far. The target must be known to be visible.
// A node that calls its own tools makes a hop, and no cycle.
func (m *Mint) checkPath(caller registry.Caller, visited []string, target string) error {
	switch {
	case target != caller.Node && slices.Contains(visited, target):
		return m.errLoop(caller, append(slices.Clone(visited), target), "%s is a cycle; answer with what you have, or ask a node that is not in this chain")
	case len(visited) > wire.MaxHops:
		return m.errLoop(caller, append(slices.Clone(visited), target), "%s is longer than a chain may be; answer with what you have")
	}
	return nil
}

// errLoop puts a path in format. The caller reads only the names that it knows
// already: its own, its caller's, and those of the nodes that it may see.
func (m *Mint) errLoop(caller registry.Caller, path []string, format string) error {
	shown := slices.Clone(path)
	for i, name := range path {
		calledIt := i+1 < len(path) && path[i+1] == caller.Node
		if name != caller.Node && !calledIt && !m.Registry.Shows(caller.State.Policy, name, caller.Grant) {
			shown[i] = "(hidden)"
		}
	}
	const arrow = " -> "
	return wire.Refuse(wire.LoopDetected, format, strings.Join(shown, arrow)).Because(strings.Replace(format, "%s", strings.Join(path, arrow), 1))
}
