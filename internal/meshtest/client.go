package meshtest

import (
	"crypto/tls"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// A Client is an instance of a node that has no sidecar, and so can send anything.
type Client struct {
	*identity.Enroller
	Dir  string
	HTTP *http.Client // presents the SVID to the gateway and to any ingress

	mesh *Mesh
}

// Enrol enrols a new instance of node in this process.
func (m *Mesh) Enrol(node string) *Client {
	m.t.Helper()
	c := &Client{Dir: m.t.TempDir(), mesh: m}
	var err error
	c.Enroller, err = identity.NewEnroller(identity.EnrolConfig{Dir: c.Dir, Node: node, Gateway: m.Address, JoinToken: m.JoinToken(node), Now: time.Now})
	if err == nil {
		err = c.Enrol(m.t.Context())
	}
	if err != nil {
		m.t.Fatal(err)
	}
	c.HTTP = &http.Client{Timeout: Patience, Transport: &http.Transport{TLSClientConfig: c.TLS(), MaxIdleConnsPerHost: 64}}
	m.t.Cleanup(c.HTTP.CloseIdleConnections)
	return c
}

// TLS returns a new configuration for mTLS with the gateway or any node.
func (c *Client) TLS() *tls.Config {
	return c.Source().ClientTLS(identity.OfKind(identity.Gateway, identity.Node))
}

// Ask posts to a route of the gateway.
func (c *Client) Ask(path string, body any) Answer {
	encoded, err := json.Marshal(body)
	if err != nil {
		return Answer{Err: err}
	}
	return Request{Header: http.Header{}, Body: string(encoded)}.Send(c.mesh.t.Context(), c.HTTP, "https://"+c.mesh.Address+path)
}

// A Permit is a request with a DET for it.
type Permit struct {
	Request
	wire.Authorization
}

// Authorize gets a DET for r, which must be granted. It fills in the digest of a call.
func (c *Client) Authorize(ask wire.AuthorizeRequest, r Request) Permit {
	t := c.mesh.t
	t.Helper()
	if ask.Capability != "" {
		message, err := strictjson.Parse([]byte(r.Body))
		if err != nil {
			t.Fatal(err)
		}
		salt := det.NewSalt()
		ask.ParamsDigest = det.Digest(salt, det.Canonical(mcp.MethodCallTool, message.Get("params")))
		r = r.With(det.SaltHeader, salt.String())
	}
	var p Permit
	if a := c.Ask(wire.PathAuthorize, ask); a.Status != http.StatusOK || json.Unmarshal(a.Body, &p.Authorization) != nil {
		t.Fatalf("authorize %s%s: %v", ask.Capability, ask.Node, a)
	}
	p.Request = r.With(det.Header, p.DET)
	return p
}

// Permit gets a DET for one call.
func (c *Client) Permit(node, tool, arguments string) Permit {
	c.mesh.t.Helper()
	return c.Authorize(wire.AuthorizeRequest{Capability: node + "/" + tool}, NewCall(tool, arguments))
}

// Present sends a permit's request to its target.
func (c *Client) Present(p Permit) Answer {
	return p.Send(c.mesh.t.Context(), c.HTTP, "https://"+p.Target.Address+"/mcp")
}
