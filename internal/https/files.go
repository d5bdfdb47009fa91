package https

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"irca/internal/textfile"
)

// rereadAfter is how old the last look at the files may be at a handshake.
const rereadAfter = time.Second

// files serves the last pair that was good. While a renewal has replaced only one file, that is the old pair.
type files struct {
	Config
	now    func() time.Time
	logger *slog.Logger

	mu      sync.Mutex
	read    time.Time
	current *tls.Certificate
	problem string // the last that was logged
}

func (f *files) supply(source *Source) (err error) {
	if f.current, err = f.load(); err != nil {
		return err
	}
	if names := f.current.Leaf.DNSNames; len(names) > 0 && !strings.HasPrefix(names[0], "*") {
		source.Name = names[0]
	}
	source.TLS.GetCertificate = f.certificate
	return nil
}

func (f *files) load() (*tls.Certificate, error) {
	chain, err := textfile.Read(f.CertFile, textfile.MaxPEM)
	if err != nil {
		return nil, fmt.Errorf("--https-cert: %w", err)
	}
	key, err := textfile.Read(f.KeyFile, textfile.MaxPEM)
	if err != nil {
		return nil, fmt.Errorf("--https-key: %w", err)
	}
	pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("--https-cert and --https-key must be a certificate chain and its unencrypted key, both in PEM: %w", err)
	}
	return &pair, nil
}

func (f *files) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now := f.now(); now.Sub(f.read).Abs() >= rereadAfter {
		f.read = now
		if pair, err := f.load(); err == nil {
			f.current, f.problem = pair, ""
		} else if f.problem != err.Error() {
			f.problem = err.Error()
			f.logger.Warn("keeping the old certificate", "error", err)
		}
	}
	return f.current, nil
}
