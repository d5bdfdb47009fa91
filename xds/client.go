package xds

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strings"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	// silence is how long a stream may say nothing before it counts as dead.
	silence = 5 * HeartbeatInterval

	minBackoff = 50 * time.Millisecond
	maxBackoff = time.Second
)

var errSilent = errors.New("the gateway has stopped sending heartbeats")

// A Client keeps a Holder up to date.
type Client struct {
	Address string // host:port, or several with commas between them, which take turns
	TLS     *tls.Config
	Boot    string
	Holder  *Holder
	Now     func() time.Time
	Logger  *slog.Logger

	// Applied, if set, is called with each new state before it is acknowledged,
	// so an acknowledgement means that the state is being enforced.
	Applied func(*State)
	// Connected, if set, is called when a stream has delivered its first state.
	Connected func()
	// Rejected, if set, is called when the gateway no longer accepts the SVID.
	Rejected func()

	versions map[string]string // of the resources other than denials
}

// Run follows the gateway until ctx ends. While the gateway is away, the last state stays.
func (c *Client) Run(ctx context.Context) {
	c.versions = map[string]string{}
	backoff, reported := minBackoff, false
	addresses := strings.Split(c.Address, ",")
	for turn := 0; ; turn++ {
		err := c.follow(ctx, addresses[turn%len(addresses)], func() {
			if reported {
				c.Logger.Info("reconnected to the gateway")
			}
			backoff, reported = minBackoff, false
			if c.Connected != nil {
				c.Connected()
			}
		})
		if ctx.Err() != nil {
			return
		}
		if status.Code(err) == codes.Unauthenticated && c.Rejected != nil {
			c.Rejected()
		}
		// One ended stream is routine: each ends when its certificate does.
		if backoff > minBackoff && !reported {
			c.Logger.Warn("lost the gateway; keeping the last state and retrying", "error", err)
			reported = true
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// Dial returns a connection to the gateway's xDS, which is made when it is first used.
func Dial(address string, config *tls.Config) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithNoProxy(),
		grpc.WithReadBufferSize(0), // TLS buffers already
		grpc.WithStaticStreamWindowSize(Window),
		grpc.WithStaticConnWindowSize(Window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage)))
}

// follow dials anew for each stream, so that each presents the current SVID.
func (c *Client) follow(ctx context.Context, address string, connected func()) error {
	conn, err := Dial(address, c.TLS)
	if err != nil {
		return err
	}
	defer conn.Close()

	ctx, cancel := context.WithCancelCause(metadata.AppendToOutgoingContext(ctx, BootMetadata, c.Boot))
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(errSilent) })
	defer watchdog.Stop()

	stream, err := discovery.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx)
	if err != nil {
		return err
	}
	request := &discovery.DeltaDiscoveryRequest{TypeUrl: TypeURL, ResourceNamesSubscribe: []string{"*"}, InitialResourceVersions: c.held()}
	for first := true; ; first = false {
		_ = stream.Send(request) // if it failed, Recv says why
		resp, err := stream.Recv()
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		watchdog.Reset(silence)
		if err := c.apply(resp); err != nil {
			return err
		}
		if first {
			connected()
		}
		request = &discovery.DeltaDiscoveryRequest{TypeUrl: TypeURL, ResponseNonce: resp.GetNonce()}
	}
}

// held returns the version of each resource that the client has.
func (c *Client) held() map[string]string {
	versions := maps.Clone(c.versions)
	for d := range c.Holder.State().Denials.All() {
		versions[DenialName(d)] = DenialVersion
	}
	return versions
}

func (c *Client) apply(resp *discovery.DeltaDiscoveryResponse) error {
	state, err := c.Holder.State().apply(resp, c.Now())
	if err != nil {
		return err
	}
	for _, resource := range resp.GetResources() {
		if !strings.HasPrefix(resource.GetName(), DenialPrefix) {
			c.versions[resource.GetName()] = resource.GetVersion()
		}
	}
	c.Holder.Set(state)
	if c.Applied != nil {
		c.Applied(state)
	}
	return nil
}
