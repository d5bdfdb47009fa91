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
	kind, name, holder := wire.KindNode, in.Node, in.Node
	if in.Operator != "" {
		kind, name, holder = wire.KindOperator, in.Operator, identity.OperatorHolder(in.Operator)
		if err := r.demandLocal("issue an operator's join token"); err != nil {
			return nil, err
		}
	}
	if in.Node != "" && in.Operator != "" {
		return nil, wire.Refuse(wire.Malformed, "give a node or an operator, not both")
	}
	if err := wire.CheckName(name); err != nil {
		return nil, wire.Refuse(wire.Malformed, "%v", err)
	}
	if in.TTLSeconds < 1 || in.TTLSeconds > int64(MaxJoinTokenLifetime/time.Second) {
		return nil, wire.Refuse(wire.Malformed, "a join token lives between a second and %v", MaxJoinTokenLifetime)
	}
	if err := r.checkInPolicy(holder); err != nil {
		return nil, err
	}
	if r.state.Denials.Has(kind, name) {
		return nil, wire.Refuse(wire.Revoked, "%s %s is revoked; run `irca unrevoke %[1]s %[2]s` first", kind, name)
	}
	token := identity.NewJoinToken(r.state.Keys.Root.Cert)
	token.Operator = in.Operator
	expires := g.Now().Add(time.Duration(in.TTLSeconds) * time.Second).UTC().Truncate(time.Second)
	record := r.record(audit.JoinTokenIssued)
	record.ID, record.Detail = tokenID(token.Hash()), "for "+holder+" until "+expires.Format(time.RFC3339)
	if err := g.audit.Commit(record); err != nil {
		return nil, err
	}
	return &wire.JoinToken{Token: token.Encode(), Node: in.Node, Operator: in.Operator, ExpiresAt: expires}, g.store.AddJoinToken(token.Hash(), holder, expires)
}

// tokenID links the records of a token's issue and use.
func tokenID(hash []byte) string { return hex.EncodeToString(hash[:16]) }

// challenge answers alike whatever the node, and stores nothing, because anyone can ask.
func (g *gateway) challenge(r *request, in wire.ChallengeRequest) (*wire.Challenge, error) {
	if _, name := identity.ParseHolder(in.Node); len(in.PublicKey) != ed25519.PublicKeySize || wire.CheckName(name) != nil {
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
	r.subject = wire.PathEnrol + " " + in.Node
	applicant := store.Applicant{Node: in.Node, Instance: identity.InstanceID(in.PublicKey), PublicKey: in.PublicKey}
	record, err := g.admit(r, applicant, in)
	if err != nil {
		return nil, enrolmentRefusal(err, in.Node)
	}
	kind, name := identity.ParseHolder(in.Node)
	if kind == identity.Node {
		g.registry.Enrolled(in.Node, applicant.Instance)
	}
	if err := r.checkInPolicy(in.Node); err != nil {
		return nil, err
	}
	if err := g.audit.Commit(record); err != nil {
		return nil, err
	}
	subject := ca.Subject{Kind: kind, Name: name, Instance: applicant.Instance}
	chain, err := r.state.Keys.Issuer.Issue(subject, tlsKey, g.Now(), g.SVIDLifetime)
	return &wire.Enrolment{Instance: applicant.Instance, Chain: string(identity.EncodePEM(chain...))}, err
}

// admit stores an applicant that may have an SVID, and returns the record of why it may.
func (g *gateway) admit(r *request, a store.Applicant, in wire.EnrolRequest) (*audit.Record, error) {
	record := &audit.Record{Event: audit.Enrolled, Caller: a.Node, Instance: a.Instance, Detail: "renewed"}
	if in.Attestation != nil {
		workload, isNew, err := g.admitAttested(r, a, *in.Attestation)
		if record.Detail = "renewed as " + workload.String(); isNew {
			record.Detail = "as " + workload.String()
		}
		return record, err
	}
	if attested, err := g.store.IsAttested(a.Instance); err != nil {
		return nil, err
	} else if attested {
		return nil, wire.Refuse(wire.PolicyDenied, "this key enrolled on a platform's word, and needs it at each renewal: pass --service-account-token-file or --spiffe-socket, or start from an empty --data with a join token")
	}
	if token, err := identity.ParseJoinToken(in.JoinToken); err == nil {
		a.TokenHash = token.Hash()
	}
	isNew, err := g.store.Admit(a, g.Now())
	if isNew && err == nil {
		record.ID, record.Detail = tokenID(a.TokenHash), "with a join token"
	}
	return record, err
}

func enrolmentRefusal(err error, holder string) error {
	kind, args := identity.ParseHolder(holder)
	if kind == identity.Operator {
		args = "--operator " + args
	}
	switch {
	case errors.Is(err, store.ErrRevoked):
		return wire.Refuse(wire.Revoked, "%v; ask an operator", err)
	case errors.Is(err, store.ErrRetired):
		return wire.Refuse(wire.Revoked, "%v; start from an empty --data with a new join token, or replace the pod", err)
	case errors.Is(err, store.ErrPodTaken):
		return wire.Refuse(wire.PolicyDenied, "%v; delete the pod, and if its --data was not lost, see in the audit log who used its token", err)
	case errors.Is(err, store.ErrTokenUnknown), errors.Is(err, store.ErrTokenExpired), errors.Is(err, store.ErrTokenUsed), errors.Is(err, store.ErrOtherNode):
		return wire.Refuse(wire.PolicyDenied, "%v; get a new token with `irca join-token %s`", err, args)
	}
	return err
}
