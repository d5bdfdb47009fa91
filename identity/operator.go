package identity

import "strings"

// LocalOperator is whoever can read the gateway's data directory. They hold its keys anyway.
const LocalOperator = "local"

const operatorPrefix = string(Operator) + "/"

// OperatorHolder returns the name under which an operator enrols and is
// recorded. No node can have it, since theirs have no slash.
func OperatorHolder(name string) string { return operatorPrefix + name }

// ParseHolder tells a node's name from what OperatorHolder returned.
func ParseHolder(holder string) (Kind, string) {
	if name, ok := strings.CutPrefix(holder, operatorPrefix); ok {
		return Operator, name
	}
	return Node, holder
}

// Holder returns a node's name, or an operator's OperatorHolder.
func (p Peer) Holder() string {
	if p.Kind == Operator {
		return OperatorHolder(p.Name)
	}
	return p.Name
}

// IsLocalOperator reports whether the gateway issued the certificate to its own directory, and not to an enrolled key.
func (p Peer) IsLocalOperator() bool {
	return p.Kind == Operator && p.Name == LocalOperator && p.Instance == ""
}
