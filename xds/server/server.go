// Package server sends each sidecar its own view of the mesh over delta ADS.
// The client's certificate alone selects the view: nothing in a request does.
package server

import (
	"context"
	"errors"
	"io"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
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

// A View is what has changed in all that one instance may know.
type View struct {
	Revision       uint64
	Keys           *xds.Keys // nil if they are as they were
	Node           *xds.Node // likewise
	Denied, Lifted []wire.Denial
}

// A Source is the gateway, as the server needs it. Its methods are called concurrently.
type Source interface {
	// Follow returns a function that gives first an instance's whole view, and then what has changed since its last call.
	Follow(identity.Peer) func() View
	// Admits reports whether an instance is in the policy and not revoked.
	Admits(identity.Peer) bool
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
	source Source

	mu             sync.Mutex
	beats, streams uint // so far
	byNode         map[string][]*session
	byTurn         [turns]map[*session]struct{}
}

// New returns a server of source's views.
func New(source Source) *Server {
	s := &Server{source: source, byNode: map[string][]*session{}}
	for turn := range s.byTurn {
		s.byTurn[turn] = map[*session]struct{}{}
	}
	return s
}

// Changed sends every instance what has changed in its view: first those that
// have tools, which enforce it. Like NodeChanged and Beat, it does not wait for that.
func (s *Server) Changed() {
	var first, rest []*session
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sessions := range s.byTurn {
		for each := range sessions {
			if each.serves.Load() {
				first = append(first, each)
			} else {
				rest = append(rest, each)
			}
		}
	}
	go wakeInOrder(append(first, rest...))
}

// wakeInOrder lets a few sessions send before it wakes the next. gRPC yields before it writes,
// so if all were woken at once, no response would leave until the last had been built.
func wakeInOrder(sessions []*session) {
	const few = 16
	for some := range slices.Chunk(sessions, few) {
		for _, each := range some {
			each.wake()
		}
		runtime.Gosched()
	}
}

// NodeChanged is Changed for the instances of one node.
func (s *Server) NodeChanged(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, each := range s.byNode[node] {
		each.wake()
	}
}

// Beat sends a heartbeat to the instances whose turn it is. Call it every BeatInterval.
func (s *Server) Beat() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beats++
	go wakeInOrder(slices.Collect(maps.Keys(s.byTurn[s.beats%turns])))
}

// DeltaAggregatedResources serves one sidecar's stream.
func (s *Server) DeltaAggregatedResources(stream discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	who, err := peerOf(stream.Context())
	if err != nil {
		return err
	}
	current := newSession(s.source, who)
	if boot := metadata.ValueFromIncomingContext(stream.Context(), xds.BootMetadata); len(boot) == 1 {
		current.boot = boot[0]
	}
	if len(current.boot) > wire.MaxBoot {
		return status.Errorf(codes.InvalidArgument, "%s may have %d bytes", xds.BootMetadata, wire.MaxBoot)
	}
	if !s.add(current) {
		return errTooManyStreams
	}
	defer s.remove(current)
	if err := current.serve(stream); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (s *Server) add(added *session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	streams := 0
	for _, each := range s.byNode[added.peer.Name] {
		if each.peer.Instance == added.peer.Instance {
			streams++
		}
	}
	if streams >= maxStreams {
		return false
	}
	s.streams++
	added.turn = s.streams % turns
	s.byNode[added.peer.Name] = append(s.byNode[added.peer.Name], added)
	s.byTurn[added.turn][added] = struct{}{}
	return true
}

func (s *Server) remove(removed *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byTurn[removed.turn], removed)
	node := removed.peer.Name
	if s.byNode[node] = slices.DeleteFunc(s.byNode[node], func(each *session) bool { return each == removed }); len(s.byNode[node]) == 0 {
		delete(s.byNode, node)
	}
}

// AuthInfo is what the gRPC server's credentials must say of each connection.
type AuthInfo struct{ Peer identity.Peer }

// AuthType implements credentials.AuthInfo.
func (AuthInfo) AuthType() string { return "tls" }

func peerOf(ctx context.Context) (identity.Peer, error) {
	if p, ok := peer.FromContext(ctx); ok {
		if info, _ := p.AuthInfo.(AuthInfo); info.Peer.Kind == identity.Node {
			return info.Peer, nil
		}
	}
	return identity.Peer{}, status.Error(codes.Unauthenticated, "xDS needs a node's client certificate")
}
