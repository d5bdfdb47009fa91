package e2e

import (
	"crypto/ed25519"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"irca/identity"
	"irca/identity/ca"
	"irca/identity/det"
	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// requestsSeen counts everything that callers have got through to a server.
func requestsSeen(s *meshtest.Server) int { return len(s.Calls()) + len(s.Others()) }

// mustStopAtIngress presents a permit, and demands a refusal of which the server saw nothing.
func mustStopAtIngress(t *testing.T, s *meshtest.Server, c *meshtest.Client, p meshtest.Permit, reason wire.Reason) {
	t.Helper()
	before := requestsSeen(s)
	c.Present(p).MustBe(t, reason)
	if requestsSeen(s) != before {
		t.Fatal("the refused request reached the server")
	}
}

// mustReachServer presents a permit, and demands that the server got exactly its bytes, once.
func mustReachServer(t *testing.T, s *meshtest.Server, c *meshtest.Client, p meshtest.Permit) {
	t.Helper()
	before := len(s.Calls())
	c.Present(p).MustBeOK(t)
	if calls := s.Calls()[before:]; len(calls) != 1 || string(calls[0].Body) != p.Body {
		t.Fatalf("the server got %.500s, want one call of %.500s", fmt.Sprintf("%s", calls), p.Body)
	}
}

// A permitBend is one way to misuse a permit.
type permitBend func(meshtest.Permit) meshtest.Permit

func bendHeader(name string, values ...string) permitBend {
	return func(p meshtest.Permit) meshtest.Permit {
		p.Header = p.Header.Clone()
		p.Header[name] = values
		return p
	}
}

func bendBody(from, to string) permitBend {
	return func(p meshtest.Permit) meshtest.Permit {
		p.Body = strings.Replace(p.Body, from, to, 1)
		return p
	}
}

func bankSession(c *meshtest.Client, r meshtest.Request) meshtest.Permit {
	return c.Authorize(wire.AuthorizeRequest{Node: "bank"}, r)
}

// carrying returns p with another request, and the same credentials.
func carrying(p meshtest.Permit, r meshtest.Request) meshtest.Permit {
	p.Request = r.With(det.Header, p.Header.Get(det.Header)).With(det.SaltHeader, p.Header.Get(det.SaltHeader))
	return p
}

const typedPayTool = `{"name":"pay","description":"Pay an invoice","inputSchema":{"type":"object","required":["amount"],"properties":{
"amount":{"type":"integer"},"region":{"type":"string","x-mcp-header":"Region"}}}}`

func TestWhatWasCheckedIsWhatRuns(t *testing.T) {
	t.Parallel()
	m, server := meshtest.Start(t, bankPolicy), meshtest.NewServer(t, append(bankTools(), typedPayTool)...)
	m.Ingress("bank", "--upstream", server.URL)
	agent := m.Enrol("agent")

	// The spacing, the escape and the number would not survive being decoded and encoded again.
	const arguments = `{ "amount" : 9007199254740993, "region":"e\u0075"}`
	for name, tt := range map[string]struct {
		bend permitBend
		want wire.Reason
	}{
		"an argument changed":             {bendBody(`e\u0075`, "us"), wire.ParamsMismatch},
		"a change that float64 loses":     {bendBody("9007199254740993", "9007199254740992"), wire.ParamsMismatch},
		"an argument added":               {bendBody(`"region"`, `"to":"me","region"`), wire.ParamsMismatch},
		"an argument removed":             {bendBody(`, "region":"e\u0075"`, ""), wire.ParamsMismatch},
		"a member added to _meta":         {bendBody(`"_meta":{`, `"_meta":{"admin":true,`), wire.ParamsMismatch},
		"a member added to params":        {bendBody(`"_meta"`, `"task":{},"_meta"`), wire.ParamsMismatch},
		"another salt":                    {bendHeader(det.SaltHeader, det.NewSalt().String()), wire.ParamsMismatch},
		"no salt":                         {bendHeader(det.SaltHeader), wire.ParamsMismatch},
		"a duplicate argument":            {bendBody(`"amount"`, `"amount":1,"amount"`), wire.Malformed},
		"a duplicate behind an escape":    {bendBody(`"amount"`, `"\u0061mount":1,"amount"`), wire.Malformed},
		"a duplicate name":                {bendBody(`"name"`, `"name":"export","name"`), wire.Malformed},
		"method in another case":          {bendBody(`"method"`, `"Method":"ping","method"`), wire.Malformed},
		"name in another case":            {bendBody(`"name"`, `"NAME":"export","name"`), wire.Malformed},
		"params under Unicode folding":    {bendBody(`"params"`, `"paramſ":{"name":"export"},"params"`), wire.Malformed},
		"invalid UTF-8":                   {bendBody(`e\u0075`, "e\xff"), wire.Malformed},
		"a byte order mark":               {bendBody("{", "\uFEFF{"), wire.Malformed},
		"a second message":                {bendBody("{}}}}", `{}}}}{"jsonrpc":"2.0","id":2,"method":"ping"}`), wire.Malformed},
		"a batch":                         {func(p meshtest.Permit) meshtest.Permit { p.Body = "[" + p.Body + "]"; return p }, wire.Malformed},
		"a call as a notification":        {bendBody(`"id":1,`, ""), wire.Malformed},
		"a header for another tool":       {bendHeader(mcp.NameHeader, "export"), wire.Malformed},
		"a header for another method":     {bendHeader(mcp.MethodHeader, "ping"), wire.Malformed},
		"a header for another version":    {bendHeader(mcp.VersionHeader, mcp.Legacy), wire.Malformed},
		"a header for another argument":   {bendHeader("Mcp-Param-Region", "us"), wire.Malformed},
		"a header twice":                  {bendHeader(mcp.NameHeader, "pay", "export"), wire.Malformed},
		"no Content-Type":                 {bendHeader("Content-Type"), wire.Malformed},
		"a form's Content-Type":           {bendHeader("Content-Type", "application/x-www-form-urlencoded"), wire.Malformed},
		"another charset in Content-Type": {bendHeader("Content-Type", "application/json; charset=utf-7"), wire.Malformed},
		"past the depth limit":            {bendBody(`"e\u0075"`, nestedArrays(strictjson.MaxDepth)), wire.TooLarge},
		"past the size limit":             {bendBody(`e\u0075`, strings.Repeat("x", mcp.MaxRequest)), wire.TooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			p := agent.Permit("bank", "pay", arguments)
			mustStopAtIngress(t, server, agent, tt.bend(p), tt.want)
			mustReachServer(t, server, agent, p) // so the refusal spent nothing, either
		})
	}

	for arguments, want := range map[string]wire.Reason{
		`{"amount":"ten"}`:           wire.InvalidArguments,
		`{}`:                         wire.InvalidArguments,
		`{"amount":1,"Amount":"10"}`: wire.Malformed,
		`[1]`:                        wire.Malformed,
	} {
		t.Run("a true DET for "+arguments, func(t *testing.T) {
			mustStopAtIngress(t, server, agent, agent.Permit("bank", "pay", arguments), want)
		})
	}

	t.Run("at the depth limit", func(t *testing.T) {
		const envelope = 2 // the message and its params; the server does not echo this member
		deep := meshtest.NewRequest(mcp.MethodCallTool, `"name":"score","deep":`+nestedArrays(strictjson.MaxDepth-envelope)).With(mcp.NameHeader, "score")
		p := agent.Authorize(wire.AuthorizeRequest{Capability: "bank/score"}, deep)
		mustStopAtIngress(t, server, agent, bendBody("[]", "[[]]")(p), wire.TooLarge)
		mustReachServer(t, server, agent, p)
	})

	t.Run("the server learns the caller from the ingress alone", func(t *testing.T) {
		p := agent.Permit("bank", "score", "{}")
		p.Request = p.With("Irca-Caller", "spiffe://bank.example/node/auditor").With("Irca-Decision", "mine").With("Authorization", "Bearer mine")
		mustReachServer(t, server, agent, p)
		got := server.Calls()[len(server.Calls())-1].Header
		for name, want := range map[string]string{
			"Irca-Caller": "spiffe://bank.example/node/agent", "Irca-Decision": p.DecisionID, "Authorization": "", det.Header: "", det.SaltHeader: "",
		} {
			if got := strings.Join(got.Values(name), ","); got != want {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
	})
}

func nestedArrays(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestADETIsNotABearerToken(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	replica := b.Ingress("bank", "--upstream", b.server.URL)
	agent, clerk := b.Enrol("agent"), b.Enrol("clerk")
	permit := func(tool string) meshtest.Permit {
		return agent.Authorize(wire.AuthorizeRequest{Capability: "bank/" + tool, Instance: b.ingress.Instance()}, meshtest.NewCall(tool, `{"customer":882}`))
	}

	for _, tool := range []string{"score", "rates", "note"} {
		t.Run(tool, func(t *testing.T) {
			p := permit(tool)
			mustStopAtIngress(t, b.server, clerk, p, wire.WrongSubject)

			elsewhere := p
			elsewhere.Target.Address = replica.Address
			mustStopAtIngress(t, b.server, agent, elsewhere, wire.WrongAudience)

			mustStopAtIngress(t, b.server, agent, carrying(p, meshtest.NewCall("transfer", `{"customer":882}`)), wire.ParamsMismatch)
			mustStopAtIngress(t, b.server, agent, carrying(p, meshtest.NewRequest(mcp.MethodDiscover, "")), wire.ParamsMismatch)
			mustStopAtIngress(t, b.server, agent, carrying(p, meshtest.NewRequest(mcp.MethodListTools, "")), wire.ParamsMismatch)
			mustReachServer(t, b.server, agent, p)
			mustStopAtIngress(t, b.server, clerk, p, wire.WrongSubject) // now that the ingress may remember the token
		})
	}

	t.Run("a session's", func(t *testing.T) {
		p := bankSession(agent, meshtest.NewRequest(mcp.MethodDiscover, ""))
		mustStopAtIngress(t, b.server, agent, carrying(p, meshtest.NewCall("rates", "{}")), wire.ParamsMismatch)
		mustStopAtIngress(t, b.server, clerk, p, wire.WrongSubject)
		agent.Present(p).MustBeOK(t)
	})

	subject := ca.Subject{Kind: identity.Node, Name: "agent", Instance: agent.Instance()}
	issuer := gatewayKeyring(t, b.Mesh).Issuer
	lookalike := certificateFrom(t, foreignIssuer(t, "bank.example"), subject, time.Now())
	spliced := lookalike
	spliced.Certificate = [][]byte{lookalike.Certificate[0], issuer.Cert.Raw}
	for name, certificate := range map[string]tls.Certificate{
		"no certificate":                       {},
		"another CA's":                         certificateFrom(t, foreignIssuer(t, "other.example"), subject, time.Now()),
		"another CA's, with the same names":    lookalike,
		"another CA's, before the real issuer": spliced,
		"an expired one":                       certificateFrom(t, issuer, subject, time.Now().Add(-2*time.Hour)),
		"an operator's":                        certificateFrom(t, issuer, ca.Subject{Kind: identity.Operator, Name: "agent"}, time.Now()),
	} {
		t.Run(name, func(t *testing.T) {
			p, before := permit("note"), requestsSeen(b.server)
			// The alert that says why can be lost to a reset, so only the lack of an answer is certain.
			if a := presenting(t, agent, certificate).Present(p); a.Err == nil || a.Status != 0 || requestsSeen(b.server) != before {
				t.Fatalf("got %v, want a failed handshake", a)
			}
			mustReachServer(t, b.server, presenting(t, agent, certificateFrom(t, issuer, subject, time.Now())), p)
		})
	}
}

func foreignIssuer(t *testing.T, trustDomain string) *ca.Authority {
	t.Helper()
	root, err := ca.NewRoot(trustDomain, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	issuer, err := root.NewIssuer(0, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return issuer
}

func certificateFrom(t *testing.T, issuer *ca.Authority, subject ca.Subject, issued time.Time) tls.Certificate {
	t.Helper()
	svid, err := issuer.NewSVID(subject, issued, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{svid.Certificates[0].Raw, svid.Certificates[1].Raw}, PrivateKey: svid.PrivateKey}
}

// tlsPresenting trusts what c trusts, and presents another certificate.
func tlsPresenting(c *meshtest.Client, certificate tls.Certificate) *tls.Config {
	config := c.TLS()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	return config
}

// presenting returns c with another certificate.
func presenting(t *testing.T, c *meshtest.Client, certificate tls.Certificate) *meshtest.Client {
	other := *c
	other.HTTP = &http.Client{Timeout: meshtest.Patience, Transport: &http.Transport{TLSClientConfig: tlsPresenting(c, certificate)}}
	t.Cleanup(other.HTTP.CloseIdleConnections)
	return &other
}

func TestADETServesOneCall(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent := b.Enrol("agent")

	var spent []meshtest.Permit
	for _, tool := range []string{"score", "note", "transfer"} {
		t.Run(tool, func(t *testing.T) {
			p := agent.Permit("bank", tool, `{"in":"turn"}`)
			mustReachServer(t, b.server, agent, p)
			mustStopAtIngress(t, b.server, agent, p, wire.Replayed)
			mustStopAtIngress(t, b.server, agent, bendBody(`"id":1`, `"id":2`)(p), wire.Replayed)
			spent = append(spent, p)

			p, before := agent.Permit("bank", tool, `{"in":"a race"}`), requestsSeen(b.server)
			answers := make([]meshtest.Answer, 12)
			var racers sync.WaitGroup
			for i := range answers {
				racers.Go(func() { answers[i] = agent.Present(p) })
			}
			racers.Wait()
			winners := 0
			for _, a := range answers {
				if a.OK() {
					winners++
				} else {
					a.MustBe(t, wire.Replayed)
				}
			}
			if seen := requestsSeen(b.server) - before; winners != 1 || seen != 1 {
				t.Fatalf("%d racers got a result and the server saw %d calls, want 1 and 1", winners, seen)
			}
		})
	}

	t.Run("after a restart of the ingress", func(t *testing.T) {
		b.ingress.Kill()
		b.ingress.Resume()
		agent.HTTP.CloseIdleConnections()
		for _, p := range spent {
			mustStopAtIngress(t, b.server, agent, p, wire.WrongAudience)
		}
		mustReachServer(t, b.server, agent, agent.Permit("bank", "score", "{}"))
	})
}

func TestEmptyMissingAndUnknownAllDeny(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	b.SetPolicy(bankPolicy + "  loner: {}\n  retired: {channels: [finance]}\n")
	agent, loner, retired := b.Enrol("agent"), b.Enrol("loner"), b.Enrol("retired")
	key := gatewayKeyring(t, b.Mesh).DET
	_, strangersKey, _ := ed25519.GenerateKey(nil)
	resigned := func(key ed25519.PrivateKey, edit func(detClaims)) permitBend {
		return func(p meshtest.Permit) meshtest.Permit { return withSignedClaims(t, p, key, edit) }
	}

	for name, tt := range map[string]struct {
		bend permitBend
		want wire.Reason
	}{
		"no DET":                {bendHeader(det.Header), wire.DETMissing},
		"an empty DET":          {bendHeader(det.Header, ""), wire.DETMissing},
		"not a DET":             {bendHeader(det.Header, "v4.public.e30.e30"), wire.DETInvalid},
		"a forged DET":          {resigned(strangersKey, func(detClaims) {}), wire.DETInvalid},
		"an unknown claim":      {resigned(key, func(c detClaims) { c["unless"] = "raining" }), wire.DETInvalid},
		"no claims":             {resigned(key, func(c detClaims) { clear(c) }), wire.DETInvalid},
		"empty restrictions":    {resigned(key, func(c detClaims) { c["restricted_params"] = detClaims{} }), wire.ParamsMismatch},
		"an empty channel":      {resigned(key, func(c detClaims) { c["channel"] = "" }), wire.PolicyDenied},
		"an empty tenant":       {resigned(key, func(c detClaims) { c["tenant"] = "" }), wire.DETInvalid},
		"no digest of the tool": {resigned(key, func(c detClaims) { delete(c, "schema_digest") }), wire.SchemaChanged},
		"no digest of the call": {resigned(key, func(c detClaims) { delete(c, "params_digest") }), wire.DETInvalid},
		"an empty body":         {func(p meshtest.Permit) meshtest.Permit { p.Body = ""; return p }, wire.Malformed},
		"no tool":               {bendBody(`"name":"score",`, ""), wire.Malformed},
		"an unknown key": {func(p meshtest.Permit) meshtest.Permit {
			footer := `{"kid":"` + det.NewSigner(strangersKey).KeyID() + `"}`
			p.DET = p.DET[:strings.LastIndex(p.DET, ".")+1] + base64.RawURLEncoding.EncodeToString([]byte(footer))
			return resigned(strangersKey, func(detClaims) {})(p)
		}, wire.DETInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			p := agent.Permit("bank", "score", "{}")
			mustStopAtIngress(t, b.server, agent, tt.bend(p), tt.want)
			mustReachServer(t, b.server, agent, p)
		})
	}

	t.Run("the record names the tool that had no DET", func(t *testing.T) {
		mustStopAtIngress(t, b.server, agent, bendHeader(det.Header)(agent.Permit("bank", "note", "{}")), wire.DETMissing)
		meshtest.Eventually(t, "the ingress's log names it", func() bool {
			return strings.Contains(allBytesUnder(t, filepath.Join(b.ingress.Data, "audit")), "bank/note")
		})
	})

	t.Run("methods", func(t *testing.T) {
		for method, want := range map[string]wire.Reason{
			"vendor/wipe": wire.PolicyDenied, "Tools/Call": wire.PolicyDenied, "resources/read": wire.Malformed, "prompts/get": wire.Malformed,
		} {
			mustStopAtIngress(t, b.server, agent, bankSession(agent, meshtest.NewRequest(method, `"name":"export"`)), want)
		}
		p := bankSession(agent, meshtest.NewRequest("ping", ""))
		mustStopAtIngress(t, b.server, agent, bendHeader(det.Header)(p), wire.DETMissing)
		agent.Present(p).MustBeOK(t)
	})

	t.Run("at the gateway", func(t *testing.T) {
		agent.Ask(wire.PathAuthorize, wire.Empty{}).MustBe(t, wire.Malformed)
		agent.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Capability: "bank/score"}).MustBe(t, wire.Malformed)
		agent.Ask(wire.PathAuthorize, map[string]any{"capability": "bank/rates", "chanels": []string{"audit"}}).MustBe(t, wire.Malformed)
		agent.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Capability: "bank/rates", Channels: []string{""}}).MustBe(t, wire.NotFound)
		agent.Ask(wire.PathDiscover, wire.DiscoverRequest{}).MustBe(t, wire.InvalidArguments)
		agent.Ask("/mint", wire.Empty{}).MustBe(t, wire.NotFound)
	})

	t.Run("nodes", func(t *testing.T) {
		mustSeeExactly(t, loner)
		mustSeeExactly(t, retired, "bank/note", "bank/rates", "bank/score")
		b.SetPolicy(bankPolicy)
		mustSeeExactly(t, retired)
		retired.Ask(wire.PathRegister, wire.Registration{Address: b.ingress.Address, Boot: "boot"}).MustBe(t, wire.PolicyDenied)
	})
}
