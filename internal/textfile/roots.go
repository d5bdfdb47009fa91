package textfile

import (
	"crypto/x509"
	"fmt"
)

// MaxPEM is several times a system's whole bundle of authorities.
const MaxPEM = 4 << 20

// Roots returns the certificates in a PEM file. For no file it returns nil, which stands for the system's.
func Roots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := Read(path, MaxPEM)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(text)) {
		return nil, fmt.Errorf("%s holds no certificate: give a PEM file, with a line BEGIN CERTIFICATE", path)
	}
	return roots, nil
}
