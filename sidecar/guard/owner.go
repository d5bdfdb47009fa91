package guard

import (
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// maxUserInFlight is how many of a node's open requests and streams may be one user's.
// It is half of what an agent takes from one node by default.
const maxUserInFlight = 32

// Owner is whom the sessions, tasks and contexts of a pass belong to.
func (p *Pass) Owner() string { return wire.Owner(p.peer.Name, p.Claims.UserName()) }

// admitUser keeps the users of one node from each other's streams, and from taking all of the node's room.
func (g *Guard) admitUser(p *Pass) error {
	if p.resumed != nil && p.resumed.User != p.Claims.UserName() {
		return mcp.StreamGone()
	}
	if !p.Claims.User {
		return nil
	}
	p.userShare = g.userInflight.EnterShare(p.Owner(), func() bool { return p.mcp != nil && p.mcp.WindsDown() })
	if p.userShare == "" {
		return wire.Refuse(wire.RateLimited, "you have %d requests open at this instance of %s; wait for some to finish", maxUserInFlight, g.Node)
	}
	return nil
}
