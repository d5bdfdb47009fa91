package extproc

import (
	"strings"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"

	"irca/xds"
)

type discoveryStream = grpc.BidiStreamingServer[discovery.DiscoveryRequest, discovery.DiscoveryResponse]

// StreamAggregatedResources relays Envoy's xDS to the gateway. On its own Envoy could not tell
// the gateway from the holder of a retired issuer's key, who could then take the filter away.
func (s *Server) StreamAggregatedResources(stream discovery.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	gateways := strings.Split(s.Gateway, ",")
	conn, err := xds.Dial(gateways[int(s.relays.Add(1))%len(gateways)], s.GatewayTLS)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, end := s.untilStopping(stream.Context())
	defer end(nil)
	gateway, err := discovery.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return err
	}
	go func() {
		end(s.eachRequest(stream, func(request *discovery.DiscoveryRequest) {
			request.Node = s.Site.Node()
			_ = gateway.Send(request) // if it failed, Recv says why
		}))
	}()
	for {
		response, err := gateway.Recv()
		if err == nil {
			err = stream.Send(response)
		}
		if err != nil {
			return err
		}
	}
}

// eachRequest reads a stream to its end, and logs what Envoy rejects.
func (s *Server) eachRequest(stream discoveryStream, see func(*discovery.DiscoveryRequest)) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		if problem := request.GetErrorDetail(); problem != nil {
			s.Logger.Error("Envoy rejected its configuration", "type", request.GetTypeUrl(), "error", problem.GetMessage())
		}
		see(request)
	}
}
