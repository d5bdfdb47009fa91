package server

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/go-json-experiment/json"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"irca/identity"
	"irca/internal/wire"
	"irca/xds"
)

var errOnlyDelta = status.Error(codes.InvalidArgument, "only delta subscriptions to "+xds.TypeURL+" are served")

type deltaStream = discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesServer

// A session is one stream. At most one response is unacknowledged, so a slow sidecar gets fewer and
// larger ones. Names that the client subscribes to are ignored, so that asking for one cannot probe for it.
//
// go-control-plane's server is not used, because it goes through every resource of a stream at each response.
type session struct {
	source Source
	peer   identity.Peer
	boot   string        // empty if someone is looking with a sidecar's certificate, which says nothing of the sidecar
	turn   uint          // at heartbeats
	due    chan struct{} // a response is owed
	serves atomic.Bool   // its node has had tools

	view                     func() View
	keysVersion, nodeVersion string // that the sidecar has
}

func newSession(source Source, peer identity.Peer) *session {
	return &session{source: source, peer: peer, due: make(chan struct{}, 1), view: source.Follow(peer)}
}

func (s *session) wake() {
	select {
	case s.due <- struct{}{}:
	default:
	}
}

func (s *session) serve(stream deltaStream) error {
	request, err := receive(stream)
	if err != nil {
		return err
	}
	had := request.GetInitialResourceVersions()
	s.keysVersion, s.nodeVersion = had[xds.KeysName], had[xds.NodeName]
	if s.boot != "" {
		revision, _ := strconv.ParseUint(had[xds.HeartbeatName], 10, 64)
		s.source.Resumed(s.peer, revision)
	}
	for sent := 1; ; sent, had = sent+1, nil {
		if err := s.exchange(stream, strconv.Itoa(sent), had); err != nil {
			return err
		}
		select {
		case <-s.due:
		case <-stream.Context().Done():
			return nil
		}
	}
}

// exchange sends a response, and waits for the request that answers it.
func (s *session) exchange(stream deltaStream, nonce string, had map[string]string) error {
	if err := s.source.Check(s.peer); err != nil {
		return status.Error(codes.Unauthenticated, err.Error())
	}
	age := s.source.Age() // read first, so that it never flatters the view
	view := s.view()
	if view.Node != nil {
		s.serves.Store(len(view.Node.Pins) > 0)
	}
	resp, err := s.response(view, xds.Heartbeat{Revision: view.Revision, AgeMillis: age.Milliseconds()}, had)
	if err != nil {
		return err
	}
	resp.Nonce = nonce
	for err = stream.Send(resp); err == nil; {
		var request *discovery.DeltaDiscoveryRequest
		if request, err = receive(stream); err == nil && request.GetResponseNonce() == nonce {
			if s.boot != "" && request.GetErrorDetail() == nil {
				s.source.Acknowledged(s.peer, s.boot, view.Revision)
			}
			return nil
		}
	}
	return err
}

func receive(stream deltaStream) (*discovery.DeltaDiscoveryRequest, error) {
	request, err := stream.Recv()
	if err == nil && request.GetTypeUrl() != xds.TypeURL {
		return nil, errOnlyDelta
	}
	return request, err
}

// response encodes a view. For a stream's first, had is what the sidecar has kept from earlier streams, and is used up.
func (s *session) response(view View, beat xds.Heartbeat, had map[string]string) (*discovery.DeltaDiscoveryResponse, error) {
	resp := &discovery.DeltaDiscoveryResponse{TypeUrl: xds.TypeURL, SystemVersionInfo: strconv.FormatUint(view.Revision, 10)}
	if err := offer(resp, xds.KeysName, view.Keys, &s.keysVersion); err != nil {
		return nil, err
	}
	if err := offer(resp, xds.NodeName, view.Node, &s.nodeVersion); err != nil {
		return nil, err
	}
	for _, name := range sortedNames(view.Denied) {
		if had[name] != xds.DenialVersion {
			resp.Resources = append(resp.Resources, newResource(name, xds.DenialVersion, nil))
		}
		delete(had, name)
	}
	for _, d := range view.Lifted {
		resp.RemovedResources = append(resp.RemovedResources, xds.DenialName(d))
	}
	for name := range had {
		if strings.HasPrefix(name, xds.DenialPrefix) {
			resp.RemovedResources = append(resp.RemovedResources, name)
		}
	}
	slices.Sort(resp.RemovedResources)
	body, err := json.Marshal(beat)
	resp.Resources = append(resp.Resources, newResource(xds.HeartbeatName, resp.GetSystemVersionInfo(), body))
	return resp, err
}

// offer adds a resource to resp, unless it is nil or has the version that the sidecar has.
func offer[T any](resp *discovery.DeltaDiscoveryResponse, name string, resource *T, has *string) error {
	if resource == nil {
		return nil
	}
	body, err := json.Marshal(resource, json.Deterministic(true))
	if err != nil {
		return err
	}
	sum := sha256.Sum256(body)
	if version := hex.EncodeToString(sum[:16]); version != *has {
		*has, resp.Resources = version, append(resp.Resources, newResource(name, version, body))
	}
	return nil
}

// sortedNames are in an order that tells nothing of the denials that are left out.
func sortedNames(denials []wire.Denial) (names []string) {
	for _, d := range denials {
		names = append(names, xds.DenialName(d))
	}
	slices.Sort(names)
	return names
}

func newResource(name, version string, body []byte) *discovery.Resource {
	return &discovery.Resource{Name: name, Version: version, Resource: &anypb.Any{TypeUrl: xds.TypeURL, Value: body}}
}
