package egress

import (
	"strings"

	"irca/internal/hop"
	"irca/internal/wire"
)

// The headers in which the local agent says for whom it calls, and why.
const (
	ActorHeader   = "Irca-Actor"
	PurposeHeader = "Irca-Purpose"
)

// behalfOf takes the agent's word.
func behalfOf(header hop.Header) (b wire.Behalf, err error) {
	actors := 0
	for _, f := range header {
		switch {
		case f.Is(ActorHeader):
			b.Actor = strings.Clone(f.Value)
			actors++
		case f.Is(PurposeHeader):
			b.Purpose = strings.Clone(f.Value)
		}
	}
	if actors > 1 {
		return b, wire.Refuse(wire.Malformed, "the request has several %s headers; send one", ActorHeader)
	}
	return b, b.Check()
}
