package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"irca/internal/strictjson"
	"irca/internal/wire"
)

// The outcomes that only an Explanation has.
const (
	Unknown Outcome = "unknown" // the policy lacks one of the nodes
	Hidden  Outcome = "hidden"  // to the caller, the capability does not exist
	Depends Outcome = "depends" // on arguments that the question did not give
)

// A Question asks whether a node may make a call.
type Question struct {
	From           string
	To             wire.Capability
	Arguments      strictjson.Value // may be absent
	Actor, Purpose string
}

// ParseTarget parses NODE/NAME, where a resource's NAME is "resource:" and a URI.
func ParseTarget(s string) (wire.Capability, error) {
	if node, name, _ := strings.Cut(s, "/"); wire.Namespace(name) == wire.ResourcePrefix && wire.CheckName(node) == nil && len(name) <= MaxURI {
		return wire.Capability{Node: node, Name: name}, nil
	}
	return wire.ParseCapability(s)
}

// An Explanation is the policy's answer to a Question. It knows nothing of
// what is registered, pinned or revoked, or of how many calls came before.
type Explanation struct {
	Verdict
	Channel string `json:"channel,omitzero"`
	Steps   []Step `json:"steps"`
}

// A Step is one thing that the policy says of the call.
type Step struct {
	Topic string `json:"topic"`
	Text  string `json:"text"`
	Lines []int  `json:"lines"` // none for a default
}

// Explain answers q with the functions that the gateway and the ingress decide with.
func (p *Policy) Explain(q Question) Explanation {
	x := &explainer{policy: p, Question: q}
	caller, target := x.node(q.From), x.node(q.To.Node)
	if caller == nil || target == nil {
		return x.end(Finding{Outcome: Unknown, Reason: wire.NotFound, Message: "a node that the policy lacks calls nothing and offers nothing"})
	}
	rule := target.Rule(q.To.Name)
	if uri, ok := strings.CutPrefix(q.To.Name, wire.ResourcePrefix); ok {
		var err error
		if rule, err = target.Resources().Rule(uri); err != nil {
			return x.end(Finding{Outcome: Deny, Reason: wire.Malformed, Message: err.Error()})
		}
	}
	x.eligibility(caller, target, rule)
	var err error
	if x.Channel, err = rule.Admit(caller.Grant); err != nil {
		return x.end(Finding{Outcome: Hidden, Reason: wire.NotFound, Message: err.Error()})
	}
	asking := Caller{Node: caller.Name, Tenant: caller.Grant.Tenant, Channel: x.Channel, Roles: caller.Grant.Roles, Actor: q.Actor, Purpose: q.Purpose}
	known := q.Arguments.Exists() || !slices.ContainsFunc(rule.conditions, func(c condition) bool { return c.readsArguments() })
	x.restrictions(target, rule, &asking, known)
	if !known {
		return x.end(Finding{Outcome: Depends, Message: "the caller sees it, and rules judge each call; give arguments to try them"})
	}
	x.Verdict = rule.Judge(q.Arguments, asking)
	return x.Explanation
}

type explainer struct {
	policy *Policy
	Question
	Explanation
}

func (x *explainer) end(f Finding) Explanation {
	x.Finding = f
	return x.Explanation
}

func (x *explainer) stepf(topic string, lines []int, format string, args ...any) {
	lines = slices.DeleteFunc(lines, func(line int) bool { return line == 0 })
	slices.Sort(lines)
	x.Steps = append(x.Steps, Step{topic, fmt.Sprintf(format, args...), slices.Compact(lines)})
}

// nodeLines returns where the entries that match a node have a key.
func (x *explainer) nodeLines(node, key string) (lines []int) {
	for _, e := range x.policy.matching(node) {
		lines = append(lines, e.at.lineOf(key))
	}
	return lines
}

// toolLines returns where the entries that match the capability have any of the keys.
func (x *explainer) toolLines(target *Node, keys ...string) (lines []int) {
	for _, t := range target.Tools {
		if t.covers(x.To.Name) {
			for _, key := range keys {
				lines = append(lines, t.at.lineOf(key))
			}
		}
	}
	return lines
}

func (x *explainer) node(name string) *Node {
	node, ok := x.policy.Node(name)
	switch {
	case ok:
	case len(x.policy.matching(name)) == 0:
		x.stepf("node", nil, "no entry matches %s", name)
	default:
		x.stepf("node", append(x.nodeLines(name, "tenant"), x.nodeLines(name, "publisher")...), "the entries for %s disagree on its tenant or publisher", name)
	}
	return node
}

func (x *explainer) eligibility(caller, target *Node, rule Rule) {
	x.stepf("tenant", append(x.nodeLines(caller.Name, "tenant"), x.nodeLines(target.Name, "tenant")...),
		"%s is in %s, and %s in %s", caller.Name, caller.Grant.Tenant, target.Name, rule.Tenant)

	offered := x.toolLines(target, "channels")
	if !slices.ContainsFunc(offered, func(line int) bool { return line != 0 }) {
		offered = x.nodeLines(target.Name, "channels")
	}
	x.stepf("channel", append(x.nodeLines(caller.Name, "channels"), offered...),
		"%s is on %s, and the capability on %s", caller.Name, listed(caller.Grant.Channels), listed(rule.Channels))
	if wire.Namespace(x.To.Name) == wire.MethodPrefix && !slices.Contains(target.Methods(), x.To.Name) {
		x.stepf("method", nil, "%s does not list it under methods", target.Name)
	}

	trust := x.nodeLines(target.Name, "trust")
	for _, name := range intersect(rule.barred, caller.Grant.Channels) {
		c := x.policy.channels[name]
		x.stepf("trust", append(slices.Clone(trust), c.at.lineOf("min_trust")), "channel %s demands %s, and %s is %s", name, c.MinTrust, target.Name, rule.Trust)
	}
	if caller.Grant.MinTrust != "" {
		x.stepf("trust", append(trust, x.nodeLines(caller.Name, "min_trust")...), "%s demands %s, and %s is %s", caller.Name, caller.Grant.MinTrust, target.Name, rule.Trust)
	}
	if len(rule.Roles) > 0 {
		var needs []string
		for _, roles := range rule.Roles {
			needs = append(needs, "one of "+listed(roles))
		}
		x.stepf("role", append(x.nodeLines(caller.Name, "roles"), x.toolLines(target, "roles")...),
			"%s has %s, and needs %s", caller.Name, listed(caller.Grant.Roles), strings.Join(needs, " and "))
	}
}

func (x *explainer) restrictions(target *Node, rule Rule, caller *Caller, argumentsKnown bool) {
	x.stepf("effect", x.toolLines(target, "effect", "binding"), "%s, with %s DETs", rule.Effect, rule.Binding)
	restriction := func(topic string, s Source, text string) {
		if s.RecordOnly {
			text += " (record only)"
		}
		x.stepf(topic, []int{s.Line}, "%s", text)
	}
	for _, c := range rule.conditions {
		text := c.text
		if argumentsKnown {
			if holds, err := c.holds(x.Arguments, caller); err != nil {
				text += " fails: " + err.Error()
			} else {
				text += fmt.Sprint(" is ", holds)
			}
		}
		restriction(c.key, c.Source, text)
	}
	if len(rule.Disclose) > 0 {
		x.stepf("disclose", x.toolLines(target, "disclose"), "the gateway sees %s", listed(rule.Disclose))
	}
	for _, rate := range rule.Rates {
		restriction(keyRate, rate.Source, "at most "+rate.String())
	}
	for _, in := range rule.Inspections {
		restriction(keyInspect, in.Source, "by "+in.URL)
	}
	if x.To.Name == wire.Agent {
		x.agentTerms(target, rule)
	}
}

func listed(names []string) string { return "[" + strings.Join(names, ", ") + "]" }

func (f Finding) String() string {
	if f.Rule == "" {
		return strings.TrimSuffix(string(f.Outcome)+": "+f.Message, ": ")
	}
	return fmt.Sprintf("%s by %s: %s", f.Outcome, f.Rule, cmp.Or(f.Message, string(f.Reason)))
}
