package envoy

import (
	"fmt"
	"net/netip"
	"strings"

	_ "github.com/cncf/xds/go/xds/type/v3" // for TypedStruct
	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// maxAddress is above the longest DNS name with a port.
const maxAddress = 512

// A Site is what only an Envoy's own host knows. Each address is HOST:PORT or unix:PATH.
type Site struct {
	Listen string // for other nodes
	Server string
}

// Node returns the part of a discovery request that tells of s.
func (s Site) Node() *core.Node {
	return &core.Node{Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{
		"listen": structpb.NewStringValue(s.Listen), "server": structpb.NewStringValue(s.Server),
	}}}
}

// SiteOf is the inverse of Site.Node.
func SiteOf(node *core.Node) Site {
	fields := node.GetMetadata().GetFields()
	return Site{Listen: fields["listen"].GetStringValue(), Server: fields["server"].GetStringValue()}
}

// Resources returns the one listener, route table and cluster of a node's Envoy at s, by type URL.
func (s Site) Resources(node string) (map[string]*anypb.Any, error) {
	if max(len(s.Listen), len(s.Server)) > maxAddress {
		return nil, fmt.Errorf("an address is longer than %d bytes", maxAddress)
	}
	listen, err := addressOf(s.Listen)
	if err != nil {
		return nil, err
	}
	server, err := addressOf(s.Server)
	if err != nil {
		return nil, err
	}
	discovery := "STATIC"
	if _, err := netip.ParseAddrPort(s.Server); err != nil && !strings.HasPrefix(s.Server, "unix:") {
		discovery = "LOGICAL_DNS"
	}
	filters := append(load[[]any]("filters", nil), load[object]("router", nil))

	resources := map[string]*anypb.Any{}
	for message, document := range map[proto.Message]object{
		new(listener.Listener):        load[object]("listener", object{"node": node, "address": listen, "filters": filters, "service": load[object]("service", nil)}),
		new(route.RouteConfiguration): load[object]("routes", object{"node": node}),
		new(cluster.Cluster):          load[object]("server", object{"address": server, "discovery": discovery}),
	} {
		if err := protojson.Unmarshal(encode(document), message); err != nil {
			return nil, err
		}
		// Envoy drains a listener's connections when its bytes change.
		resource := new(anypb.Any)
		if err := anypb.MarshalFrom(resource, message, proto.MarshalOptions{Deterministic: true}); err != nil {
			return nil, err
		}
		resources[resource.GetTypeUrl()] = resource
	}
	return resources, nil
}
