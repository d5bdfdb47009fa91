// Package server sends each sidecar its own view of the mesh over delta ADS.
// The client's certificate alone selects the view: nothing in a request does.
package server

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/delta/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"irca/identity"
	"irca/internal/wire"
	"irca/xds"
)

// maxStreams bounds the streams of one instance. It needs one, one for an Envoy, and as many again while it reconnects.
const maxStreams = 8

var errTooManyStreams = status.Error(codes.ResourceExhausted, "this instance has too many streams")

// Instances take turns at heartbeats, so that a revocation never queues behind one for each of them.
const (
	turns        = 10
	BeatInterval = xds.HeartbeatInterval / turns
)

// A View is all that one instance may know.
type View struct {
	Revision uint64
	Keys     xds.Keys
	Node     xds.Node
	Denials  []wire.Denial
}

// A Source is the gateway, as the server needs it. Its methods are called concurrently.
type Source interface {
	// View returns an instance's view.
	View(identity.Peer) View
	// Check returns an error, which ends the stream, if a certificate is no longer good.
	Check(identity.Peer) error
	// Acknowledged notes that an instance is alive and enforcing a revision.
	Acknowledged(peer identity.Peer, boot string, revision uint64)
	// Resumed notes the revision that an instance had when it opened a stream, which is 0 at its start.
	Resumed(peer identity.Peer, revision uint64)
	// Age returns how long ago the store was last read.
	Age() time.Duration
}

// A Server is the aggregated discovery service.
type Server struct {
	discovery.UnimplementedAggregatedDiscoveryServiceServer
	source         Source
	beats, streams atomic.Uint32 // so far

	mu       sync.Mutex
	sessions map[string]map[*session]struct{} // by node
}

// New returns a server of source's views.
func New(source Source) *Server {
	return &Server{source: source, sessions: map[string]map[*session]struct{}{}}
}

// Changed sends every instance what has changed in its view. Like NodeChanged
// and Beat, it does not wait for that.
func (s *Server) Changed() { s.wake(true, func(*session) bool { return true }) }

// NodeChanged is Changed for the instances of one node.
func (s *Server) NodeChanged(node string) {
	s.wake(true, func(each *session) bool { return each.peer.Name == node })
}

// Beat sends a heartbeat to the instances whose turn it is. Call it every BeatInterval.
func (s *Server) Beat() {
	turn := s.beats.Add(1) % turns
	s.wake(false, func(each *session) bool { return each.turn == turn })
}

// wake marks the sessions at once, so that no later heartbeat can vouch for an
// old view, and builds their responses in the background, on every core.
func (s *Server) wake(changed bool, concerns func(*session) bool) {
	var sessions []*session
	s.mu.Lock()
	for _, ofNode := range s.sessions {
		for each := range ofNode {
			if concerns(each) {
				sessions = append(sessions, each)
			}
		}
	}
	s.mu.Unlock()
	for _, each := range sessions {
		each.mark(changed)
	}
	for share := range slices.Chunk(sessions, len(sessions)/runtime.GOMAXPROCS(0)+1) {
		go func() {
			for _, each := range share {
				each.flush()
			}
		}()
	}
}

// DeltaAggregatedResources serves one sidecar's stream.
func (s *Server) DeltaAggregatedResources(stream discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	who, err := peerOf(stream.Context())
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	current := &session{source: s.source, peer: who, turn: s.streams.Add(1) % turns, end: end}
	current.mark(true)
	if boot := metadata.ValueFromIncomingContext(ctx, xds.BootMetadata); len(boot) == 1 {
		current.boot = boot[0]
	}
	if len(current.boot) > wire.MaxBoot {
		return status.Errorf(codes.InvalidArgument, "%s may have %d bytes", xds.BootMetadata, wire.MaxBoot)
	}
	if !s.add(current) {
		return errTooManyStreams
	}
	defer s.remove(current)

	if err := delta.NewServer(ctx, current, nil).DeltaStreamHandler(stream, resource.AnyType); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return status.Error(codes.Unauthenticated, err.Error())
	}
	return nil
}

func (s *Server) add(added *session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	ofNode := s.sessions[added.peer.Name]
	streams := 0
	for each := range ofNode {
		if each.peer.Instance == added.peer.Instance {
			streams++
		}
	}
	if streams >= maxStreams {
		return false
	}
	if ofNode == nil {
		ofNode = map[*session]struct{}{}
		s.sessions[added.peer.Name] = ofNode
	}
	ofNode[added] = struct{}{}
	return true
}

func (s *Server) remove(removed *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions[removed.peer.Name], removed)
	if len(s.sessions[removed.peer.Name]) == 0 {
		delete(s.sessions, removed.peer.Name)
	}
}

func peerOf(ctx context.Context) (identity.Peer, error) {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			if who, err := identity.PeerOf(info.State.PeerCertificates); err == nil && who.Kind == identity.Node {
				return who, nil
			}
		}
	}
	return identity.Peer{}, status.Error(codes.Unauthenticated, "xDS needs a node's client certificate")
}
