package check

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/api"
	"irca/internal/hop"
	"irca/internal/wire"
	"irca/sidecar"
	"irca/xds"
)

const gatewayTimeout = 10 * time.Second

// mesh holds the checks that concern the gateway. Each leaves what the next one needs.
type mesh struct {
	sidecar.Config
	address string // of a gateway that has answered

	gatewayTime     time.Time // cut to a whole second
	asked, answered time.Time
	clockIsWrong    bool

	state *xds.State // as the gateway shows it to this instance
}

func (m *mesh) enrolment() identity.EnrolConfig {
	return identity.EnrolConfig{Dir: m.DataDir, Node: m.Node, JoinToken: m.JoinToken, Attested: m.Attested, Now: m.Now}
}

// gateway returns the result of the first address that does not answer as it should, or else of the last.
func (m *mesh) gateway(ctx context.Context) (result Result) {
	addresses, err := api.Address(m.Gateway)
	if err != nil {
		return advised(err, "correct --gateway")
	}
	for address := range strings.SplitSeq(addresses, ",") {
		if result = m.gatewayAt(ctx, address); m.address != address {
			break
		}
	}
	return result
}

// gatewayAt asks for a challenge, which anyone may do and the gateway does not remember.
func (m *mesh) gatewayAt(ctx context.Context, address string) Result {
	secure, verified := m.enrolment().InspectionTLS()
	client := hop.NewClient(hop.ClientConfig{Network: "tcp", Address: address, TLS: secure})
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, gatewayTimeout)
	defer cancel()
	body, _ := json.Marshal(wire.ChallengeRequest{Node: "check", PublicKey: make([]byte, 32)}) // cannot fail
	m.asked = m.Now()
	resp, err := client.Do(ctx, &hop.Request{Method: http.MethodPost, Path: wire.PathChallenge, Body: body})
	if m.answered = m.Now(); err == nil {
		body, err = hop.ReadAll(resp, wire.MaxDefinition)
	}
	var challenge wire.Challenge
	switch {
	case errors.Is(err, identity.ErrOtherMesh):
		return failed("%s belongs to another mesh than the join token or --data", address).fix("correct --gateway, or start from an empty --data with a token from this gateway")
	case err != nil:
		return failed("cannot reach %s (%v)", address, err).fix("start `irca gateway`, and give --gateway the address of its --listen; a proxy in between must pass TLS through")
	case json.Unmarshal(body, &challenge) != nil || challenge.Challenge == "":
		return failed("%s answers with HTTP %d, and not as a gateway does", address, resp.Status).fix("give --gateway the address of the gateway's --listen")
	}
	m.address = address
	if m.gatewayTime, _ = http.ParseTime(resp.Header.Get("Date")); !verified {
		return warning("%s answers, but nothing says which mesh to expect", address).fix("pass --join")
	}
	return ok("%s answers, and belongs to this mesh", address)
}

func (m *mesh) clock(context.Context) Result {
	if m.gatewayTime.IsZero() {
		return skipped("it needs the gateway")
	}
	// Only a difference that neither the round trip nor the rounding explains counts.
	off, direction := m.asked.Sub(m.gatewayTime.Add(time.Second)), "ahead of"
	if behind := m.gatewayTime.Sub(m.answered); behind > 0 {
		off, direction = behind, "behind"
	}
	if m.clockIsWrong = off > det.Skew; m.clockIsWrong {
		return failed("this host is %v %s the gateway, and DETs allow %v", off.Round(time.Second), direction, det.Skew).fix("synchronize both hosts' clocks, for example with `timedatectl set-ntp true`")
	}
	return ok("within %v of the gateway's", det.Skew)
}

func (m *mesh) certificate(ctx context.Context) Result {
	rejoin := "start from an empty --data, with --join and the output of `irca join-token " + m.Node + "`"
	if err := m.enrolment().Inspect(); err != nil {
		return advised(err, "give the --data of this node's sidecar, or "+rejoin)
	}
	source, err := identity.Load(m.DataDir, m.Now)
	if errors.Is(err, fs.ErrNotExist) {
		return skipped("there is none yet: the first start gets it, and shows whether the join token is still good")
	} else if err != nil {
		return advised(err, "restart the sidecar, which gets a new certificate")
	}
	svid, _ := source.GetX509SVID()
	self, err := identity.PeerOf(svid.Certificates)
	switch {
	case err != nil || self.Kind != identity.Node:
		return failed("%s holds the certificate of %s", m.DataDir, svid.ID).fix("give the sidecar its own --data")
	case m.clockIsWrong:
		return skipped("it needs a right clock")
	case m.Now().After(self.Expires):
		return warning("it expired at %s", self.Expires.Format(time.RFC3339)).fix("start the sidecar, which renews it with no token; if it is running, its log says why it cannot")
	case m.address == "":
		return ok("%s, valid until %s; the gateway was not asked", svid.ID, self.Expires.Format(time.RFC3339))
	}
	state, rejected := m.look(ctx, source)
	switch {
	case rejected:
		return warning("the gateway no longer accepts it, as happens after `irca rotate`").fix("start the sidecar, which renews it with no token; if it is running, its log says why it cannot")
	case state == nil:
		return failed("the gateway sends this instance no state").fix("see the gateway's log; a proxy in between must pass TLS through")
	case state.Denials.HasInstance(self.Name, self.Instance):
		return failed("instance %s of %s is revoked", self.Instance, self.Name).fix("see `irca status` on the gateway's host; use `irca unrevoke` there, or %s", rejoin)
	}
	m.state = state
	return ok("%s, instance %s, valid until %s", svid.ID, self.Instance, self.Expires.Format(time.RFC3339))
}

// look reads the instance's state. It names no boot, so the gateway does not take it for the sidecar.
func (m *mesh) look(ctx context.Context, source *identity.Source) (state *xds.State, rejected bool) {
	ctx, done := context.WithTimeout(ctx, gatewayTimeout)
	defer done()
	client := &xds.Client{
		Address: m.address, TLS: source.ClientTLS(identity.OfKind(identity.Gateway)),
		Holder: xds.NewHolder(), Now: m.Now, Logger: slog.New(slog.DiscardHandler),
		Applied: func(s *xds.State) {
			state = s
			done()
		},
		Rejected: func() {
			rejected = true
			done()
		},
	}
	client.Run(ctx)
	return state, rejected
}

func (m *mesh) channels(context.Context) Result {
	if m.state == nil {
		return skipped("the gateway tells them only to an instance whose certificate it accepts")
	}
	node := m.state.Node.Policy
	if node == nil {
		return failed("the policy has no node %s", m.Node).fix("add it under nodes")
	}
	granted := node.Reach()
	if len(granted) == 0 {
		return failed("the policy grants %s no channel, so it sees nothing and nothing sees it", m.Node).fix("list its channels in the policy")
	}
	used := granted
	if len(m.Channels) > 0 {
		used = nil
		for _, claimed := range m.Channels {
			used = append(used, wire.Channel(claimed))
		}
	}
	for _, channel := range used {
		if !slices.Contains(granted, channel) {
			return failed("the policy does not grant %s the channel %q, only %s", m.Node, channel, strings.Join(granted, ", ")).fix("correct --channels (IRCA_CHANNELS), or add it to the node in the policy")
		}
		if m.state.Denials.Has(wire.KindChannel, channel) {
			return failed("the channel %s is revoked", channel).fix("run `irca unrevoke channel %s` on the gateway's host, or leave it out with --channels", channel)
		}
	}
	return ok("%s", strings.Join(used, ", "))
}
