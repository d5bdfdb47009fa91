package extproc

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"strings"
	"sync"

	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"irca/identity"
	"irca/xds/envoy"
)

var errUnverified = errors.New("no verified client certificate: have the listener demand one")

// attribute returns one of Envoy's own facts about a request, which no caller can set.
func attribute(m *extproc.ProcessingRequest, name string) *structpb.Value {
	return m.GetAttributes()["envoy.filters.http.ext_proc"].GetFields()[name]
}

// maxPeers bounds the certificates that are remembered. A full table starts again, which costs only time.
const maxPeers = 1024

// peers remembers what certificates say, since Envoy sends one with every request.
type peers struct {
	mu    sync.Mutex
	known map[credential]*identity.Peer
}

// A credential is a certificate in PEM, and the serial numbers of its chain.
type credential struct{ certificate, serials string }

// of reads the certificate that Envoy verified on the connection of a request.
func (p *peers) of(m *extproc.ProcessingRequest, trustDomain string) (*identity.Peer, error) {
	if !attribute(m, envoy.VerifiedAttribute).GetBoolValue() {
		return nil, errUnverified
	}
	c := credential{attribute(m, envoy.CertificateAttribute).GetStringValue(), attribute(m, envoy.ChainAttribute).GetStringValue()}
	p.mu.Lock()
	defer p.mu.Unlock()
	if peer := p.known[c]; peer != nil {
		return peer, nil
	}
	peer, err := c.peer(trustDomain)
	if err != nil {
		return nil, err
	}
	if p.known == nil || len(p.known) == maxPeers {
		p.known = map[credential]*identity.Peer{}
	}
	p.known[c] = peer
	return peer, nil
}

func (c credential) peer(trustDomain string) (*identity.Peer, error) {
	block, _ := pem.Decode([]byte(c.certificate))
	if block == nil {
		return nil, errUnverified
	}
	leaf, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, err
	}
	// Only in a chain of two is the second certainly the one that signed. With a third
	// allowed, a retired issuer could pass for a current one.
	_, second, _ := strings.Cut(c.serials, ",")
	issuer, ok := new(big.Int).SetString(second, 16)
	if !ok {
		return nil, errors.New("need a certificate followed by its issuer, and nothing else")
	}
	peer, err := identity.PeerOf([]*x509.Certificate{leaf, {SerialNumber: issuer}})
	if err != nil {
		return nil, err
	}
	if peer.ID.TrustDomain().Name() != trustDomain {
		return nil, errors.New("the certificate is of another trust domain")
	}
	return &peer, identity.OfKind(identity.Node)(peer)
}
