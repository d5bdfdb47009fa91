package e2e

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"irca/identity"
	"irca/identity/ca"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/xds"
)

// enrolIn enrols the key in dir, which it makes if there is none.
func enrolIn(t *testing.T, m *meshtest.Mesh, dir, node, token string) error {
	e, err := identity.NewEnroller(identity.EnrolConfig{Dir: dir, Node: node, Gateway: m.Address, JoinToken: token, Now: time.Now})
	if err != nil {
		return err
	}
	return e.Enrol(t.Context())
}

func mustNotEnrol(t *testing.T, err error, why string) {
	t.Helper()
	if !wire.IsRefusal(err, wire.PolicyDenied) || !strings.Contains(err.Error(), why) {
		t.Fatalf("got %v, want policy_denied: %s", err, why)
	}
}

func TestJoinTokens(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, bankPolicy)

	t.Run("binds to its first key", func(t *testing.T) {
		token, first := m.JoinToken("agent"), t.TempDir()
		if err := errors.Join(enrolIn(t, m, first, "agent", token), enrolIn(t, m, first, "agent", token), enrolIn(t, m, first, "agent", "")); err != nil {
			t.Fatal(err)
		}
		mustNotEnrol(t, enrolIn(t, m, t.TempDir(), "agent", token), "used by another instance")
	})

	t.Run("admits one of the keys that race for it", func(t *testing.T) {
		token := m.JoinToken("agent")
		var admitted atomic.Int32
		var racers sync.WaitGroup
		for range 8 {
			dir := t.TempDir()
			racers.Go(func() {
				if enrolIn(t, m, dir, "agent", token) == nil {
					admitted.Add(1)
				}
			})
		}
		if racers.Wait(); admitted.Load() != 1 {
			t.Fatalf("%d keys enrolled", admitted.Load())
		}
	})

	t.Run("is for one node", func(t *testing.T) {
		token := m.JoinToken("clerk")
		mustNotEnrol(t, enrolIn(t, m, t.TempDir(), "agent", token), "another node")
		if err := enrolIn(t, m, t.TempDir(), "clerk", token); err != nil {
			t.Fatal(err)
		}
	})

	t.Run("expires", func(t *testing.T) {
		var token wire.JoinToken
		m.Post(wire.PathJoinToken, wire.JoinTokenRequest{Node: "agent", TTLSeconds: 1}, &token)
		time.Sleep(time.Until(token.ExpiresAt))
		mustNotEnrol(t, enrolIn(t, m, t.TempDir(), "agent", token.Token), "expired")
	})

	t.Run("cannot be made up", func(t *testing.T) {
		madeUp := identity.NewJoinToken(gatewayKeyring(t, m).Root.Cert)
		mustNotEnrol(t, enrolIn(t, m, t.TempDir(), "agent", madeUp.Encode()), "no join token that the gateway knows")
	})

	t.Run("pins the CA", func(t *testing.T) {
		twin := meshtest.Start(t, bankPolicy)
		r := meshtest.Run(t, "sidecar", "--node", "agent", "--gateway", "https://"+twin.Address, "--data", t.TempDir(), "--join", m.JoinToken("agent"), "--egress", meshtest.FreeAddress(t))
		if r.Code == 0 || !strings.Contains(r.Err, "belongs to another mesh") {
			t.Fatalf("got %+v", r)
		}
		dir := t.TempDir()
		if err := enrolIn(t, m, dir, "agent", m.JoinToken("agent")); err != nil {
			t.Fatal(err)
		}
		if err := enrolIn(t, twin, dir, "agent", ""); !errors.Is(err, identity.ErrOtherMesh) {
			t.Fatalf("an enrolled instance got %v from another gateway", err)
		}
	})

	t.Run("is only for a node in the policy", func(t *testing.T) {
		if r := meshtest.Run(t, "join-token", "nobody", "--data", m.Data); r.Code == 0 || !strings.Contains(r.Err, "the policy has no node nobody") {
			t.Fatalf("got %+v", r)
		}
	})
}

func TestEnrolmentDemandsProofOfTheKey(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, bankPolicy)
	stranger := presenting(t, m.Enrol("clerk"), tls.Certificate{})
	public, private, _ := ed25519.GenerateKey(nil)
	otherPublic, otherPrivate, _ := ed25519.GenerateKey(nil)
	self, token := wire.ChallengeRequest{Node: "agent", PublicKey: public}, m.JoinToken("agent")

	greedyCSR := func() []byte {
		key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
			Subject: pkix.Name{SerialNumber: "chosen"}, DNSNames: []string{"bank.example"},
			URIs: []*url.URL{{Scheme: "spiffe", Host: "bank.example", Path: "/operator/root"}},
		}, key)
		if err != nil {
			t.Fatal(err)
		}
		return csr
	}
	csr := greedyCSR()
	challengeFor := func(who wire.ChallengeRequest) string {
		return stranger.Ask(wire.PathChallenge, who).Message.Get("challenge").Text()
	}
	// The gateway's own secret dates a challenge, which spares waiting for one to expire.
	expiringIn := func(d time.Duration) string {
		mac, at := hmac.New(sha256.New, gatewayKeyring(t, m).Challenge), time.Now().Add(d).Unix()
		fmt.Fprintf(mac, "%d %q %x", at, self.Node, self.PublicKey)
		return fmt.Sprintf("%d.%x", at, mac.Sum(nil))
	}
	answer := func(challenge string, key ed25519.PrivateKey, signed, sent []byte) meshtest.Answer {
		signature := ed25519.Sign(key, identity.Proof(challenge, signed))
		return stranger.Ask(wire.PathEnrol, wire.EnrolRequest{ChallengeRequest: self, Challenge: challenge, CSR: sent, Signature: signature, JoinToken: token})
	}

	answer(challengeFor(self), otherPrivate, csr, csr).MustBe(t, wire.PolicyDenied)
	answer(challengeFor(self), private, csr, greedyCSR()).MustBe(t, wire.PolicyDenied)
	answer(challengeFor(self), private, csr[1:], csr[1:]).MustBe(t, wire.Malformed)
	for _, challenge := range []string{
		"", expiringIn(-2 * time.Second), "9" + challengeFor(self),
		challengeFor(wire.ChallengeRequest{Node: "clerk", PublicKey: public}), challengeFor(wire.ChallengeRequest{Node: "agent", PublicKey: otherPublic}),
	} {
		answer(challenge, private, csr, csr).MustBe(t, wire.StaleState)
	}
	stranger.Ask(wire.PathChallenge, wire.ChallengeRequest{Node: "agent", PublicKey: public[1:]}).MustBe(t, wire.Malformed)

	enrolled := answer(expiringIn(time.Minute), private, csr, csr)
	block, _ := pem.Decode([]byte(enrolled.Message.Get("chain").Text()))
	if block == nil {
		t.Fatalf("got %v, want a certificate", enrolled)
	}
	svid, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(svid.URIs, svid.DNSNames, svid.Subject.SerialNumber), "[spiffe://bank.example/node/agent] []"+identity.InstanceID(public); got != want {
		t.Errorf("the certificate names %s, want %s", got, want)
	}
}

func TestGatewayRoutesNeedTheRightCertificate(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, bankPolicy+"operators: {agent: {rights: [view, enrol]}}\n")
	node := m.Enrol("agent")
	operators := certificateFrom(t, gatewayKeyring(t, m).Issuer, ca.Subject{Kind: identity.Operator, Name: "agent"}, time.Now())
	anonymous, operator := presenting(t, node, tls.Certificate{}), presenting(t, node, operators)

	for _, tt := range []struct {
		paths        []string
		right, wrong *meshtest.Client
	}{
		{[]string{wire.PathRegister, wire.PathDeregister, wire.PathDiscover, wire.PathCatalogue, wire.PathAuthorize, wire.PathKeys}, node, operator},
		{[]string{wire.PathJoinToken, wire.PathStatus}, operator, node},
	} {
		for _, path := range tt.paths {
			for _, c := range []*meshtest.Client{anonymous, tt.wrong} {
				if a := c.Ask(path, wire.Empty{}); a.Status != http.StatusForbidden || !strings.Contains(a.MustBe(t, wire.PolicyDenied).Message, "client certificate") {
					t.Errorf("%s: got %v", path, a)
				}
			}
			if a := tt.right.Ask(path, wire.Empty{}); a.Err != nil || a.Is(wire.PolicyDenied) {
				t.Errorf("%s with the right certificate: got %v", path, a)
			}
		}
	}

	subscribe := &discovery.DeltaDiscoveryRequest{TypeUrl: xds.TypeURL}
	for _, certificate := range []tls.Certificate{{}, operators} {
		if got := firstADSResponse(t, m, tlsPresenting(node, certificate), subscribe); !strings.Contains(got, "code = Unauthenticated") {
			t.Errorf("xDS: got %s", got)
		}
	}
	lookalike := certificateFrom(t, foreignIssuer(t, "bank.example"), ca.Subject{Kind: identity.Node, Name: "agent", Instance: node.Instance()}, time.Now())
	if a := presenting(t, node, lookalike).Ask(wire.PathKeys, wire.Empty{}); a.Err == nil {
		t.Errorf("with another CA's certificate: got %v, want a failed handshake", a)
	}
}
