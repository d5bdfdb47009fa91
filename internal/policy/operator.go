package policy

import (
	"slices"
	"strings"

	"irca/internal/wire"
)

// A Right is something that an operator may do. None implies another.
type Right string

// The rights.
const (
	View    Right = "view"
	Approve Right = "approve"
	Revoke  Right = "revoke"
	Enrol   Right = "enrol"
)

const localOperator = "local"

// Rights lists every Right.
func Rights() []Right { return []Right{View, Approve, Revoke, Enrol} }

// An Operator is one key under operators. The zero Operator may do nothing.
type Operator struct {
	Name   string   `json:"name"`
	Rights []Right  `json:"rights,omitzero"`
	Actors []string `json:"actors,omitzero"` // other names of the same person, folded
	Nodes  []string `json:"nodes,omitzero"`  // globs of the nodes that act for them

	at place
}

// Operator returns the operator of that name.
func (p *Policy) Operator(name string) (Operator, bool) {
	i := slices.IndexFunc(p.Operators, func(o Operator) bool { return o.Name == name })
	if i < 0 {
		return Operator{}, false
	}
	return p.Operators[i], true
}

// Can reports whether the operator has a right.
func (o Operator) Can(right Right) bool { return slices.Contains(o.Rights, right) }

// StandsFor reports whether a call from a node, made for an actor, is the
// operator's own, so that someone else has to approve it.
func (o Operator) StandsFor(node, actor string) bool {
	actor = foldActor(actor)
	return actor == o.Name || slices.Contains(o.Actors, actor) ||
		slices.ContainsFunc(o.Nodes, func(glob string) bool { return match(glob, node) })
}

func foldActor(actor string) string { return strings.TrimSpace(wire.Fold(actor)) }

func (r *reader) operator(operator field) Operator {
	if err := wire.CheckName(operator.key); err != nil {
		r.addf(operator.line, codeName, "operator %v", err)
	} else if operator.key == localOperator {
		r.addf(operator.line, codeName, "%q stands for whoever has the gateway's data directory; choose another name", localOperator)
	}
	fields := r.known(operator, operatorKeys)
	o := Operator{Name: operator.key, at: placeOf(operator, fields)}
	for _, f := range fields {
		switch f.key {
		case "rights":
			for _, right := range r.set(f, oneOf(Rights()...), maxListSize, "") {
				o.Rights = append(o.Rights, Right(right))
			}
		case "actors":
			o.Actors = r.set(f, actorName, maxListSize, "")
		case "nodes":
			o.Nodes = r.set(f, func(glob string) (string, error) { return glob, checkNodeGlob(glob) }, maxListSize, "")
		}
	}
	return o
}
