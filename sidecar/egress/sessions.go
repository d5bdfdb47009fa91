package egress

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"irca/internal/hop"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// handshakeTimeout includes the start of a stdio server.
const handshakeTimeout = 30 * time.Second

// A conversation is the egress's own session with one instance's server.
type conversation struct {
	*mcp.Session
	plumbing hop.Handler // for everything but calls
	instance string
	boot     string
}

// sessions holds the conversations with servers that need a handshake.
type sessions struct {
	open    sync.Map // of *conversation, by instance
	opening singleflight.Group
}

// converse returns a conversation in the newest era that target's server speaks.
func (e *Egress) converse(ctx context.Context, target wire.Target) (*conversation, error) {
	if slices.Contains(target.Versions, mcp.Modern) {
		return &conversation{Session: &mcp.Session{Version: mcp.Modern}}, nil
	}
	if c, ok := e.sessions.open.Load(target.Instance); ok && c.(*conversation).boot == target.Boot {
		return c.(*conversation), nil
	}
	opening := e.sessions.opening.DoChan(target.Instance, func() (_ any, err error) {
		// Other calls may wait for this handshake, so it outlives the one that began it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handshakeTimeout)
		defer cancel()
		c := &conversation{plumbing: e.plumbing(target), instance: target.Instance, boot: target.Boot}
		if c.Session, err = mcp.Initialize(ctx, c.plumbing); err == nil {
			e.sessions.open.Store(target.Instance, c)
		}
		return c, err
	})
	var opened singleflight.Result
	select {
	case opened = <-opening:
	case <-ctx.Done():
		opened.Err = ctx.Err()
	}
	if opened.Err != nil {
		return nil, fmt.Errorf("%w: no session with the server: %w", hop.ErrNotSent, opened.Err)
	}
	return opened.Val.(*conversation), nil
}

// plumbing returns the way to an instance under session DETs.
func (e *Egress) plumbing(target wire.Target) hop.Handler {
	return hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (resp *hop.Response, err error) {
		d := delivery{AuthorizeRequest: wire.AuthorizeRequest{Node: target.Node, Instance: target.Instance}}
		err = e.deliver(ctx, d, func(l link) (err error) {
			resp, err = l.Do(ctx, req)
			return err
		})
		return resp, err
	})
}

func (s *sessions) forget(c *conversation) { s.open.CompareAndDelete(c.instance, c) }

// close lets servers free what they hold for the egress, such as a child process.
func (s *sessions) close(ctx context.Context) {
	var closing sync.WaitGroup
	for _, value := range s.open.Range {
		c := value.(*conversation)
		closing.Go(func() { _ = c.Close(ctx, c.plumbing) }) // what is not closed expires
	}
	closing.Wait()
}
