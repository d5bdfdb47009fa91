package envoy

import (
	"strings"
	"testing"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/protobuf/proto"
)

// A node chooses its addresses, and the gateway puts them into YAML.
func FuzzAddressesStayText(f *testing.F) {
	for _, address := range []string{"127.0.0.1:80", "[::1]:80", "localhost:80", ":80", "a:0", "a:http", "", "unix:/a b", `unix:/"$filters}: #\`, "unix:/é😀", "unix:/\u0085\x7f", "unix:/\xff"} {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		site := SiteOf(Site{Listen: address, Server: address}.Node())
		resources, err := site.Resources("bank")
		if err != nil {
			return
		}
		again, _ := site.Resources("bank")
		for kind, resource := range resources {
			if !proto.Equal(resource, again[kind]) {
				t.Errorf("%s differs from one time to the next", kind)
			}
		}
		var server cluster.Cluster
		if err := resources["type.googleapis.com/envoy.config.cluster.v3.Cluster"].UnmarshalTo(&server); err != nil {
			t.Fatal(err)
		}
		got := server.GetLoadAssignment().GetEndpoints()[0].GetLbEndpoints()[0].GetEndpoint().GetAddress()
		if path, isSocket := strings.CutPrefix(address, "unix:"); isSocket && got.GetPipe().GetPath() != strings.TrimPrefix(path, "//") ||
			!isSocket && !strings.Contains(address, got.GetSocketAddress().GetAddress()) {
			t.Errorf("%q became %v", address, got)
		}
	})
}
