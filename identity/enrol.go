package identity

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"irca/internal/api"
	"irca/internal/wire"
)

// ErrOtherMesh means that the gateway's root is not the pinned one.
var ErrOtherMesh = errors.New("the gateway there belongs to another mesh than the join token, --gateway-pin or the data directory: check --gateway, or get a token or the pin from this gateway")

// Proof returns the bytes that an instance signs to answer a challenge. They
// cover the certificate request, so the answer is of no use to anyone else.
func Proof(challenge string, csr []byte) []byte {
	return append([]byte("irca-enrol-v1\n"+challenge+"\n"), csr...)
}

// EnrolConfig says who enrols where.
type EnrolConfig struct {
	Dir       string
	Node      string   // or an OperatorHolder
	Gateway   string   // host:port
	JoinToken string   // needed until the first enrolment has succeeded
	Attested  Attested // in place of a join token
	Now       func() time.Time
}

// An Enroller gets an instance its SVIDs. It proves itself with the instance's
// long-lived key and never with an SVID, so it works after the last one expired.
// It is not for concurrent use.
type Enroller struct {
	config EnrolConfig
	file   keyFile
	key    ed25519.PrivateKey
	pin    Pin
	source *Source
}

// NewEnroller opens or creates the instance's key in config.Dir.
func NewEnroller(config EnrolConfig) (*Enroller, error) {
	pin, err := trustedPin(config)
	if err != nil {
		return nil, err
	}
	file, err := openKeyFile(config.Dir, config.Node)
	if err != nil {
		return nil, err
	}
	return &Enroller{config: config, file: file, key: ed25519.NewKeyFromSeed(file.Seed), pin: pin}, nil
}

// trustedPin is zero if a voucher has yet to tell it.
func trustedPin(config EnrolConfig) (Pin, error) {
	if config.Attested.Pin != (Pin{}) {
		return config.Attested.Pin, nil
	}
	if config.JoinToken != "" {
		token, err := ParseJoinToken(config.JoinToken)
		return token.pin, err
	}
	pin, err := SavedPin(config.Dir)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return pin, err
	case config.Attested.CheckVoucher != nil:
		return Pin{}, nil
	}
	return Pin{}, fmt.Errorf("this instance has not enrolled yet: pass --join with the output of `irca join-token %s`", config.Node)
}

// Key returns the instance's long-lived key.
func (e *Enroller) Key() ed25519.PrivateKey { return e.key }

// Instance returns the instance's id.
func (e *Enroller) Instance() string { return InstanceID(e.key.Public().(ed25519.PublicKey)) }

// Source returns the identity. It is nil until Enrol has succeeded.
func (e *Enroller) Source() *Source { return e.source }

// OldestIssuer returns what RememberOldestIssuer has saved.
func (e *Enroller) OldestIssuer() int64 { return e.file.OldestIssuer }

// RememberOldestIssuer saves which issuers the source has retired, so that a restart trusts none of them.
func (e *Enroller) RememberOldestIssuer() error {
	serial := e.source.oldestIssuer.Load()
	if serial <= e.file.OldestIssuer {
		return nil
	}
	e.file.OldestIssuer = serial
	return e.file.save(e.config.Dir)
}

// Enrol gets an SVID for a new TLS key, puts it in the source and saves it.
func (e *Enroller) Enrol(ctx context.Context) (err error) {
	if e.source == nil && e.config.Attested.CheckVoucher != nil {
		if e.pin, err = e.vouchedPin(ctx); err != nil {
			return err
		}
	}
	var root *x509.Certificate
	gateway := api.NewClient(e.config.Gateway, baseTLS(func(chain []*x509.Certificate) (err error) {
		root, err = e.recognise(chain)
		return err
	}))
	defer gateway.Close()

	tlsKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	enrolment, err := e.answerChallenge(ctx, gateway, tlsKey)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(tlsKey)
	if err != nil {
		return err
	}
	svid, err := x509svid.Parse([]byte(enrolment.Chain), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	if err != nil {
		return err
	}
	if e.source == nil {
		e.source = NewSource(svid, root, e.config.Now)
		e.source.RetireIssuersBefore(e.file.OldestIssuer)
	}
	e.source.SetSVID(svid)
	return Save(e.config.Dir, svid, root)
}

func (e *Enroller) answerChallenge(ctx context.Context, gateway *api.Client, tlsKey *ecdsa.PrivateKey) (wire.Enrolment, error) {
	var enrolment wire.Enrolment
	csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, tlsKey)
	if err != nil {
		return enrolment, err
	}
	var attestation *wire.Attestation
	if attest := e.config.Attested.Attest; attest != nil {
		if attestation, err = attest(ctx, e.pin, e.Instance()); err != nil {
			return enrolment, err
		}
	}
	self := wire.ChallengeRequest{Node: e.config.Node, PublicKey: e.key.Public().(ed25519.PublicKey)}
	var challenge wire.Challenge
	if err := gateway.Post(ctx, wire.PathChallenge, self, &challenge); err != nil {
		return enrolment, err
	}
	err = gateway.Post(ctx, wire.PathEnrol, wire.EnrolRequest{
		ChallengeRequest: self,
		Challenge:        challenge.Challenge,
		CSR:              csr,
		Signature:        ed25519.Sign(e.key, Proof(challenge.Challenge, csr)),
		JoinToken:        e.config.JoinToken,
		Attestation:      attestation,
	}, &enrolment)
	return enrolment, err
}

// recognise verifies a gateway against the pinned root, which ends its chain.
func (e *Enroller) recognise(chain []*x509.Certificate) (*x509.Certificate, error) {
	root := chain[len(chain)-1]
	if PinOf(root) != e.pin {
		return nil, ErrOtherMesh
	}
	id, err := x509svid.IDFromCert(root)
	if err != nil {
		return nil, err
	}
	bundle := x509bundle.FromX509Authorities(id.TrustDomain(), []*x509.Certificate{root})
	return root, verify(chain, bundle, e.file.OldestIssuer, e.config.Now(), OfKind(Gateway))
}
