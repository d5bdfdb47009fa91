package gateway

import (
	"slices"
	"time"

	"irca/gateway/evidence"
	"irca/internal/audit"
	"irca/internal/wire"
)

const (
	followPoll = 200 * time.Millisecond
	followWait = 15 * time.Second
)

// Followed answers a wire.FollowRequest.
type Followed struct {
	Records []evidence.Entry `json:"records"`
	Next    string           `json:"next"`
	Missed  bool             `json:"missed,omitzero"` // the reader was too slow, or the gateway has restarted
}

func (g *gateway) openFeed() {
	g.mirrors.Feed = new(evidence.Feed)
	g.audit.Tap(g.mirrors.Feed.Tap(audit.GatewayName))
	if g.AdminListen != "" {
		g.mirrors.Feed.Read("") // so that the dashboard has the start
	}
}

// follow answers as soon as it has a record. It also does at a new revision,
// under which the operator may have lost the right to ask.
func (g *gateway) follow(r *request, in wire.FollowRequest) (*Followed, error) {
	span := g.mirrors.Feed.Read(in.After)
	if span.Foreign {
		return &Followed{Next: span.Next, Missed: in.After != ""}, g.viewed(r)
	}
	found := &Followed{Next: in.After}
	for giveUp := time.Now().Add(followWait); len(found.Records) == 0 && !found.Missed && time.Now().Before(giveUp); {
		select {
		case <-r.ctx.Done():
			return found, nil
		case <-time.After(followPoll):
		}
		if span = g.mirrors.Feed.Read(found.Next); g.state.Current().Revision != r.state.Revision {
			break
		}
		found = &Followed{slices.Collect(span.Entries(FilterOf(in.RecordsRequest))), span.Next, span.Missed}
	}
	return found, nil
}
