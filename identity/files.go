package identity

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"irca/internal/datadir"
)

// The files of a data directory that curl and other TLS clients can use.
const (
	SVIDFile   = "svid.pem" // the chain and its key, in one file so that they change together
	BundleFile = "bundle.pem"
)

// Save writes an SVID and the root that it chains to.
func Save(dir string, svid *x509svid.SVID, root *x509.Certificate) error {
	chain, key, err := svid.Marshal()
	if err != nil {
		return err
	}
	if err := datadir.WriteFile(filepath.Join(dir, BundleFile), EncodePEM(root)); err != nil {
		return err
	}
	return datadir.WriteFile(filepath.Join(dir, SVIDFile), append(chain, key...))
}

// Load returns a source for what Save wrote.
func Load(dir string, now func() time.Time) (*Source, error) {
	root, err := loadRoot(dir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, SVIDFile)
	svid, err := x509svid.Load(path, path)
	if err != nil {
		return nil, err
	}
	return NewSource(svid, root, now), nil
}

// EncodePEM returns certificates in PEM form.
func EncodePEM(certs ...*x509.Certificate) []byte {
	var out []byte
	for _, cert := range certs {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return out
}

func loadRoot(dir string) (*x509.Certificate, error) {
	path := filepath.Join(dir, BundleFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(data)
	if block == nil {
		return nil, errors.New(path + " holds no certificate")
	}
	root, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return root, nil
}
