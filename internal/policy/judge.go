package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"irca/internal/strictjson"
	"irca/internal/wire"
)

// A Caller is what a rule can read as caller.
type Caller struct {
	Node, Tenant, Channel string
	Roles                 []string
	Actor, Purpose        string // the node's own word, and empty if it gave none
}

// An Outcome is what becomes of a call.
type Outcome string

// The outcomes.
const (
	Allow         Outcome = "allow"
	NeedsApproval Outcome = "approval"
	Deny          Outcome = "deny"
)

// A Finding is what one rule makes of a call.
type Finding struct {
	Outcome Outcome `json:"outcome"`
	Source
	Reason wire.Reason `json:"reason,omitzero"`
	// Message is for the caller. It may quote arguments, so it stays out of logs.
	Message string `json:"message,omitzero"`
}

// A Verdict is the finding that decides a call, and those of the rules that only record.
type Verdict struct {
	Finding
	Recorded []Finding `json:"recorded,omitzero"`
}

// Err returns nil for Allow, and otherwise a *wire.Refusal whose cause names the rule.
func (f Finding) Err() error {
	if f.Outcome == Allow {
		return nil
	}
	return wire.Refuse(f.Reason, "%s", f.Message).Because("rule " + f.Rule)
}

// A condition is the when or the approval of one entry.
type condition struct {
	Source
	*Expression
	key     string
	message string
}

// Judges reports whether Judge could do anything but allow.
func (r Rule) Judges() bool { return len(r.conditions) > 0 || len(r.Disclose) > 0 }

// Judge decides on the arguments of a caller that Admit has admitted. Absent
// arguments equal {}. A denial by any rule beats a need for approval.
func (r Rule) Judge(args strictjson.Value, caller Caller) Verdict {
	v := Verdict{Finding: Finding{Outcome: Allow}}
	for _, path := range r.Disclose {
		if _, err := valueAt(args, path); err != nil {
			v.add(failed(Source{Rule: "disclose"}, err))
		}
	}
	for _, c := range r.conditions {
		if v.Outcome != Deny || c.RecordOnly {
			v.add(c.judge(args, &caller))
		}
	}
	return v
}

// Judge is Rule.Judge for roles that a DET claims. If one is revoked or withdrawn, the
// call has to pass both with it and without, so that losing a role never opens anything.
func (d Denials) Judge(rule Rule, args strictjson.Value, caller Caller) Verdict {
	v := rule.Judge(args, caller)
	if d.Len() == 0 || !rule.Judges() {
		return v
	}
	if left := d.strip(d.strip(Grant{Roles: caller.Roles}, caller.Node), "").Roles; !slices.Equal(left, caller.Roles) {
		caller.Roles = left
		v.add(rule.Judge(args, caller).Finding)
	}
	return v
}

func (v *Verdict) add(f Finding) {
	switch {
	case f.RecordOnly:
		v.Recorded = append(v.Recorded, f)
	case mostGuarded(v.Outcome, f.Outcome, Allow, NeedsApproval, Deny) != v.Outcome:
		v.Finding = f
	}
}

// judge never quotes the expression to the caller: it may name other nodes, or a list of blocked accounts.
func (c condition) judge(args strictjson.Value, caller *Caller) Finding {
	switch holds, err := c.holds(args, caller); {
	case err != nil:
		return failed(c.Source, err)
	case c.key == keyApproval && holds:
		return Finding{NeedsApproval, c.Source, wire.ApprovalRequired, "this call needs a person's approval"}
	case c.key == keyWhen && !holds:
		return Finding{Deny, c.Source, wire.PolicyDenied, cmp.Or(c.message, c.denial())}
	}
	return Finding{Outcome: Allow}
}

func (c condition) denial() string {
	if reads := c.arguments(); len(reads) > 0 {
		return fmt.Sprintf("the policy does not allow this call with its %s; change the call or ask an operator", strings.Join(reads, " and "))
	}
	return "the policy does not allow this call; ask an operator"
}

func failed(source Source, err error) Finding {
	if errors.Is(err, ErrAmbiguous) {
		return Finding{Deny, source, wire.Malformed, err.Error()}
	}
	return Finding{Deny, source, wire.PolicyDenied,
		fmt.Sprintf("the policy cannot judge these arguments (%.200s); send each one that it needs, with its proper type", err)}
}

// Disclose returns a canonical JSON object that has, under each path, the value
// that args has there, if any. Its error matches ErrAmbiguous.
func Disclose(paths []string, args strictjson.Value) ([]byte, error) {
	object := []byte{'{'}
	for _, path := range slices.Compact(slices.SortedFunc(slices.Values(paths), strictjson.CompareNames[string])) {
		value, err := valueAt(args, path)
		if err != nil {
			return nil, err
		}
		if !value.Exists() {
			continue
		}
		if len(object) > 1 {
			object = append(object, ',')
		}
		object = value.AppendCanonical(append(strictjson.AppendQuote(object, path), ':'))
	}
	return append(object, '}'), nil
}

func valueAt(v strictjson.Value, path string) (strictjson.Value, error) {
	for name := range strings.SplitSeq(path, ".") {
		if key, found := v.Lookalike(name); found {
			return strictjson.Value{}, lookalike(key, name)
		}
		v = v.Get(name)
	}
	return v, nil
}
