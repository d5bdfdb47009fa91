package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/modelcontextprotocol/go-sdk/auth"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/egress"
	"irca/sidecar/mcp"
	"irca/sidecar/oauth"
)

const resourceMetadata = "/.well-known/oauth-protected-resource"

func TestOutsideClientsNeedAToken(t *testing.T) {
	t.Parallel()
	m, issuer := meshtest.Start(t, portalPolicy), meshtest.NewIssuer(t)
	server := meshtest.NewServer(t, meshtest.Tool("note", "Add a note"), meshtest.Tool("mine", "Read my file"))
	ingress := m.Ingress("bank", "--upstream", server.URL)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	roots := x509.NewCertPool()
	roots.AddCert(meshtest.WriteCertificate(t, certFile, keyFile))

	issuer.Down.Store(true)
	p := openPortal(t, m, issuer, "portal", "https", "--https-cert", certFile, "--https-key", keyFile, "--log-level", "debug")
	p.http.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	teller, note := p.user("teller", nil), meshtest.NewCall("note", "{}")

	t.Run("an issuer that is down at the start", func(t *testing.T) {
		if a := teller.send(t, "/mcp/bank", note); a.Status != http.StatusServiceUnavailable || a.Header.Get("Retry-After") == "" || len(server.Calls()) > 0 {
			t.Errorf("got %v", a)
		}
		p.WaitLog("cannot fetch the keys")
		issuer.Down.Store(false)
		meshtest.Eventually(t, "the issuer is heard", func() bool { return teller.send(t, "/mcp/bank", note).OK() })
	})

	t.Run("metadata", func(t *testing.T) {
		for _, endpoint := range []string{"", "/mcp", "/mcp/all", "/mcp/bank", "/mcp/absent", "/a2a/compliance"} {
			want := fmt.Sprintf(`{"resource":%q,"authorization_servers":[%q],"scopes_supported":["tools"],"bearer_methods_supported":["header"]}`, p.url+endpoint, issuer.URL)
			if a := (portalUser{portal: p}).bodiless(t, http.MethodGet, resourceMetadata+endpoint, ""); string(a.Body) != want {
				t.Errorf("%q: got %v", endpoint, a)
			}
		}
		if a := teller.bodiless(t, http.MethodGet, resourceMetadata+"/other", ""); a.Status != http.StatusNotFound {
			t.Errorf("got %v", a)
		}
	})

	t.Run("refusals", func(t *testing.T) {
		with := func(claim string, value any) string { return p.user("teller", meshtest.Claims{claim: value}).token }
		in := func(d time.Duration) int64 { return time.Now().Add(d).Unix() }
		parts, clerk := strings.Split(teller.token, "."), strings.Split(p.user("clerk", nil).token, ".")
		challenge := fmt.Sprintf(`Bearer resource_metadata=%q, scope="tools"`, p.url+resourceMetadata+"/mcp/bank")
		for _, c := range []struct {
			token  string
			status int
			says   string
		}{
			{"", 401, "needs an access token"},
			{"opaque", 401, "not a JWT"},
			{base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".", 401, "not a JWT"},
			{issuer.TokenUnder(jose.SigningKey{Algorithm: jose.HS256, Key: make([]byte, 32)}, "teller", p.url, nil), 401, "asymmetric"},
			{meshtest.NewIssuer(t).Token("teller", p.url, meshtest.Claims{"iss": issuer.URL}), 401, "not signed"},
			{parts[0] + "." + clerk[1] + "." + parts[2], 401, "not signed"},
			{with("iss", issuer.URL+"/"), 401, "another issuer"},
			{with("aud", nil), 401, "another audience"},
			{with("aud", "some-client"), 401, "another audience"},
			{with("aud", p.url+"/mcp"), 401, "another audience"},
			{with("aud", p.url+"0"), 401, "another audience"},
			{with("exp", nil), 401, "no expiry"},
			{with("exp", in(-oauth.Skew)), 401, "expired"},
			{with("nbf", in(time.Hour)), 401, "not valid yet"},
			{with("sub", nil), 401, "subject"},
			{with("sub", "teller\nclerk"), 401, "subject"},
			{with("cnf", meshtest.Claims{"jkt": "x"}), 401, "bound to a key"},
			{with("scope", nil), 403, "scope"},
			{with("scope", "openid toolsets"), 403, "scope"},
			{with("aud", []string{"some-client", p.url + "/mcp/bank"}), 200, ""},
			{with("aud", strings.ToUpper(p.url)+"/"), 200, ""},
			{p.user("teller", meshtest.Claims{"scope": nil, "scp": []string{"tools"}}).token, 200, ""},
		} {
			before := len(server.Calls())
			a := portalUser{p, c.token}.send(t, "/mcp/bank", note)
			if a.Status != c.status || !bytes.Contains(a.Body, []byte(c.says)) || (len(server.Calls()) > before) != (c.status == 200) {
				t.Errorf("got %v, want HTTP %d and %q", a, c.status, c.says)
			}
			code := map[int]string{401: `, error="invalid_token"`, 403: `, error="insufficient_scope"`}[c.status]
			if got := a.Header.Get("WWW-Authenticate"); c.token == "" && got != challenge || c.token != "" && code != "" && !strings.HasPrefix(got, challenge+code) {
				t.Errorf("%s: the challenge is %s", c.says, got)
			}
		}
		if a := (portalUser{portal: p}).send(t, "/mcp/bank?access_token="+teller.token, note); a.Status != http.StatusUnauthorized {
			t.Errorf("a token in the query: got %v", a)
		}
		for _, header := range [][2]string{{"Host", "rebound.example"}, {"Host", "localhost"}, {"Origin", "https://page.example"}, {"Origin", "http://localhost:3000"}, {"Origin", "null"}} {
			if a := teller.send(t, "/mcp/bank", note.With(header[0], header[1])); a.Status != http.StatusForbidden {
				t.Errorf("%s: got %v", header, a)
			}
		}
		teller.send(t, "/mcp/bank", note.With("Origin", p.url)).MustBeOK(t)
	})

	t.Run("a large body needs its token first", func(t *testing.T) {
		conn, err := tls.Dial("tcp", p.Address, &tls.Config{RootCAs: roots})
		mustDo(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", p.Address, mcp.MaxRequest)
		if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.HasPrefix(line, "HTTP/1.1 401") {
			t.Errorf("before any of the body: got %q, %v", line, err)
		}
		teller.call(t, "note", fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 1<<17))).MustBeOK(t)
	})

	t.Run("the SDK's client finds the issuer and logs in", func(t *testing.T) {
		logIn := func(path string) sdk.Transport {
			handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
				PreregisteredClient: &oauthex.ClientCredentials{ClientID: "client"}, RedirectURL: issuer.URL + "/unused", Client: p.http,
				AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
					u, err := url.Parse(args.URL)
					if query := u.Query(); query.Get("resource") != p.url+path || query.Get("scope") != "tools" {
						t.Errorf("the client asks for %v", query)
					}
					return &auth.AuthorizationResult{Code: "customer-7", State: u.Query().Get("state")}, err
				},
			})
			mustDo(t, err)
			return &sdk.StreamableClientTransport{Endpoint: p.url + path, HTTPClient: p.http, OAuthHandler: handler}
		}
		for _, path := range egressPaths {
			for _, version := range []string{mcp.Modern, mcp.Legacy} {
				if path == "/mcp/bank" && version == mcp.Legacy { // which this server does not speak
					continue
				}
				agent := connectSDK(t, logIn, path, version)
				if _, err := agent.CallTool(t.Context(), agent.params("bank/mine", `{"owner":"customer-7"}`)); err != nil {
					t.Errorf("%s in %s: %v", path, version, err)
				}
			}
		}
		if n := len(slices.DeleteFunc(server.Calls(), func(c meshtest.Call) bool { return c.Header.Get("Irca-User") != "customer-7" })); n != 5 {
			t.Errorf("the server got %d of the user's 5 calls", n)
		}
	})

	t.Run("the subject is the actor", func(t *testing.T) {
		teller.call(t, "mine", `{"owner":"teller"}`).MustBeOK(t)
		p.user("clerk", nil).call(t, "mine", `{"owner":"teller"}`).MustBe(t, wire.PolicyDenied) // although the egress holds a scoped DET of the teller's
		teller.send(t, "/mcp/bank", meshtest.NewCall("mine", `{"owner":"clerk"}`).With(egress.ActorHeader, "clerk")).MustBe(t, wire.Malformed)
		teller.send(t, "/mcp/bank", note.With("Irca-User", "clerk")).MustBeOK(t)
		if calls := server.Calls(); !slices.Equal(calls[len(calls)-1].Header.Values("Irca-User"), []string{"teller"}) {
			t.Errorf("the server got %v", calls[len(calls)-1].Header)
		}
		entries := auditEntries(t, m.Data, audit.Filter{Events: []audit.Event{audit.Granted}, Capability: "bank/note"})
		if last := entries[len(entries)-1]; last.Caller != "portal" || last.Actor != "teller" || !last.User {
			t.Errorf("the record is %+v", last)
		}
	})

	t.Run("irca outcome", func(t *testing.T) {
		teller.send(t, "/mcp/bank", note.With(egress.IdempotencyHeader, "mine")).MustBeOK(t)
		for user, want := range map[string]string{"teller": "executed", "clerk": "unknown"} {
			ask := meshtest.Spawn(t, "env", "SSL_CERT_FILE="+certFile, meshtest.Binary(), "outcome", "bank/note", "mine", "--egress", p.url, "--egress-token", p.user(user, nil).token)
			if ask.Wait(); !strings.HasPrefix(ask.Log(), want) {
				t.Errorf("the %s got %q", user, ask.Log())
			}
		}
	})

	t.Run("a stream ends with its token", func(t *testing.T) {
		meshtest.Eventually(t, "a stream opens with a token that is about to expire, and ends", func() bool {
			brief := p.user("teller", meshtest.Claims{"exp": time.Now().Add(2*time.Second - oauth.Skew).Unix()})
			a := brief.send(t, "/mcp/all", listenTo(`{"toolsListChanged":true}`))
			if a.Status == http.StatusOK && (a.Err != nil || !bytes.Contains(a.Body, []byte("acknowledged"))) {
				t.Fatalf("got %v", a)
			}
			return a.Status == http.StatusOK
		})
	})

	t.Run("the token goes no further", func(t *testing.T) {
		signature := teller.token[strings.LastIndex(teller.token, ".")+1:]
		seen := []byte(p.Log() + ingress.Log() + m.Gateway.Log() + fmt.Sprint(server.Calls()))
		for _, dir := range []string{p.Data, ingress.Data, m.Data} {
			mustDo(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
				text, _ := os.ReadFile(path) // of what is a file
				seen = append(seen, text...)
				return nil
			}))
		}
		if strings.Contains(string(seen), signature) || !strings.Contains(string(seen), `"actor":"teller"`) {
			t.Error("the token was passed on, logged or stored, or the logs were not read")
		}
	})

	t.Run("the issuer's key and the certificate change", func(t *testing.T) {
		issuer.Rotate()
		renewed, fresh := meshtest.WriteCertificate(t, certFile, keyFile), p.user("teller", nil)
		meshtest.Eventually(t, "the new key is known", func() bool { return fresh.send(t, "/mcp/bank", note).OK() })
		if a := teller.send(t, "/mcp/bank", note); a.Status != http.StatusUnauthorized {
			t.Errorf("under the old key: got %v", a)
		}
		roots := x509.NewCertPool()
		roots.AddCert(renewed)
		fresh.http = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
		meshtest.Eventually(t, "the new certificate is served", func() bool { return fresh.send(t, "/mcp/bank", note).OK() })
	})
}

func TestAnEgressRefusesUnsafeSettingsForOutsideClients(t *testing.T) {
	t.Parallel()
	dir, issuer := t.TempDir(), meshtest.NewIssuer(t)
	certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	meshtest.WriteCertificate(t, certFile, keyFile)
	expand := strings.NewReplacer("OAUTH", "--oauth-issuer "+issuer.URL+" --public-url https://mesh.example", "ISSUER", issuer.URL, "CERT", certFile, "KEY", keyFile,
		"ACME", "--acme-directory https://"+issuer.Listener.Addr().String()+" --acme-domain mesh.example")
	for flags, want := range map[string]string{
		"--oauth-issuer ISSUER":                         "needs --public-url",
		"OAUTH --public-url https://mesh.example/mcp":   "with no path",
		"OAUTH --public-url http://mesh.example":        "for loopback only",
		"OAUTH --egress-token 0123456789abcdef":         "a way in for no user",
		`OAUTH --oauth-scope a\b`:                       "is not one scope",
		"OAUTH --oauth-ca KEY":                          "holds no certificate",
		"--https-cert CERT --https-key KEY":             "needs --oauth-issuer",
		"OAUTH --https-cert CERT":                       "go together",
		"OAUTH --https-cert KEY --https-key CERT":       "both in PEM",
		"OAUTH ACME --https-cert CERT":                  "not both",
		"OAUTH ACME --acme-agree-terms":                 "needs --acme-email",
		"OAUTH ACME --acme-email operator@example.test": "needs --acme-agree-terms",
		"OAUTH ACME --acme-domain https://mesh.example": "give one host name",
	} {
		result := meshtest.Run(t, append([]string{"sidecar", "--node", "portal", "--gateway", "https://" + issuer.Listener.Addr().String(), "--data", t.TempDir(), "--egress", "127.0.0.1:0"},
			strings.Fields(expand.Replace(flags))...)...)
		if result.Code == 0 || !strings.Contains(result.Err, want) {
			t.Errorf("%s: got %+v, want %q", flags, result, want)
		}
	}
}
