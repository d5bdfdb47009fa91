package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"irca/gateway/store"
)

const (
	// databaseTimeout bounds a transaction, so that a database that has gone silent counts as lost.
	databaseTimeout = 10 * time.Second

	// vouchFor is how long a gateway answers for what it last read of a shared store. It is below
	// the silence after which an ingress refuses critical calls, so that it can move in time.
	vouchFor = 3 * time.Second

	// sharePoll is how soon a gateway hears of a change whose notification was lost.
	sharePoll = 250 * time.Millisecond
)

var errCutOff = fmt.Errorf("the database has not been read for %v", vouchFor)

// sharing keeps a gateway level with the others on its database.
type sharing struct {
	name                            string        // among the gateways, and the same after a restart
	revised, news, signs, questions chan struct{} // wake the chores

	mu     sync.Mutex
	level  context.Context // ends when the gateway can no longer vouch
	expiry *time.Timer     // which ends it
}

func nudge(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (g *gateway) share(address *net.TCPAddr) error {
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	bell := func() chan struct{} { return make(chan struct{}, 1) }
	sh := &sharing{name: net.JoinHostPort(host, strconv.Itoa(address.Port)), revised: bell(), news: bell(), signs: bell(), questions: bell()}
	g.sharing = sh
	g.registry.Share(g.xds.NodeChanged, func() { nudge(sh.signs) })
	g.state.BeforeApprovalsEnd(g.registry.Sync)
	if err := g.store.Attend(sh.name); err != nil {
		return err
	}
	return g.keepLevel()
}

func (g *gateway) sharingChores(ctx context.Context) []chore {
	sh := g.sharing
	if sh == nil {
		return nil
	}
	listen := func() error {
		err := g.store.Listen(ctx, func() { nudge(sh.revised); nudge(sh.news); nudge(sh.questions) })
		select {
		case <-ctx.Done(): // the gateway stops
			return nil
		default:
			return err
		}
	}
	return []chore{
		{name: "listen to the database", every: sharePoll, run: listen},
		{name: "read the mesh's revision", every: sharePoll, run: g.keepLevel, wake: sh.revised},
		{name: "read what other gateways have heard", every: sharePoll, run: g.registry.Sync, wake: sh.news},
		{name: "tell other gateways who is alive", every: sharePoll, run: g.registry.SendSigns, wake: sh.signs},
		{name: "tell other gateways that this one runs", every: store.AttendInterval, run: func() error { return g.store.Attend(sh.name) }},
		{name: "search the logs for another gateway", every: time.Second, run: g.answerOthers, wake: sh.questions},
	}
}

// keepLevel reads the store, and so extends the time for which the gateway vouches. It is not for concurrent use.
func (g *gateway) keepLevel() error {
	sh := g.sharing
	if sh.expiry == nil || sh.current().Err() != nil {
		if err := g.registry.Sync(); err != nil {
			return err
		}
	}
	if err := g.state.Refresh(); err != nil {
		return err
	}
	sh.mu.Lock()
	defer sh.mu.Unlock()
	left := vouchFor - g.state.Age()
	if sh.expiry != nil && sh.level.Err() == nil && sh.expiry.Stop() {
		sh.expiry.Reset(left)
		return nil
	}
	if sh.expiry != nil {
		g.Logger.Info("the database is back, and the gateway serves again")
	}
	level, end := context.WithCancel(context.Background())
	sh.level, sh.expiry = level, time.AfterFunc(left, func() {
		end()
		g.Logger.Error("sending sidecars to other gateways", "error", errCutOff)
	})
	return nil
}

func (sh *sharing) current() context.Context {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.level
}

// cutOff reports whether another gateway may have made a revision that this one has not heard of for too long.
// The age is for a process that was suspended, whose timer has not fired yet.
func (g *gateway) cutOff() bool {
	return g.sharing != nil && (g.sharing.current().Err() != nil || g.state.Age() > vouchFor)
}

// whileLevel serves an xDS stream only while the gateway can vouch. It reads the store
// first, so that no sidecar is taken back from a revision that it had from another gateway.
func (g *gateway) whileLevel(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, serve grpc.StreamHandler) error {
	if g.sharing == nil {
		return serve(server, stream)
	}
	unavailable := status.Error(codes.Unavailable, "this gateway has lost its database")
	if g.cutOff() || g.state.Refresh() != nil {
		return unavailable
	}
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	defer context.AfterFunc(g.sharing.current(), func() { end(errCutOff) })()
	if err := serve(server, boundStream{stream, ctx}); !errors.Is(context.Cause(ctx), errCutOff) {
		return err
	}
	return unavailable
}

type boundStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s boundStream) Context() context.Context { return s.ctx }
