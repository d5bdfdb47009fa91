package egress

import (
	"context"
	"strings"

	"irca/internal/hop"
	"irca/internal/wire"
)

// The headers in which the local agent says for whom it calls, and why.
const (
	ActorHeader   = "Irca-Actor"
	PurposeHeader = "Irca-Purpose"
)

// behalfOf takes the local agent's word. A user's actor is in its token.
func behalfOf(ctx context.Context, header hop.Header) (b wire.Behalf, err error) {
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
	if user := visitorOf(ctx).Subject; user != "" {
		if actors > 0 {
			return b, wire.Refuse(wire.Malformed, "the actor is the subject of your token; send no %s header", ActorHeader)
		}
		b.Actor, b.User = user, true
	}
	return b, b.Check()
}
