package guard

import (
	"slices"
	"strings"

	"irca/internal/audit"
	"irca/internal/policy"
	"irca/internal/wire"
	"irca/sidecar/mcp"
	"irca/xds"
)

// An Inspection is what the policy wants inspected of one request.
type Inspection struct {
	Services   []policy.Inspection
	Capability string // or the session's action
	Wrote      bool   // what is answered may have had an effect

	// Ambient says that the request names no capability. What it carries may be
	// about any that its caller reaches, so the services are those of all of them.
	Ambient bool
}

// Inspection returns no services for a request that needs none.
func (p *Pass) Inspection() (Inspection, error) {
	g, s := p.guard, p.guard.State.State()
	if s.Node.Policy == nil {
		return Inspection{}, wire.Refuse(wire.PolicyDenied, "%s is no longer in the policy; ask an operator", g.Node)
	}
	if p.Tool != nil {
		rule, err := g.ruleOf(s, p.Tool.Name)
		return Inspection{Services: rule.Inspections, Capability: p.Claims.Action, Wrote: p.Claims.Effect != wire.Read}, err
	}
	in := Inspection{Capability: p.action(), Wrote: p.Writes(), Ambient: len(p.needs) == 0 || p.message.method() == mcp.MethodListen}
	for _, name := range p.needs {
		rule, err := g.ruleOf(s, name)
		if err != nil {
			return in, err
		}
		in.add(rule)
		in.Wrote = in.Wrote || rule.Effect != wire.Read
	}
	if in.Ambient {
		for _, o := range g.offersUnder(s).all {
			if len(o.rule.Inspections) > 0 && g.reaches(s, p, o, p.Claims.Channels) == nil {
				in.add(o.rule)
			}
		}
	}
	return in, nil
}

func (in *Inspection) add(rule policy.Rule) {
	for _, service := range rule.Inspections {
		same := func(known policy.Inspection) bool {
			known.Rule = service.Rule // many entries may name one service
			return known == service
		}
		if !slices.ContainsFunc(in.Services, same) {
			in.Services = append(in.Services, service)
		}
	}
}

// ruleOf returns the rule for a capability, offered or not, or for "resource:" and a URI.
func (g *Guard) ruleOf(s *xds.State, name string) (policy.Rule, error) {
	offers := g.offersUnder(s)
	if uri, isResource := strings.CutPrefix(name, wire.ResourcePrefix); isResource {
		return offers.resources.Rule(uri)
	}
	if o := offers.byName[name]; o != nil {
		return o.rule, nil
	}
	return s.Node.Policy.Rule(name), nil
}

// NoteFinding records what an inspection would have refused, were it not record-only.
func (p *Pass) NoteFinding(reason wire.Reason, detail string) error {
	record := p.record(audit.WouldRefuse)
	record.Reason, record.Detail = reason, detail
	return p.guard.Audit.Append(&record)
}
