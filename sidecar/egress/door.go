package egress

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"irca/internal/hop"
	"irca/sidecar/mcp"
	"irca/sidecar/oauth"
)

const (
	minTokenLength = 16
	foreignOrigin  = "pages from other origins may not use this egress"
)

// A Door decides who may use an egress, and with it the node's identity.
type Door struct {
	tokenHash []byte // nil if no token is needed
	checkHost bool

	resource  *oauth.Resource // nil unless the egress serves users
	isProxied bool            // users come through a proxy on this host
}

// NewDoor returns the door of an egress that listens at address. Anywhere but
// on loopback or a Unix socket, it needs a token.
func NewDoor(address net.Addr, token string) (Door, error) {
	tcp, isTCP := address.(*net.TCPAddr)
	switch {
	case token == "" && isTCP && !tcp.IP.IsLoopback():
		return Door{}, fmt.Errorf("an egress on %s would lend this node's identity to the network: listen on 127.0.0.1 or unix:PATH, or set IRCA_EGRESS_TOKEN or --oauth-issuer", address)
	case token == "":
		return Door{checkHost: isTCP}, nil
	case len(token) < minTokenLength:
		return Door{}, fmt.Errorf("the egress token needs at least %d characters: make one with `openssl rand -hex 16`", minTokenLength)
	}
	hash := sha256.Sum256([]byte(token))
	return Door{tokenHash: hash[:]}, nil
}

// NewServer returns an HTTP server of the egress's endpoints behind door. With no TLS it speaks plain HTTP.
func (e *Egress) NewServer(door Door, tls *tls.Config) *hop.Server {
	return hop.NewServer(hop.ServerConfig{
		MaxBody: mcp.MaxRequest, TooLarge: mcp.TooLarge, Logger: e.Logger, TLS: tls, Screen: door.screen(),
		Handler: hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
			if door.resource != nil {
				return e.serveUser(ctx, door, req), nil
			}
			if refusal := door.check(req); refusal != nil {
				return refusal, nil
			}
			return e.route(ctx, req, ""), nil
		}),
	})
}

// check keeps web pages out, also those that rebind their own name to loopback.
func (d Door) check(req *hop.Request) *hop.Response {
	if d.checkHost && !isLoopback("//"+req.Host) {
		return hop.Text(http.StatusForbidden, "the Host header must be localhost or a loopback address")
	}
	if origin := req.Header.Get("Origin"); origin != "" && !isLoopback(origin) {
		return hop.Text(http.StatusForbidden, foreignOrigin)
	}
	if d.tokenHash == nil {
		return nil
	}
	if hash := sha256.Sum256([]byte(req.Header.Bearer())); subtle.ConstantTimeCompare(hash[:], d.tokenHash) != 1 {
		resp := hop.Text(http.StatusUnauthorized, "this egress needs its token, as Authorization: Bearer TOKEN")
		resp.Header.Set("WWW-Authenticate", "Bearer")
		return resp
	}
	return nil
}

func isLoopback(rawURL string) bool {
	u, err := url.Parse(rawURL)
	return err == nil && hop.IsLoopback(u)
}
