package identity

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Inspect returns what NewEnroller would find wrong, and writes nothing.
func (c EnrolConfig) Inspect() error {
	if _, err := trustedPin(c); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(c.Dir, KeyFile)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	_, err := openKeyFile(c.Dir, c.Node)
	return err
}

// InspectionTLS returns a configuration for asking the gateway what anyone may
// ask. It ignores the local clock, so that a wrong one can be diagnosed. If there
// is no pin to go by, it accepts any server, and verified is false.
func (c EnrolConfig) InspectionTLS() (config *tls.Config, verified bool) {
	pin, err := trustedPin(c)
	if err != nil || pin == (Pin{}) {
		return baseTLS(func([]*x509.Certificate) error { return nil }), false
	}
	return baseTLS(func(chain []*x509.Certificate) error {
		c := c
		c.Now = func() time.Time { return chain[0].NotBefore.Add(Backdate) }
		_, err := (&Enroller{config: c, pin: pin}).recognise(chain)
		return err
	}), true
}
