package oauth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"irca/internal/wire"
)

// Skew is how far the issuer's clock may differ from this one.
const Skew = 10 * time.Second

// With a symmetric algorithm, whoever can check a token can make one.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// A User is all that is kept of a good token.
type User struct {
	Subject string
	Until   time.Time // when the token stops being accepted
}

type claims struct {
	jwt.Claims
	Scope        jwt.Audience `json:"scope"` // which is the type for a string or a list of them
	Scp          jwt.Audience `json:"scp"`
	Confirmation any          `json:"cnf"`
}

// verify returns a token's user and scopes. Its errors are for the client, and quote nothing of the token.
func (r *Resource) verify(ctx context.Context, token, endpoint string) (*User, []string, error) {
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil {
		return nil, nil, errors.New("the token is not a JWT with an asymmetric signature")
	}
	header := parsed.Headers[0]
	keys, err := r.keys.find(ctx, header.KeyID)
	if err != nil {
		return nil, nil, err
	}
	var c claims
	if !slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool {
		return (key.Algorithm == "" || key.Algorithm == header.Algorithm) && parsed.Claims(key.Key, &c) == nil
	}) {
		return nil, nil, errors.New("the token is not signed with a key of the issuer, or is damaged")
	}
	if err := r.check(c, endpoint); err != nil {
		return nil, nil, err
	}
	return &User{c.Subject, c.Expiry.Time().Add(Skew)}, strings.Fields(strings.Join(slices.Concat(c.Scope, c.Scp), " ")), nil
}

func (r *Resource) check(c claims, endpoint string) error {
	isOurs := func(audience string) bool {
		origin, path := canonical(audience)
		return origin == r.URL() && (path == "" || path == endpoint)
	}
	switch now := r.now(); {
	case c.Issuer != r.config.Issuer:
		return errors.New("the token is from another issuer")
	case !slices.ContainsFunc(c.Audience, isOurs):
		return fmt.Errorf("the token is for another audience: ask for one with the resource %s", r.URL()+endpoint)
	case c.Expiry == nil:
		return errors.New("the token has no expiry")
	case !now.Before(c.Expiry.Time().Add(Skew)):
		return errors.New("the token has expired")
	case c.NotBefore != nil && now.Before(c.NotBefore.Time().Add(-Skew)):
		return errors.New("the token is not valid yet")
	case c.Confirmation != nil:
		return errors.New("the token is bound to a key, which this egress cannot check: ask for a bearer token")
	case (wire.Behalf{Actor: c.Subject, User: true}).Check() != nil:
		return fmt.Errorf("the token needs a subject of 1 to %d bytes of printable text", wire.MaxActor)
	}
	return nil
}
