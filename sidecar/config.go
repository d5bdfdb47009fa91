package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"irca/identity"
	"irca/internal/hop"
	"irca/internal/https"
	"irca/internal/wire"
	"irca/sidecar/egress"
	"irca/sidecar/oauth"
	"irca/sidecar/upstream"
)

// DefaultDrain is just under the 30 seconds after which Kubernetes kills a pod.
const DefaultDrain = 25 * time.Second

// The protocols of an ingress's server.
const (
	ProtocolMCP = "mcp"
	ProtocolA2A = "a2a"
)

// Config configures Run. It needs an ingress, an egress or both.
type Config struct {
	Node      string
	Gateway   string // its URL
	DataDir   string
	JoinToken string
	Attested  identity.Attested // in place of a join token
	Channels  []string          // narrows what the policy grants

	// The ingress, for the server at Upstream or for Command.
	Listen      string
	Advertise   string
	ExtProc     string       // optional: where an Envoy, which then has Listen, consults the ingress
	Source      *wire.Source // where the server came from; optional
	Refresh     time.Duration
	MaxInFlight int
	Drain       time.Duration

	Delegates      bool // the server calls through an egress in another process
	MaxDelegations int  // zero for the default

	Upstream    string     // a URL
	Protocol    string     // ProtocolMCP, which is the default, or ProtocolA2A
	Header      hop.Header // sent with every request
	HeaderFiles []upstream.HeaderFile
	CAFile      string
	SSE         bool // it speaks the old HTTP+SSE transport

	// Dial, if set, connects to a server in this process, in place of the socket in Upstream.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	Command     []string
	Dir         string   // its working directory
	Env         []string // all that it inherits
	EnvFiles    []string
	User        *upstream.User // nil for the sidecar's own
	MaxChildren int            // zero for the default

	InspectBearerFile string // has the token for inspection services; optional

	AuditRetention time.Duration // zero for the default
	AuditMaxBytes  int64         // zero for the default

	// The egress, on a listener or on pipes.
	Egress         string
	EgressToken    string
	Ingress        string       // the address of this node's ingress, if that is another process
	EgressListener net.Listener // in place of Egress, for an agent in this process
	Stdio          *Stdio
	Settled        <-chan struct{} // optional: see egress.Config

	// The egress's listener, if it is for outside clients.
	OAuth oauth.Config
	HTTPS https.Config

	AdminListen      string // optional
	MetricsTokenFile string // optional: has the token of the scrapers that get names

	Now    func() time.Time
	Logger *slog.Logger
	Ready  func(Addresses) // optional
}

// Stdio is one endpoint of the egress, served on a pair of pipes.
type Stdio struct {
	Path string
	In   io.Reader
	Out  io.Writer
}

// Addresses says where a sidecar listens. Those that it does not use are empty.
type Addresses struct{ Ingress, Egress, Admin string }

// An IncompleteError is a configuration that lacks a part, and is not wrong otherwise.
type IncompleteError string

func (e IncompleteError) Error() string { return string(e) }

// Validate says why Run would refuse c, without touching anything.
func (c Config) Validate() error {
	if err := wire.CheckName(c.Node); err != nil {
		return fmt.Errorf("--node: %w", err)
	}
	if c.User != nil {
		if err := c.User.KeptOutOf(c.DataDir); err != nil {
			return fmt.Errorf("--user: %w", err)
		}
	}
	if err := c.validateExtProc(); err != nil {
		return err
	}
	if err := c.validateOutside(); err != nil {
		return err
	}
	hasServer := c.Upstream != "" || len(c.Command) > 0
	switch {
	case c.Upstream != "" && len(c.Command) > 0:
		return errors.New("give either --upstream or a command after --, not both")
	case c.Upstream == "" && (len(c.HeaderFiles) > 0 || c.CAFile != "" || c.SSE):
		return errors.New("--bearer-file, --header-file, --upstream-ca and --sse need --upstream; a command gets its secrets from --env-file")
	case len(c.Command) == 0 && (len(c.EnvFiles) > 0 || c.User != nil):
		return errors.New("--env-file and --user need a command after --; a server at --upstream gets its secrets from --header-file")
	case c.MaxChildren < 0 || c.MaxChildren == 1:
		return errors.New("--max-children must be at least 2, since the ingress keeps one for listing")
	case hasServer && c.Listen == "":
		return IncompleteError("an ingress needs --listen, the address at which other nodes reach it")
	case !hasServer && (c.Listen != "" || c.Advertise != ""):
		return errors.New("an ingress needs its server: --upstream URL, or a command after --")
	case c.Ingress != "" && hasServer:
		return errors.New("--ingress is for an egress whose node's ingress is another process; this one is both")
	case c.Delegates && !hasServer:
		return errors.New("--delegates is for an ingress; give its egress --ingress")
	case c.MaxDelegations < 0:
		return errors.New("--max-delegations must be at least 1")
	case !hasServer && !c.hasEgress():
		return IncompleteError("nothing to do: give --listen with --upstream or a command to protect a server, or --egress or --stdio to serve an agent")
	case hasServer && (c.Refresh < 100*time.Millisecond || c.MaxInFlight < 1):
		return errors.New("--refresh must be at least 100ms, and --max-in-flight at least 1")
	case hasServer && "/mcp/"+c.Node == egress.PathAll:
		return fmt.Errorf("a server cannot be called %s, since %s is taken: choose another name", c.Node, egress.PathAll)
	case c.Stdio != nil:
		return egress.CheckPath(c.Stdio.Path)
	}
	return nil
}

func (c Config) hasEgress() bool { return c.Egress != "" || c.EgressListener != nil || c.Stdio != nil }

// advertised returns the address at which other nodes reach a listener.
func (c Config) advertised(listening *net.TCPAddr, gateway string) (string, error) {
	_, port, _ := net.SplitHostPort(listening.String())
	switch _, _, err := net.SplitHostPort(c.Advertise); {
	case err == nil:
		return c.Advertise, nil
	case strings.Contains(c.Advertise, "/"):
		return "", fmt.Errorf("--advertise %q: write HOST or HOST:PORT", c.Advertise)
	case c.Advertise != "":
		return net.JoinHostPort(strings.Trim(c.Advertise, "[]"), port), nil
	case !listening.IP.IsUnspecified():
		return listening.String(), nil
	}
	// The interface that leads to the gateway is the best guess. Dialling UDP sends nothing.
	first, _, _ := strings.Cut(gateway, ",")
	conn, err := net.Dial("udp", first)
	if err != nil {
		return "", fmt.Errorf("cannot tell this host's address: pass --advertise (%w)", err)
	}
	defer conn.Close()
	return net.JoinHostPort(conn.LocalAddr().(*net.UDPAddr).IP.String(), port), nil
}
