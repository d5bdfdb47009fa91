package server

import (
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"irca/internal/version"
	"irca/xds/envoy"
)

// StreamAggregatedResources serves the Envoy beside one sidecar. Its configuration depends on its
// node's name and its own host's addresses, and on nothing else, so each type is sent once.
func (s *Server) StreamAggregatedResources(stream discovery.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	who, err := peerOf(stream.Context())
	if err != nil {
		return err
	}
	if err := s.source.Check(who); err != nil {
		return status.Error(codes.Unauthenticated, err.Error())
	}
	if !s.source.Admits(who) {
		return status.Error(codes.PermissionDenied, "this instance is revoked, or its node is not in the policy")
	}
	counted := &session{peer: who} // nothing serves it, so it is never sent a view
	if !s.add(counted) {
		return errTooManyStreams
	}
	defer s.remove(counted)

	request, err := stream.Recv()
	if err != nil {
		return err
	}
	unsent, err := envoy.SiteOf(request.GetNode()).Resources(who.Name)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	for ; err == nil; request, err = stream.Recv() {
		if resource, ok := unsent[request.GetTypeUrl()]; ok {
			delete(unsent, request.GetTypeUrl())
			_ = stream.Send(&discovery.DiscoveryResponse{ // if it failed, Recv says why
				TypeUrl: request.GetTypeUrl(), VersionInfo: version.String(), Nonce: "1", Resources: []*anypb.Any{resource},
			})
		}
	}
	return err
}
