// Package ca is the embedded SPIFFE certificate authority: a long-lived root
// that join tokens pin, and short-lived issuers that sign SVIDs.
//
// Keys are ECDSA P-256, the one kind that every TLS stack accepts.
package ca

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"math/big"
	"net"
	"net/url"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"irca/identity"
)

const (
	rootLifetime   = 20 * 365 * 24 * time.Hour
	issuerLifetime = 30 * 24 * time.Hour
)

// An Authority is a CA certificate with its key.
type Authority struct {
	Cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// A Subject is who an SVID is for.
type Subject struct {
	Kind     identity.Kind
	Name     string
	Instance string
	Hosts    []string // names and addresses, for clients that check them, such as curl
}

// NewRoot returns the root of a new mesh.
func NewRoot(trustDomain string, now time.Time) (*Authority, error) {
	domain, err := spiffeid.TrustDomainFromString(trustDomain)
	if err != nil {
		return nil, err
	}
	template := caTemplate("irca root", domain.ID().URL(), now, rootLifetime)
	template.MaxPathLen = 1
	return newAuthority(template, nil)
}

// NewIssuer returns an issuer under a root. Its serial number is the time, or
// at least after+1, so that "every issuer before this one" is one number.
func (a *Authority) NewIssuer(after int64, now time.Time) (*Authority, error) {
	template := caTemplate("irca issuer", a.Cert.URIs[0], now, issuerLifetime)
	template.SerialNumber = big.NewInt(max(now.UnixMilli(), after+1))
	template.MaxPathLenZero = true
	return newAuthority(template, a)
}

// Serial returns the certificate's serial number.
func (a *Authority) Serial() int64 { return a.Cert.SerialNumber.Int64() }

// TrustDomain returns the name of the trust domain.
func (a *Authority) TrustDomain() string { return a.Cert.URIs[0].Host }

// Issue returns an SVID for key, followed by the issuer's certificate.
func (a *Authority) Issue(subject Subject, key crypto.PublicKey, now time.Time, lifetime time.Duration) ([]*x509.Certificate, error) {
	id, err := spiffeid.FromString(identity.ID(a.TrustDomain(), subject.Kind, subject.Name))
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"irca"}, SerialNumber: subject.Instance},
		URIs:                  []*url.URL{id.URL()},
		NotBefore:             now.Add(-identity.Backdate),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
	for _, host := range subject.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	leaf, err := a.sign(template, key)
	if err != nil {
		return nil, err
	}
	return []*x509.Certificate{leaf, a.Cert}, nil
}

// NewSVID is Issue for a key that it makes, for the gateway's own use.
func (a *Authority) NewSVID(subject Subject, now time.Time, lifetime time.Duration) (*x509svid.SVID, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	chain, err := a.Issue(subject, key.Public(), now, lifetime)
	if err != nil {
		return nil, err
	}
	id, err := x509svid.IDFromCert(chain[0])
	return &x509svid.SVID{ID: id, Certificates: chain, PrivateKey: key}, err
}

// RequestedKey returns the public key of a certificate request whose sender
// holds the private one. Nothing else in the request is believed.
func RequestedKey(csrDER []byte) (crypto.PublicKey, error) {
	csr, err := x509.ParseCertificateRequest(csrDER)
	if err != nil {
		return nil, err
	}
	if key, ok := csr.PublicKey.(*ecdsa.PublicKey); !ok || key.Curve != elliptic.P256() {
		return nil, errors.New("the key must be ECDSA P-256")
	}
	return csr.PublicKey, csr.CheckSignature()
}

func caTemplate(name string, domain *url.URL, now time.Time, lifetime time.Duration) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		URIs:                  []*url.URL{domain},
		NotBefore:             now.Add(-identity.Backdate),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
}

func newAuthority(template *x509.Certificate, parent *Authority) (*Authority, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	if parent == nil {
		parent = &Authority{Cert: template, key: key}
	}
	cert, err := parent.sign(template, key.Public())
	return &Authority{Cert: cert, key: key}, err
}

func (a *Authority) sign(template *x509.Certificate, key crypto.PublicKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, a.Cert, key, a.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }
