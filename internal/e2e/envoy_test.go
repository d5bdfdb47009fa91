package e2e

import (
	"crypto/tls"
	"strings"
	"testing"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"irca/internal/meshtest"
	"irca/xds"
	"irca/xds/envoy"
)

// The tests with a real Envoy are in internal/interop.
func TestAnEnvoyIsToldOnlyOfItsOwnNode(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, bankPolicy)
	fetch := func(config *tls.Config, node *core.Node) (string, error) {
		conn, err := xds.Dial(m.Address, config)
		mustDo(t, err)
		defer conn.Close()
		stream, err := discovery.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(t.Context())
		mustDo(t, err)
		var all []byte
		for _, kind := range []string{resource.ClusterType, resource.ListenerType, resource.RouteType} {
			_ = stream.Send(&discovery.DiscoveryRequest{Node: node, TypeUrl: kind, ResourceNames: []string{"bank"}})
			response, err := stream.Recv()
			if err != nil {
				return "", err
			}
			all = append(all, response.GetResources()[0].GetValue()...)
		}
		return string(all), nil
	}
	clerk, node := m.Enrol("clerk"), envoy.Site{Listen: "127.0.0.1:1", Server: "127.0.0.1:2"}.Node()
	node.Id, node.Cluster = "bank", "bank"
	if got, err := fetch(clerk.TLS(), node); err != nil || !strings.Contains(got, "clerk") || strings.Contains(got, "bank") {
		t.Errorf("got %q, %v", got, err)
	}

	refused := func(want codes.Code, config *tls.Config, node *core.Node) {
		t.Helper()
		if _, err := fetch(config, node); status.Code(err) != want {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	refused(codes.Unauthenticated, tlsPresenting(clerk, tls.Certificate{}), node)
	refused(codes.InvalidArgument, clerk.TLS(), nil)
	m.Operate("revoke", "instance", clerk.Instance())
	refused(codes.PermissionDenied, clerk.TLS(), node)
}

func TestUnsafeSettingsForEnvoyAreRefused(t *testing.T) {
	t.Parallel()
	sidecar := "sidecar --node bank --gateway https://127.0.0.1:1 --data " + t.TempDir() + " --listen 127.0.0.1:0 --ext-proc "
	for args, want := range map[string]string{
		sidecar + ":8475 --upstream http://127.0.0.1:1":           "loopback",
		sidecar + "127.0.0.1:8475 --upstream https://127.0.0.1:1": "http:// or unix:",
		sidecar + "127.0.0.1:8475 --upstream http://127.0.0.1:1":  "a port other than 0",
		"envoy-config --ext-proc 127.0.0.1:8475":                  "only on a Unix socket",
		"envoy-config --filter --ext-proc 0.0.0.0:8475":           "loopback",
	} {
		if r := meshtest.Run(t, strings.Fields(args)...); r.Code != 1 || r.Out != "" || !strings.Contains(r.Err, want) {
			t.Errorf("%s: got %+v, want %q", args, r, want)
		}
	}
}
