package identity_test

import (
	"crypto/tls"
	"errors"
	"testing"
	"time"

	"irca/identity"
	"irca/identity/ca"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAClientAcceptsOnlyTheInstanceItWants(t *testing.T) {
	issued := time.Unix(1e9, 0)
	root := must(ca.NewRoot("bank.example", issued))
	retired := must(root.NewIssuer(0, issued))
	issuer := must(root.NewIssuer(retired.Serial(), issued))
	twin := must(must(ca.NewRoot("bank.example", issued)).NewIssuer(issuer.Serial(), issued))
	bank := ca.Subject{Kind: identity.Node, Name: "bank", Instance: "1"}

	for name, tt := range map[string]struct {
		issuer   *ca.Authority
		subject  ca.Subject
		age      time.Duration
		accepted bool
	}{
		"the instance":     {issuer, bank, 0, true},
		"on a slow clock":  {issuer, bank, -identity.Backdate, true},
		"expired":          {issuer, bank, time.Hour + time.Second, false},
		"a retired issuer": {retired, bank, 0, false},
		"another root":     {twin, bank, 0, false},
		"another instance": {issuer, ca.Subject{Kind: identity.Node, Name: "bank", Instance: "2"}, 0, false},
		"another node":     {issuer, ca.Subject{Kind: identity.Node, Name: "desk", Instance: "1"}, 0, false},
		"another kind":     {issuer, ca.Subject{Kind: identity.Operator, Name: "bank", Instance: "1"}, 0, false},
	} {
		svid := must(tt.issuer.NewSVID(tt.subject, issued, time.Hour))
		source := identity.NewSource(svid, root.Cert, func() time.Time { return issued.Add(tt.age) })
		source.RetireIssuersBefore(issuer.Serial())
		source.RetireIssuersBefore(0) // which must not undo that
		err := source.ClientTLS(identity.Instance("bank", "1")).VerifyConnection(tls.ConnectionState{PeerCertificates: svid.Certificates})
		if (err == nil) != tt.accepted {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnSVIDIsRenewedAtHalfItsLifeAndRefusedAtItsEnd(t *testing.T) {
	now := time.Unix(1e9, 0)
	root := must(ca.NewRoot("bank.example", now))
	svid := must(must(root.NewIssuer(0, now)).NewSVID(ca.Subject{Kind: identity.Gateway}, now, time.Hour))
	source, peer := identity.NewSource(svid, root.Cert, func() time.Time { return now }), must(identity.PeerOf(svid.Certificates))

	if now = now.Add(30*time.Minute - 1); source.NeedsRenewal() {
		t.Error("due early")
	}
	if now = now.Add(1); !source.NeedsRenewal() {
		t.Error("not due at half its life")
	}
	if good, late := source.Check(peer, peer.Expires), source.Check(peer, peer.Expires.Add(1)); good != nil || !errors.Is(late, identity.ErrExpired) {
		t.Errorf("got %v at its end, and %v after", good, late)
	}
}

func FuzzParseJoinToken(f *testing.F) {
	f.Add(" " + identity.NewJoinToken(must(ca.NewRoot("bank.example", time.Now())).Cert).Encode() + "\r\n")
	f.Add("irca1.")
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := identity.ParseJoinToken(text); err == nil && must(identity.ParseJoinToken(token.Encode())) != token {
			t.Errorf("%q does not survive being encoded", text)
		}
	})
}
