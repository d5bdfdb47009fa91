package extproc

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"strings"

	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"irca/identity"
	"irca/xds/envoy"
)

// attribute returns one of Envoy's own facts about a request, which no caller can set.
func attribute(m *extproc.ProcessingRequest, name string) *structpb.Value {
	return m.GetAttributes()["envoy.filters.http.ext_proc"].GetFields()[name]
}

// peerOf reads the certificate that Envoy verified on the connection of a request.
func peerOf(m *extproc.ProcessingRequest, trustDomain string) (*identity.Peer, error) {
	block, _ := pem.Decode([]byte(attribute(m, envoy.CertificateAttribute).GetStringValue()))
	if block == nil || !attribute(m, envoy.VerifiedAttribute).GetBoolValue() {
		return nil, errors.New("no verified client certificate: have the listener demand one")
	}
	leaf, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, err
	}
	// Only in a chain of two is the second certainly the one that signed. With a third
	// allowed, a retired issuer could pass for a current one.
	_, second, _ := strings.Cut(attribute(m, envoy.ChainAttribute).GetStringValue(), ",")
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
