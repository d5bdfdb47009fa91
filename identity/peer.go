// Package identity gives each process a SPIFFE identity and tells it who is at
// the other end of a connection.
//
// A mesh has three kinds of identity under its trust domain:
//
//	spiffe://DOMAIN/gateway
//	spiffe://DOMAIN/node/NAME
//	spiffe://DOMAIN/operator/NAME
//
// An X509-SVID holds exactly one SPIFFE ID, so a node's certificate names the
// instance in its subject's serial number.
package identity

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

// A Kind is the first segment of a SPIFFE ID's path.
type Kind string

// The kinds of identity.
const (
	Gateway  Kind = "gateway"
	Node     Kind = "node"
	Operator Kind = "operator"
)

// ID returns the SPIFFE ID of a kind and name. The gateway has no name.
func ID(domain string, kind Kind, name string) string {
	if kind == Gateway {
		return "spiffe://" + domain + "/gateway"
	}
	return "spiffe://" + domain + "/" + string(kind) + "/" + name
}

// Audience names one instance of a node, as a DET's aud does.
func Audience(domain, node, instance string) string {
	return ID(domain, Node, node) + "/instance/" + instance
}

// InstanceID derives an instance's id from its long-lived key.
func InstanceID(key ed25519.PublicKey) string {
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:8])
}

// A Peer is what a certificate says of its holder.
type Peer struct {
	ID       spiffeid.ID
	Kind     Kind
	Name     string
	Instance string // of a node, or the key of a named operator

	Issuer  int64 // the issuing CA's serial number, which grows with each rotation
	Expires time.Time
}

// PeerOf reads a chain that a TLS configuration of this package has verified.
func PeerOf(chain []*x509.Certificate) (Peer, error) {
	if len(chain) < 2 {
		return Peer{}, errors.New("need a certificate followed by its issuer")
	}
	leaf := chain[0]
	id, err := x509svid.IDFromCert(leaf)
	if err != nil {
		return Peer{}, err
	}
	kind, name, _ := strings.Cut(strings.TrimPrefix(id.Path(), "/"), "/")
	peer := Peer{
		ID: id, Kind: Kind(kind), Name: name, Instance: leaf.Subject.SerialNumber,
		Issuer: chain[1].SerialNumber.Int64(), Expires: leaf.NotAfter,
	}
	named := name != "" && !strings.Contains(name, "/")
	switch {
	case peer.Kind == Gateway && name == "",
		peer.Kind == Operator && named,
		peer.Kind == Node && named && peer.Instance != "":
		return peer, nil
	}
	return Peer{}, fmt.Errorf("%s is not a gateway, an operator or an instance of a node", id)
}

// An Authorizer says whether a verified peer is the one wanted.
type Authorizer func(Peer) error

// OfKind accepts any peer of the given kinds.
func OfKind(kinds ...Kind) Authorizer {
	return func(p Peer) error {
		if !slices.Contains(kinds, p.Kind) {
			return fmt.Errorf("peer is %s, not a %s", p.ID, kinds[0])
		}
		return nil
	}
}

// Instance accepts one instance of one node.
func Instance(node, instance string) Authorizer {
	return func(p Peer) error {
		if p.Kind != Node || p.Name != node || p.Instance != instance {
			return fmt.Errorf("peer is not instance %s of %s", instance, node)
		}
		return nil
	}
}
