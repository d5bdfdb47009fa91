package policy

import (
	"fmt"
	"strings"
)

// The codes of warnings.
const (
	codeUnusedChannel Code = "unused-channel"
	codeUnheldRole    Code = "unheld-role"
	codeBarred        Code = "barred"
	codeLowered       Code = "lowered-trust"
	codeRecordOnly    Code = "record-only"
	codeOperator      Code = "idle-operator"
)

// Check returns a policy file's errors or, if it has none, its likely mistakes, in the order of their lines.
func Check(data []byte) []Problem {
	p, r := read(data)
	if len(r.list) == 0 {
		r.lint(p)
	}
	return r.sorted()
}

func (r *reader) warnf(line int, code Code, format string, args ...any) {
	r.add(Problem{Line: line, Code: code, Warning: true}, fmt.Sprintf(format, args...))
}

func (r *reader) lint(p *Policy) {
	held, users := map[string]bool{}, map[string]int{}
	for _, e := range p.entries {
		for _, role := range e.Grant.Roles {
			held[role] = true
		}
		for _, channel := range (&Node{Grant: e.Grant, Tools: e.Tools}).Reach() {
			users[channel]++
		}
	}
	for name, c := range p.channels {
		if users[name] == 0 {
			r.warnf(c.at.line, codeUnusedChannel, "no node is on channel %q, so this demands nothing; check its spelling", name)
		}
	}
	for _, e := range p.entries {
		if node, ok := p.Node(e.Glob); ok {
			r.lintNode(e, node, users)
		}
		r.lintRecordOnly(e.at)
		for _, t := range e.Tools {
			r.lintRecordOnly(t.at)
			for _, role := range t.Roles {
				if !held[role] {
					r.warnf(t.at.lineOf("roles"), codeUnheldRole, "no node has role %q; check its spelling, or give it to a node", role)
				}
			}
		}
	}
	for _, o := range p.Operators {
		if len(o.Rights) == 0 {
			r.warnf(o.at.line, codeOperator, "operator %q may do nothing; list its rights", o.Name)
		}
		for _, name := range o.Nodes {
			if !strings.ContainsAny(name, wildcards) && len(p.matching(name)) == 0 {
				r.warnf(o.at.lineOf("nodes"), codeOperator, "operator %q stands for %q, which is no node; check its spelling", o.Name, name)
			}
		}
	}
}

// lintNode checks an entry that names one node in full.
func (r *reader) lintNode(e *entry, node *Node, users map[string]int) {
	for _, channel := range e.Grant.Channels {
		if users[channel] == 1 {
			r.warnf(e.at.lineOf("channels"), codeUnusedChannel, "only %q is on channel %q; check its spelling", node.Name, channel)
		}
	}
	if !node.Trust.Meets(e.Trust) {
		r.warnf(e.at.lineOf("trust"), codeLowered, "a glob gives %q a lower tier than %s, and the lowest counts; remove trust from the glob", node.Name, e.Trust)
	}
	if len(e.Tools) > 0 && len(node.Barred) > 0 {
		r.warnf(e.at.line, codeBarred, "%q is not trusted enough to offer anything on %s; raise its trust, or use another channel", node.Name, strings.Join(node.Barred, ", "))
	}
}

func (r *reader) lintRecordOnly(at place) {
	if line := at.lineOf("record_only"); line != 0 {
		r.warnf(line, codeRecordOnly, "these rules refuse nothing; remove record_only to enforce them")
	}
}
