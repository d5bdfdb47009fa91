// Package det implements the delegated execution token, the gateway's signed
// permission for one caller to make one call, and the digest that binds it to
// the call's parameters. docs/det.md specifies both.
package det

import (
	jsonv1 "encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"irca/internal/strictjson"
	"irca/internal/wire"
)

const (
	// Lifetime is the longest that a token may live.
	Lifetime = 60 * time.Second
	// Skew is how far a verifier's clock may differ from the gateway's.
	Skew = 5 * time.Second
)

// The errors of CheckTime.
var (
	ErrExpired     = errors.New("det: the token has expired")
	ErrNotYetValid = errors.New("det: the token is not valid yet; check the clocks")
)

// Claims are what a token says.
type Claims struct {
	Issuer    string    `json:"iss"` // spiffe://TD/gateway
	Subject   string    `json:"sub"` // spiffe://TD/node/NAME
	Audience  string    `json:"aud"` // spiffe://TD/node/NAME/instance/ID
	ID        string    `json:"jti"`
	IssuedAt  time.Time `json:"iat"`
	ExpiresAt time.Time `json:"exp"`

	Action           string            `json:"permitted_action"` // node/name, or wire.SessionAction
	Binding          wire.Binding      `json:"binding"`
	Effect           wire.Effect       `json:"effect"`
	RestrictedParams jsonv1.RawMessage `json:"restricted_params,omitzero"` // an object in canonical form, which may be empty
	ParamsDigest     string            `json:"params_digest,omitempty"`    // exact binding only
	SchemaDigest     string            `json:"schema_digest,omitempty"`    // not in session tokens

	Tenant   string   `json:"tenant"`
	Roles    []string `json:"roles"`
	MinTrust string   `json:"min_trust,omitempty"` // the lowest tier of node that the caller may call
	Channel  string   `json:"channel"`             // the shared channel that admits the call
	Channels []string `json:"channels,omitempty"`  // in session tokens, every channel that shows the node

	// These three are for writes only.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	TransientKey   bool   `json:"transient_key,omitzero"` // the egress made the key for its own retries
	FirstBoot      string `json:"first_boot,omitempty"`   // the boot that was first given the key

	DecisionID   string   `json:"decision_id"`
	TraceID      string   `json:"trace_id"`
	VisitedNodes []string `json:"visited_nodes"`
	Purpose      string   `json:"purpose,omitempty"`
	Actor        string   `json:"actor,omitempty"`
	User         bool     `json:"user,omitzero"`         // the actor is the subject of a verified token
	ApprovalID   string   `json:"approval_id,omitempty"` // exact binding only
	Boot         string   `json:"boot"`                  // the audience's current boot
	Revision     uint64   `json:"revision"`              // of the policy and denials that it was minted under

	// These three are only in a token that was minted against a parent.
	ParentID      string    `json:"parent_id,omitempty"`     // the parent's decision_id
	Ancestors     []string  `json:"ancestors,omitempty"`     // the jti of each token before it, the first call's first
	ChainDeadline time.Time `json:"chain_deadline,omitzero"` // after which the chain cannot grow
}

// UserName returns the actor if that is a user, and otherwise "".
func (c *Claims) UserName() string { return wire.Behalf{Actor: c.Actor, User: c.User}.UserName() }

// SpansTraces reports whether the token serves calls of any trace, so that its trace_id tells nothing.
func (c *Claims) SpansTraces() bool { return c.Binding == wire.Scoped && c.ParentID == "" }

// CheckTime returns ErrExpired or ErrNotYetValid unless now is within the
// token's life, widened by Skew at both ends.
func (c *Claims) CheckTime(now time.Time) error {
	switch {
	case !now.Before(c.ExpiresAt.Add(Skew)):
		return ErrExpired
	case now.Before(c.IssuedAt.Add(-Skew)):
		return ErrNotYetValid
	}
	return nil
}

// encode returns the payload of a token. It refuses what decodeClaims would.
func (c Claims) encode() ([]byte, error) {
	c.IssuedAt = c.IssuedAt.UTC().Truncate(time.Second)
	c.ExpiresAt = c.ExpiresAt.UTC().Truncate(time.Second)
	if err := c.check(); err != nil {
		return nil, err
	}
	return json.Marshal(&c)
}

func decodeClaims(payload []byte) (*Claims, error) {
	// These claims may be empty but not missing, so they shadow their fields
	// with pointers.
	var d struct {
		Claims
		Channel  *string `json:"channel"`
		TraceID  *string `json:"trace_id"`
		Revision *uint64 `json:"revision"`
	}
	if err := json.Unmarshal(payload, &d, json.RejectUnknownMembers(true)); err != nil {
		return nil, err
	}
	if err := require(
		claim{"roles", d.Roles != nil},
		claim{"channel", d.Channel != nil},
		claim{"trace_id", d.TraceID != nil},
		claim{"visited_nodes", d.VisitedNodes != nil},
		claim{"revision", d.Revision != nil},
	); err != nil {
		return nil, err
	}
	c := &d.Claims
	c.Channel, c.TraceID, c.Revision = *d.Channel, *d.TraceID, *d.Revision
	if len(c.RestrictedParams) > 0 {
		params, err := strictjson.Parse(c.RestrictedParams)
		if err != nil {
			return nil, fmt.Errorf("restricted_params: %w", err)
		}
		c.RestrictedParams = params.AppendCanonical(nil) // signing may have changed how strings are escaped
	}
	return c, c.check()
}

func (c *Claims) check() error {
	if err := require(
		claim{"iss", c.Issuer != ""},
		claim{"sub", c.Subject != ""},
		claim{"aud", c.Audience != ""},
		claim{"jti", c.ID != ""},
		claim{"iat", !c.IssuedAt.IsZero()},
		claim{"exp", !c.ExpiresAt.IsZero()},
		claim{"permitted_action", c.Action != ""},
		claim{"params_digest", c.ParamsDigest != "" || c.Binding != wire.Exact},
		claim{"tenant", c.Tenant != ""},
		claim{"actor", c.Actor != "" || !c.User},
		claim{"decision_id", c.DecisionID != ""},
		claim{"boot", c.Boot != ""},
	); err != nil {
		return err
	}
	switch life := c.ExpiresAt.Sub(c.IssuedAt); {
	case !isWholeUTC(c.IssuedAt) || !isWholeUTC(c.ExpiresAt):
		return errors.New("iat and exp must be whole seconds in UTC")
	case life <= 0 || life > Lifetime:
		return fmt.Errorf("exp must follow iat by at most %v, not %v", Lifetime, life)
	case c.Effect != wire.Read && c.Effect != wire.Write && c.Effect != wire.Critical:
		return fmt.Errorf("unknown effect %.40q", c.Effect)
	case c.Binding != wire.Exact && c.Binding != wire.Scoped:
		return fmt.Errorf("unknown binding %.40q", c.Binding)
	case c.Binding == wire.Scoped && (c.Effect != wire.Read || c.ParamsDigest != ""):
		return errors.New("a scoped token must have the effect read and no params_digest")
	case c.Binding == wire.Scoped && c.ApprovalID != "":
		return errors.New("a scoped token must have no approval_id")
	case len(c.RestrictedParams) > 0 && c.RestrictedParams[0] != '{':
		return errors.New("restricted_params must be an object")
	case (c.ParentID == "") != (len(c.Ancestors) == 0) || (c.ParentID == "") != c.ChainDeadline.IsZero() || slices.Contains(c.Ancestors, ""):
		return errors.New("parent_id, ancestors and chain_deadline go together, and none may be empty")
	case !isWholeUTC(c.ChainDeadline):
		return errors.New("chain_deadline must be a whole second in UTC")
	case slices.Contains(c.Roles, "") || slices.Contains(c.Channels, "") || slices.Contains(c.VisitedNodes, ""):
		return errors.New("roles, channels and visited_nodes must not hold an empty name")
	}
	return nil
}

type claim struct {
	name    string
	present bool
}

func require(claims ...claim) error {
	for _, c := range claims {
		if !c.present {
			return errors.New("the claim " + c.name + " is missing")
		}
	}
	return nil
}

func isWholeUTC(t time.Time) bool {
	_, offset := t.Zone()
	return offset == 0 && t.Nanosecond() == 0
}
