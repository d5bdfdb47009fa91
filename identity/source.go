package identity

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"sync/atomic"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

// Why a certificate that once verified is no longer good.
var (
	ErrExpired       = errors.New("the certificate has expired")
	ErrIssuerRetired = errors.New("the certificate's issuer has been retired")
)

// A Source holds a process's SVID and what it trusts. Each handshake asks it
// anew, so rotation needs no restart.
type Source struct {
	bundle       *x509bundle.Bundle
	now          func() time.Time
	svid         atomic.Pointer[x509svid.SVID]
	oldestIssuer atomic.Int64
}

// NewSource returns a source that presents svid and trusts root.
func NewSource(svid *x509svid.SVID, root *x509.Certificate, now func() time.Time) *Source {
	s := &Source{bundle: x509bundle.FromX509Authorities(svid.ID.TrustDomain(), []*x509.Certificate{root}), now: now}
	s.svid.Store(svid)
	return s
}

// GetX509SVID implements x509svid.Source.
func (s *Source) GetX509SVID() (*x509svid.SVID, error) { return s.svid.Load(), nil }

// SetSVID replaces the SVID for later handshakes.
func (s *Source) SetSVID(svid *x509svid.SVID) { s.svid.Store(svid) }

// TrustDomain returns the name of the mesh's trust domain.
func (s *Source) TrustDomain() string { return s.bundle.TrustDomain().Name() }

// Roots returns the certificates to which a peer's must chain.
func (s *Source) Roots() []*x509.Certificate { return s.bundle.X509Authorities() }

// RetireIssuersBefore stops trusting issuing CAs with a lower serial number.
// It never trusts one again. It is not for concurrent use with itself.
func (s *Source) RetireIssuersBefore(serial int64) {
	s.oldestIssuer.Store(max(serial, s.oldestIssuer.Load()))
}

// Check reports whether a peer's certificate is still good. A connection can
// outlive its handshake by far, so servers ask on every request.
func (s *Source) Check(p Peer, now time.Time) error {
	switch {
	case now.After(p.Expires):
		return ErrExpired
	case p.Issuer < s.oldestIssuer.Load():
		return ErrIssuerRetired
	}
	return nil
}

// NeedsRenewal reports whether the SVID is past half its life, or its issuer retired.
func (s *Source) NeedsRenewal() bool {
	chain := s.svid.Load().Certificates
	issued := chain[0].NotBefore.Add(Backdate)
	halfway := issued.Add(chain[0].NotAfter.Sub(issued) / 2)
	return !s.now().Before(halfway) || chain[1].SerialNumber.Int64() < s.oldestIssuer.Load()
}

// Backdate is how long before its issue a certificate is valid, for slow clocks.
const Backdate = time.Minute

// ClientTLS returns a configuration for mutual TLS with a server that authorize accepts.
func (s *Source) ClientTLS(authorize Authorizer) *tls.Config {
	config := baseTLS(func(chain []*x509.Certificate) error { return s.verify(chain, authorize) })
	config.GetClientCertificate = tlsconfig.GetClientCertificate(s)
	return config
}

// ServerTLS returns a configuration for mutual TLS with clients that authorize accepts.
func (s *Source) ServerTLS(authorize Authorizer) *tls.Config {
	config := baseTLS(func(chain []*x509.Certificate) error { return s.verify(chain, authorize) })
	config.GetCertificate = tlsconfig.GetCertificate(s)
	config.ClientAuth = tls.RequireAnyClientCert
	return config
}

// ServerTLSAllowingAnonymous is ServerTLS for the gateway, whose enrolment
// routes must be open to clients that have no certificate yet. It leaves retired
// issuers to Check, so that the client can be told to renew.
func (s *Source) ServerTLSAllowingAnonymous(authorize Authorizer) *tls.Config {
	config := baseTLS(func(chain []*x509.Certificate) error {
		if len(chain) == 0 {
			return nil
		}
		return verify(chain, s.bundle, 0, s.now(), authorize)
	})
	config.GetCertificate = tlsconfig.GetCertificate(s)
	config.ClientAuth = tls.RequestClientCert
	return config
}

func (s *Source) verify(chain []*x509.Certificate, authorize Authorizer) error {
	return verify(chain, s.bundle, s.oldestIssuer.Load(), s.now(), authorize)
}

func verify(chain []*x509.Certificate, bundle x509bundle.Source, oldestIssuer int64, now time.Time, authorize Authorizer) error {
	peer, err := PeerOf(chain)
	if err != nil {
		return err
	}
	// Only two certificates are offered, so the issuer that PeerOf read is the one that signed.
	if _, _, err := x509svid.Verify(chain[:2], bundle, x509svid.WithTime(now)); err != nil {
		return err
	}
	if peer.Issuer < oldestIssuer {
		return ErrIssuerRetired
	}
	return authorize(peer)
}

// baseTLS verifies in VerifyConnection because go-spiffe's own hook,
// VerifyPeerCertificate, is skipped when a session resumes.
func baseTLS(verify func([]*x509.Certificate) error) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // peers are known by SPIFFE ID, not by host name
		VerifyConnection:       func(cs tls.ConnectionState) error { return verify(cs.PeerCertificates) },
	}
}
