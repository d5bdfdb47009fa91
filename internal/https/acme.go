package https

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"go.uber.org/zap"

	"irca/internal/textfile"
)

// ACME names a domain and the authority that is to certify it.
type ACME struct {
	Domain      string
	Email       string
	AgreesTerms bool
	Directory   string // its URL; empty for Let's Encrypt
	CAFile      string // of the directory's own certificate; empty for the system's
}

func (a ACME) validate() error {
	switch {
	case a.Domain == "":
		return errors.New("the other --acme flags need --acme-domain")
	case !certmagic.SubjectQualifiesForCert(a.Domain) || strings.ContainsAny(a.Domain, "*:/,") || net.ParseIP(a.Domain) != nil:
		return fmt.Errorf("--acme-domain %.100q: give one host name, such as mcp.example.com", a.Domain)
	case !strings.Contains(a.Email, "@"):
		return errors.New("--acme-domain needs --acme-email, the address of your account at the authority")
	case !a.AgreesTerms:
		return errors.New("--acme-domain needs --acme-agree-terms: read the authority's terms of service first")
	case a.Directory != "" && !strings.HasPrefix(a.Directory, "https://"):
		return errors.New("--acme-directory must be a URL that starts with https://")
	}
	return nil
}

// supply uses the TLS-ALPN-01 challenge alone, which the listener answers itself, so that no other port opens.
func (a ACME) supply(source *Source, listening net.Addr, dataDir string, logger *slog.Logger) error {
	address, isTCP := listening.(*net.TCPAddr)
	if !isTCP {
		return errors.New("--acme-domain needs a TCP address, to which the authority connects")
	}
	roots, err := textfile.Roots(a.CAFile)
	if err != nil {
		return fmt.Errorf("--acme-ca: %w", err)
	}
	log, domain := zap.New(zapCore{logger.With("from", "acme")}), strings.ToLower(a.Domain)
	issuer := certmagic.ACMEIssuer{
		CA: a.Directory, TrustedRoots: roots, Email: a.Email, Agreed: a.AgreesTerms, Logger: log,
		DisableHTTPChallenge: true, AltTLSALPNPort: address.Port,
	}
	if !address.IP.IsUnspecified() {
		issuer.ListenHost = address.IP.String()
	}
	var magic atomic.Pointer[certmagic.Config]
	source.Name, source.TLS.NextProtos = domain, append(source.TLS.NextProtos, acmez.ACMETLS1Protocol)
	source.TLS.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if config := magic.Load(); config != nil {
			return config.GetCertificate(hello)
		}
		return nil, errors.New("there is no certificate yet")
	}
	source.keep = func() func() {
		// A cache of our own: the package's default one never stops.
		cache := certmagic.NewCache(certmagic.CacheOptions{
			Logger: log, GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return magic.Load(), nil },
		})
		config := certmagic.New(cache, certmagic.Config{
			Storage: &certmagic.FileStorage{Path: filepath.Join(dataDir, "acme")}, Logger: log, OCSP: certmagic.OCSPConfig{DisableStapling: true},
			DefaultServerName: domain, FallbackServerName: domain, // for probes, which come by address
		})
		config.Issuers = []certmagic.Issuer{certmagic.NewACMEIssuer(config, issuer)}
		magic.Store(config)
		ctx, cancel := context.WithCancel(context.Background())
		if err := config.ManageAsync(ctx, []string{domain}); err != nil {
			logger.Error("cannot load the stored certificate: repair or remove the directory acme in --data, and restart", "error", err)
		}
		return func() {
			cancel()
			cache.Stop()
		}
	}
	return nil
}
