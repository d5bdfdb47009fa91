package egress

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const (
	handshakeTimeout = 30 * time.Second // which includes the start of a stdio server
	noticeTimeout    = 2 * time.Second

	maxConversations     = 256 // past which the idle ones are closed, oldest first
	maxUserConversations = 32  // past which a user displaces only its own
	maxSeats             = 8
)

// A party is whom a session with a legacy server is for. A stdio server does not
// say which call its requests and log messages are about, so all the calls in a
// session have to be one client's, unless none of them takes either.
type party struct {
	instance, boot string
	capabilities   string
	client         string
	user           string // who shares with no other

	// Clients with no id cannot be told apart. Those of one name take turns in a
	// few sessions, one call at a time. Seats count from 1.
	name string
	seat int
}

func (p party) isShared() bool { return p.client == "" && p.seat == 0 }

// A conversation is the egress's own session with one instance's server.
type conversation struct {
	party
	plumbing hop.Handler // for everything but calls

	opened chan struct{} // closed when the next two are set
	*mcp.Session
	err error

	// Guarded by sessions.mu.
	calls        []*call // oldest first
	lastUsed     time.Time
	logLevel     string
	rootsChanged bool
	listening    chan struct{} // nil unless the GET stream is kept; closed when it is open
}

// sessions holds the conversations with servers that need a handshake.
type sessions struct {
	mu   sync.Mutex
	open map[party]*conversation
}

// converse adds c to a conversation with target's legacy server. Unless it fails, c has to leave.
func (e *Egress) converse(c *call, target wire.Target) (*conversation, error) {
	v := e.join(c, target)
	var err error
	select {
	case <-v.opened:
		err = v.err
	case <-c.ctx.Done():
		err = c.ctx.Err()
	}
	if err != nil {
		e.leave(v, c)
		return nil, fmt.Errorf("%w: no session with the server: %w", hop.ErrNotSent, err)
	}
	if !v.isShared() {
		e.listen(c.ctx, v)
		e.catchUp(c, v)
	}
	return v, nil
}

func (e *Egress) join(c *call, target wire.Target) *conversation {
	s := &e.sessions
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.partyOf(c, target)
	if s.open[p] == nil {
		s.makeRoom(p.user)
		s.open[p] = &conversation{party: p, plumbing: e.plumbing(target, p.user), opened: make(chan struct{})}
		go s.handshake(s.open[p])
	}
	v := s.open[p]
	v.calls = append(v.calls, c)
	return v
}

func (e *Egress) leave(v *conversation, c *call) {
	e.sessions.mu.Lock()
	defer e.sessions.mu.Unlock()
	v.calls, v.lastUsed = slices.DeleteFunc(v.calls, func(other *call) bool { return other == c }), e.Now()
}

// partyOf needs s.mu.
func (s *sessions) partyOf(c *call, target wire.Target) party {
	shared := party{instance: target.Instance, boot: target.Boot, capabilities: "{}", user: c.user()}
	p := shared
	p.client, p.capabilities = c.client.id, string(relayable(c.client.capabilities))
	if p.client != "" || p == shared && !c.client.takesLogs() {
		return p
	}
	p.name = c.first.Meta().Get(mcp.ClientInfoKey).Get("name").Text()
	for p.seat = 1; p.seat <= maxSeats; p.seat++ {
		if v := s.open[p]; v == nil || len(v.calls) == 0 {
			return p
		}
	}
	return shared // a call that waited for a seat could wait for itself
}

// makeRoom needs s.mu.
func (s *sessions) makeRoom(user string) {
	own := 0
	for p := range s.open {
		if user != "" && p.user == user {
			own++
		}
	}
	hasShare := own >= maxUserConversations
	if !hasShare && len(s.open) < maxConversations {
		return
	}
	var oldest *conversation
	for _, v := range s.open {
		if len(v.calls) == 0 && (!hasShare || v.user == user) && (oldest == nil || v.lastUsed.Before(oldest.lastUsed)) {
			oldest = v
		}
	}
	if oldest != nil {
		delete(s.open, oldest.party)
		go oldest.hangUp(context.Background())
	}
}

// handshake outlives the call that began it, since others may wait for it.
func (s *sessions) handshake(v *conversation) {
	defer close(v.opened)
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	if v.Session, v.err = mcp.Initialize(ctx, v.plumbing, []byte(v.capabilities)); v.err != nil {
		s.forget(v)
	}
}

// catchUp tells the server what its client has said since the last call.
func (e *Egress) catchUp(c *call, v *conversation) {
	e.sessions.mu.Lock()
	level, rootsChanged := v.logLevel, v.rootsChanged
	v.logLevel, v.rootsChanged = c.client.logLevel, false
	e.sessions.mu.Unlock()
	if c.client.logLevel != "" && c.client.logLevel != level {
		ctx, cancel := context.WithTimeout(c.ctx, noticeTimeout)
		defer cancel()
		_, _ = v.CallRaw(ctx, v.plumbing, methodSetLevel, jsonrpc.Object{}.WithText("level", c.client.logLevel)) // not every server logs
	}
	if rootsChanged {
		v.tell(jsonrpc.Request(nil, methodRootsChanged, nil))
	}
}

// tell sends a notification, which is only a hint.
func (v *conversation) tell(message []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), noticeTimeout)
	defer cancel()
	_ = v.Send(ctx, v.plumbing, message)
}

// hangUp lets the server free what it holds for the session, such as a child process.
func (v *conversation) hangUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	select {
	case <-v.opened:
		if v.err == nil {
			_ = v.Close(ctx, v.plumbing) // what is not closed expires
		}
	case <-ctx.Done():
	}
}

// plumbing returns the way to an instance under session DETs, which are a user's unless that is empty.
func (e *Egress) plumbing(target wire.Target, user string) hop.Handler {
	return hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (resp *hop.Response, err error) {
		d := delivery{AuthorizeRequest: wire.AuthorizeRequest{Node: target.Node, Instance: target.Instance, Actor: user, User: user != ""}}
		err = e.deliver(ctx, d, func(l link) (err error) {
			resp, err = l.Do(ctx, req)
			return err
		})
		return resp, err
	})
}

func (s *sessions) forget(v *conversation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[v.party] == v {
		delete(s.open, v.party)
	}
}

func (s *sessions) noteRootsChanged(client, user string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.open {
		v.rootsChanged = v.rootsChanged || v.client == client && v.user == user
	}
}

// closeIf forgets the conversations that match. It hangs up on the idle ones, and
// leaves the others to expire: hanging up could kill a write halfway.
func (s *sessions) closeIf(ctx context.Context, match func(*conversation) bool) {
	var closing sync.WaitGroup
	defer closing.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for p, v := range s.open {
		if !match(v) {
			continue
		}
		if delete(s.open, p); len(v.calls) == 0 {
			closing.Go(func() { v.hangUp(ctx) })
		}
	}
}
