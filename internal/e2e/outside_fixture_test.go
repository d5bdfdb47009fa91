package e2e

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

const portalPolicy = `
trust_domain: bank.example
nodes:
  portal: {channels: [main], roles: [payer]}
  library: {channels: [main]}
  kit: {channels: [main]}
  compliance: {channels: [main]}
  bank:
    channels: [main]
    tools:
      mine: {effect: read, binding: scoped, when: caller.actor == args.owner}
      transfer: {effect: critical, roles: [payer]}
      grant: {approval: true}
`

// A portal is an egress for outside clients.
type portal struct {
	*meshtest.Sidecar
	issuer *meshtest.Issuer
	url    string
	http   *http.Client
}

// openPortal starts one that speaks plain HTTP, as behind a proxy, unless flags give it a certificate.
func openPortal(t *testing.T, m *meshtest.Mesh, issuer *meshtest.Issuer, node, scheme string, flags ...string) portal {
	address := meshtest.FreeAddress(t)
	p := portal{issuer: issuer, url: scheme + "://" + address, http: &http.Client{Timeout: meshtest.Patience}}
	p.Sidecar = m.Egress(node, append([]string{"--egress", address, "--oauth-issuer", issuer.URL, "--oauth-scope", "tools", "--public-url", p.url}, flags...)...)
	p.Address = address
	return p
}

// A portalUser sends its token with each request.
type portalUser struct {
	portal
	token string
}

func (p portal) user(subject string, changes meshtest.Claims) portalUser {
	return portalUser{p, p.issuer.Token(subject, p.url, changes)}
}

func (u portalUser) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if u.token != "" {
		req.Header.Set("Authorization", "Bearer "+u.token)
	}
	req.Host = req.Header.Get("Host")
	return cmp.Or(u.http.Transport, http.DefaultTransport).RoundTrip(req)
}

func (u portalUser) client() *http.Client {
	return &http.Client{Transport: u, Timeout: meshtest.Patience}
}

func (u portalUser) send(t *testing.T, path string, r meshtest.Request) meshtest.Answer {
	return r.Send(t.Context(), u.client(), u.url+path)
}

func (u portalUser) call(t *testing.T, tool, arguments string) meshtest.Answer {
	return u.send(t, "/mcp/bank", meshtest.NewCall(tool, arguments))
}

// bodiless sends a GET or a DELETE.
func (u portalUser) bodiless(t *testing.T, method, path, session string) meshtest.Answer {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), method, u.url+path, nil)
	if session != "" {
		req.Header.Set(mcp.SessionHeader, session)
	}
	resp, err := u.client().Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	a := meshtest.Answer{Status: resp.StatusCode, Header: resp.Header}
	a.Body, a.Err = io.ReadAll(resp.Body)
	a.Message, _ = strictjson.Parse(a.Body)
	return a
}

func (u portalUser) stream(t *testing.T, path string, r meshtest.Request) eventStream {
	t.Helper()
	return openStream(t, u.url+path, r.With("Authorization", "Bearer "+u.token))
}

// initialize opens a legacy session whose client answers questions.
func (u portalUser) initialize(t *testing.T, path string) string {
	t.Helper()
	session := u.send(t, path, legacyPost("", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25",`+
		`"capabilities":{"elicitation":{}},"clientInfo":{"name":"client","version":"1"}}}`)).MustBeOK(t).Header.Get(mcp.SessionHeader)
	u.send(t, path, legacyPost(session, `{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	return session
}

// sessionCall returns a legacy call of one of the kit's tools.
func sessionCall(path, session, tool, arguments string) meshtest.Request {
	name, outer := callAt(path, "kit/"+tool, arguments)
	return legacyPost(session, `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"`+name+`","arguments":`+outer+`,"_meta":{"progressToken":1}}}`)
}

func bodiless() meshtest.Request {
	return meshtest.Request{Header: http.Header{"Accept": {mcp.EventStream}}}
}

func withMeta(r meshtest.Request, member string) meshtest.Request {
	r.Body = strings.Replace(r.Body, `"_meta":{`, `"_meta":{`+member+",", 1)
	return r
}
