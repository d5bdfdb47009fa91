package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"irca/identity"
	"irca/internal/hop"
	"irca/sidecar/extproc"
	"irca/xds/envoy"
)

const envoyDialTimeout = 3 * time.Second

// A front takes the ingress's requests from a listener.
type front interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

// An envoyFront is the ingress's front when an Envoy has the address of --listen.
type envoyFront struct {
	*extproc.Server // nil until start
	site            envoy.Site
	gateway         string
}

func (c Config) validateExtProc() error {
	switch {
	case c.ExtProc == "":
		return nil
	case c.Upstream == "" || c.SSE || strings.HasPrefix(strings.ToLower(c.Upstream), "https:"):
		return errors.New("--ext-proc needs an --upstream that starts with http:// or unix:, and no --sse; for any other server leave Envoy out")
	}
	if err := envoy.CheckLocal(c.ExtProc); err != nil {
		return fmt.Errorf("--ext-proc: %w", err)
	}
	return nil
}

func (r *ingressRole) openForEnvoy(config Config, gateway string) (address string, err error) {
	listen, err := net.ResolveTCPAddr("tcp", config.Listen)
	if err != nil {
		return "", fmt.Errorf("--listen: %w", err)
	}
	if listen.Port == 0 {
		return "", errors.New("--listen: with --ext-proc it is Envoy's address, and needs a port other than 0")
	}
	if listen.IP == nil {
		listen.IP = net.IPv4zero
	}
	server, err := config.http().Address()
	if err == nil {
		server, err = envoy.Absolute(server)
	}
	if err != nil {
		return "", err
	}
	r.envoy = &envoyFront{site: envoy.Site{Listen: listen.String(), Server: server}, gateway: gateway}
	if r.listener, err = hop.Listen(config.ExtProc); err != nil {
		return "", fmt.Errorf("--ext-proc: %w", err)
	}
	r.address, err = config.advertised(listen, gateway)
	return r.address, err
}

// chooseFront follows the making of the ingress and its registrar.
func (r *ingressRole) chooseFront() {
	if r.front = r.ingress; r.envoy == nil {
		return
	}
	source := r.membership.Source()
	r.envoy.Server = extproc.New(extproc.Config{
		Answer: r.ingress.ServePeer, Identity: source, Logger: r.Logger, Changed: r.registrar.Check,
		Gateway: r.envoy.gateway, GatewayTLS: source.ClientTLS(identity.OfKind(identity.Gateway)), Site: r.envoy.site,
	})
	r.front = r.envoy
}

// reachable keeps an instance out of service while an Envoy that should be in front of it is not.
func (r *ingressRole) reachable(ctx context.Context) error {
	if r.envoy == nil {
		return nil
	}
	conn, err := (&net.Dialer{Timeout: envoyDialTimeout}).DialContext(ctx, "tcp", r.envoy.site.Listen)
	if err != nil {
		return fmt.Errorf("no Envoy is at --listen; start one with the file that `irca envoy-config` prints: %w", err)
	}
	return conn.Close()
}
