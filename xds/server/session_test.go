package server

import (
	"context"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"irca/identity"
	"irca/xds"
)

// A conversation is both the gateway and the stream of one session.
type conversation struct {
	grpc.ServerStream
	ctx      context.Context
	requests chan *discovery.DeltaDiscoveryRequest
	revision uint64
	nonce    string
	told     []string
}

func (c *conversation) Follow(identity.Peer) func() View {
	return func() View { return View{Revision: c.revision} }
}

func (c *conversation) Admits(identity.Peer) bool { return true }
func (c *conversation) Check(identity.Peer) error { return nil }
func (c *conversation) Age() time.Duration        { return 0 }
func (c *conversation) Context() context.Context  { return c.ctx }

func (c *conversation) Acknowledged(_ identity.Peer, _ string, revision uint64) {
	c.told = append(c.told, fmt.Sprint("acknowledged ", revision))
}

func (c *conversation) Resumed(_ identity.Peer, revision uint64) {
	c.told = append(c.told, fmt.Sprint("resumed ", revision))
}

func (c *conversation) Send(resp *discovery.DeltaDiscoveryResponse) error {
	c.nonce = resp.GetNonce()
	return nil
}

func (c *conversation) Recv() (*discovery.DeltaDiscoveryRequest, error) {
	if request, open := <-c.requests; open {
		return request, nil
	}
	return nil, io.EOF
}

func TestOnlyASidecarsTrueAcknowledgementCounts(t *testing.T) {
	for boot, want := range map[string][]string{"boot": {"resumed 4", "acknowledged 5", "acknowledged 7"}, "": nil} {
		synctest.Test(t, func(t *testing.T) {
			c := &conversation{ctx: t.Context(), requests: make(chan *discovery.DeltaDiscoveryRequest), revision: 5}
			s := newSession(c, identity.Peer{})
			s.boot = boot
			go func() { _ = s.serve(c) }()
			defer close(c.requests)
			send := func(request *discovery.DeltaDiscoveryRequest) {
				request.TypeUrl = xds.TypeURL
				c.requests <- request
				synctest.Wait()
			}
			revise := func() {
				c.revision++
				s.wake()
				synctest.Wait()
			}

			send(&discovery.DeltaDiscoveryRequest{InitialResourceVersions: map[string]string{xds.HeartbeatName: "4"}})
			first := c.nonce
			send(&discovery.DeltaDiscoveryRequest{ResponseNonce: first})
			revise()
			send(&discovery.DeltaDiscoveryRequest{ResponseNonce: first})
			send(&discovery.DeltaDiscoveryRequest{ResponseNonce: c.nonce, ErrorDetail: status.New(codes.InvalidArgument, "no").Proto()})
			revise()
			send(&discovery.DeltaDiscoveryRequest{ResponseNonce: c.nonce})
			if !slices.Equal(c.told, want) {
				t.Errorf("with boot %q the gateway was told %q, want %q", boot, c.told, want)
			}
		})
	}
}
