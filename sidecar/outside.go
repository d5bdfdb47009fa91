package sidecar

import (
	"errors"

	"irca/internal/https"
	"irca/sidecar/egress"
	"irca/sidecar/oauth"
)

func (c Config) servesUsers() bool { return c.OAuth.IsSet() || c.HTTPS.IsSet() }

func (c Config) resource() oauth.Config {
	if c.OAuth.PublicURL == "" && c.HTTPS.ACME.Domain != "" {
		c.OAuth.PublicURL = "https://" + c.HTTPS.ACME.Domain
	}
	return c.OAuth
}

func (c Config) validateOutside() error {
	switch err := c.HTTPS.Validate(); {
	case err != nil || !c.servesUsers():
		return err
	case c.Egress == "":
		return errors.New("serving outside clients needs --egress, the address to listen on")
	case c.EgressToken != "":
		return errors.New("--egress-token would be a way in for no user: drop it, or --oauth-issuer and the certificate")
	}
	return c.resource().Validate()
}

// openToUsers prepares the listener for outside clients.
func (r *egressRole) openToUsers(config Config) error {
	resource, err := oauth.New(config.resource(), config.Now, config.Logger)
	if err != nil {
		return err
	}
	if r.door, err = egress.NewUserDoor(r.listener.Addr(), resource, config.HTTPS.IsSet()); err != nil {
		return err
	}
	if r.https, err = https.Open(config.HTTPS, r.listener.Addr(), config.DataDir, config.Now, config.Logger); err != nil {
		return err
	}
	resource.Prefetch()
	return nil
}
