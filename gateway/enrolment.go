package gateway

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"irca/gateway/store"
	"irca/identity"
	"irca/identity/ca"
	"irca/internal/audit"
	"irca/internal/wire"
)

const (
	challengeLifetime = 30 * time.Second

	// MaxJoinTokenLifetime bounds how long a forgotten token stays dangerous.
	MaxJoinTokenLifetime = 30 * 24 * time.Hour
)

func (g *gateway) joinToken(r *request, in wire.JoinTokenRequest) (*wire.JoinToken, error) {
	if err := wire.CheckName(in.Node); err != nil {
		return nil, wire.Refuse(wire.Malformed, "%v", err)
	}
	if in.TTLSeconds < 1 || in.TTLSeconds > int64(MaxJoinTokenLifetime/time.Second) {
		return nil, wire.Refuse(wire.Malformed, "a join token lives between a second and %v", MaxJoinTokenLifetime)
	}
	if _, ok := r.state.Policy.Node(in.Node); !ok {
		return nil, errNotInPolicy(in.Node)
	}
	if r.state.Denials.Has(wire.KindNode, in.Node) {
		return nil, wire.Refuse(wire.Revoked, "node %s is revoked; run `irca unrevoke node %[1]s` first", in.Node)
	}
	token := identity.NewJoinToken(r.state.Keys.Root.Cert)
	expires := g.Now().Add(time.Duration(in.TTLSeconds) * time.Second).UTC().Truncate(time.Second)
	record := &audit.Record{Event: audit.JoinTokenIssued, ID: tokenID(token.Hash()), Caller: r.operator(), Detail: "for " + in.Node + " until " + expires.Format(time.RFC3339)}
	if err := g.audit.Commit(record); err != nil {
		return nil, err
	}
	return &wire.JoinToken{Token: token.Encode(), Node: in.Node, ExpiresAt: expires}, g.store.AddJoinToken(token.Hash(), in.Node, expires)
}

// operator returns the name under which an operator's actions are recorded.
func (r *request) operator() string { return "operator/" + r.peer.Name }

// tokenID links the records of a token's issue and use.
func tokenID(hash []byte) string { return hex.EncodeToString(hash[:16]) }

func errNotInPolicy(node string) error {
	return wire.Refuse(wire.PolicyDenied, "the policy has no node %s: add it under nodes", node)
}

// challenge answers alike whatever the node, and stores nothing, because anyone can ask.
func (g *gateway) challenge(r *request, in wire.ChallengeRequest) (*wire.Challenge, error) {
	if len(in.PublicKey) != ed25519.PublicKeySize || wire.CheckName(in.Node) != nil {
		return nil, wire.Refuse(wire.Malformed, "give a valid node name, and an Ed25519 public_key in base64")
	}
	return &wire.Challenge{Challenge: r.challengeFor(in, g.Now().Add(challengeLifetime).Unix())}, nil
}

func (r *request) challengeFor(in wire.ChallengeRequest, expires int64) string {
	mac := hmac.New(sha256.New, r.state.Keys.Challenge)
	fmt.Fprintf(mac, "%d %q %x", expires, in.Node, in.PublicKey)
	return fmt.Sprintf("%d.%x", expires, mac.Sum(nil))
}

func (g *gateway) checkAnswer(r *request, in wire.EnrolRequest) error {
	stamp, _, _ := strings.Cut(in.Challenge, ".")
	expires, err := strconv.ParseInt(stamp, 10, 64)
	if err != nil || g.Now().Unix() > expires || !hmac.Equal([]byte(in.Challenge), []byte(r.challengeFor(in.ChallengeRequest, expires))) {
		return wire.Refuse(wire.StaleState, "the challenge has expired, or is not for this node and key; ask %s for another", wire.PathChallenge)
	}
	if !ed25519.Verify(in.PublicKey, identity.Proof(in.Challenge, in.CSR), in.Signature) {
		return wire.Refuse(wire.PolicyDenied, "the signature does not match the challenge, the certificate request and the key")
	}
	return nil
}

func (g *gateway) enrol(r *request, in wire.EnrolRequest) (*wire.Enrolment, error) {
	if err := g.checkAnswer(r, in); err != nil {
		return nil, err
	}
	tlsKey, err := ca.RequestedKey(in.CSR)
	if err != nil {
		return nil, wire.Refuse(wire.Malformed, "the certificate request is not usable: %v", err)
	}
	applicant := store.Applicant{Node: in.Node, Instance: identity.InstanceID(in.PublicKey), PublicKey: in.PublicKey}
	if token, err := identity.ParseJoinToken(in.JoinToken); err == nil {
		applicant.TokenHash = token.Hash()
	}
	isNew, err := g.store.Admit(applicant, g.Now())
	if err != nil {
		return nil, enrolmentRefusal(err, in.Node)
	}
	g.registry.Enrolled(in.Node, applicant.Instance)
	if _, ok := r.state.Policy.Node(in.Node); !ok {
		return nil, errNotInPolicy(in.Node)
	}
	record := &audit.Record{Event: audit.Enrolled, Caller: in.Node, Instance: applicant.Instance, Detail: "renewed"}
	if isNew {
		record.ID, record.Detail = tokenID(applicant.TokenHash), "with a join token"
	}
	if err := g.audit.Commit(record); err != nil {
		return nil, err
	}
	subject := ca.Subject{Kind: identity.Node, Name: in.Node, Instance: applicant.Instance}
	chain, err := r.state.Keys.Issuer.Issue(subject, tlsKey, g.Now(), g.SVIDLifetime)
	return &wire.Enrolment{Instance: applicant.Instance, Chain: string(identity.EncodePEM(chain...))}, err
}

func enrolmentRefusal(err error, node string) error {
	switch {
	case errors.Is(err, store.ErrRevoked):
		return wire.Refuse(wire.Revoked, "%v; ask an operator", err)
	case errors.Is(err, store.ErrRetired):
		return wire.Refuse(wire.Revoked, "%v; start from an empty --data with a new join token", err)
	case errors.Is(err, store.ErrTokenUnknown), errors.Is(err, store.ErrTokenExpired), errors.Is(err, store.ErrTokenUsed), errors.Is(err, store.ErrOtherNode):
		return wire.Refuse(wire.PolicyDenied, "%v; get a new token with `irca join-token %s`", err, node)
	}
	return err
}
