package gateway

import (
	"net/http"
	"strings"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"

	"irca/identity"
	"irca/internal/audit"
	"irca/internal/wire"
)

// handler returns everything that the gateway serves, and a function that ends its xDS streams.
func (g *gateway) handler() (_ http.Handler, endStreams func()) {
	const anyone, node, operator = identity.Kind(""), identity.Node, identity.Operator
	routes := map[string]route{
		wire.PathChallenge:  {anyone, maxRequest, handle(g.challenge)},
		wire.PathEnrol:      {anyone, maxRequest, handle(g.enrol)},
		wire.PathRegister:   {node, wire.MaxRegistration, handle(g.register)},
		wire.PathDeregister: {node, maxRequest, handle(g.deregister)},
		wire.PathDiscover:   {node, maxRequest, handle(g.discover)},
		wire.PathCatalogue:  {node, maxRequest, handle(g.catalogue)},
		wire.PathAuthorize:  {node, maxRequest, handle(g.authorize)},
		wire.PathKeys:       {node, maxRequest, handle(g.keys)},
		wire.PathAudit:      {node, audit.MaxBatchBytes, g.acceptAudit},
		wire.PathJoinToken:  {operator, maxRequest, handle(g.joinToken)},
		wire.PathStatus:     {operator, maxRequest, handle(g.status)},
		wire.PathRevoke:     {operator, maxRequest, handle(g.revoke)},
		wire.PathUnrevoke:   {operator, maxRequest, handle(g.unrevoke)},
		wire.PathRotate:     {operator, maxRequest, handle(g.rotate)},
	}
	ads := grpc.NewServer()
	discovery.RegisterAggregatedDiscoveryServiceServer(ads, g.xds)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
			ads.ServeHTTP(w, r)
			return
		}
		g.serveRoute(w, r, routes)
	}), ads.Stop
}
