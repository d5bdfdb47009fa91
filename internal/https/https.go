// Package https gets the certificate of a listener that ordinary clients
// reach: from an ACME authority, or from files that someone else renews.
package https

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"time"
)

// Config says where the certificate comes from. The zero Config means plain HTTP.
type Config struct {
	CertFile, KeyFile string
	ACME              ACME
}

// IsSet reports whether c asks for HTTPS.
func (c Config) IsSet() bool { return c != Config{} }

// Validate says what is wrong with c, without touching anything.
func (c Config) Validate() error {
	switch hasFiles := c.CertFile != "" || c.KeyFile != ""; {
	case hasFiles && c.ACME != ACME{}:
		return errors.New("give either --acme-domain or --https-cert and --https-key, not both")
	case hasFiles && (c.CertFile == "" || c.KeyFile == ""):
		return errors.New("--https-cert and --https-key go together")
	case c.ACME != ACME{}:
		return c.ACME.validate()
	}
	return nil
}

// A Source has the certificate of one listener.
type Source struct {
	TLS  *tls.Config // nil for plain HTTP
	Name string      // a host name that the certificate is for, if it has one

	keep func() (stop func()) // nil if there is nothing to renew
}

// Keep gets and renews the certificate in the background until stop is called.
// The listener has to be served meanwhile, as the authority connects to it.
func (s Source) Keep() (stop func()) {
	if s.keep == nil {
		return func() {}
	}
	return s.keep()
}

// Open returns the source for a listener. It reads files, and asks nobody anything yet.
func Open(config Config, listening net.Addr, dataDir string, now func() time.Time, logger *slog.Logger) (source Source, err error) {
	if err := config.Validate(); err != nil || !config.IsSet() {
		return source, err
	}
	source.TLS = &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}}
	if config.CertFile == "" {
		err = config.ACME.supply(&source, listening, dataDir, logger)
	} else {
		err = (&files{Config: config, now: now, logger: logger}).supply(&source)
	}
	return source, err
}
