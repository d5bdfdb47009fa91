package ca

import (
	"crypto/x509"
	"encoding/pem"
	"errors"

	"irca/identity"
)

// MarshalText returns the certificate and the private key in PEM form.
func (a *Authority) MarshalText() ([]byte, error) {
	key, err := x509.MarshalECPrivateKey(a.key)
	if err != nil {
		return nil, err
	}
	return append(identity.EncodePEM(a.Cert), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key})...), nil
}

// UnmarshalText reads what MarshalText returned.
func (a *Authority) UnmarshalText(text []byte) (err error) {
	cert, rest := pem.Decode(text)
	key, _ := pem.Decode(rest)
	if cert == nil || key == nil {
		return errors.New("ca: need a certificate followed by its key")
	}
	if a.Cert, err = x509.ParseCertificate(cert.Bytes); err != nil {
		return err
	}
	a.key, err = x509.ParseECPrivateKey(key.Bytes)
	return err
}
