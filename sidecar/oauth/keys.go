package oauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	minFetchInterval = 3 * time.Second // however many tokens name keys that are unknown
	refreshAfter     = 5 * time.Minute
	maxKeyAge        = 15 * time.Minute // after which a key that the issuer may have withdrawn is not believed
	fetchTimeout     = 5 * time.Second
	maxDocument      = 1 << 20
)

var errNoKeys = errors.New("the issuer's keys cannot be fetched, so the token cannot be checked; try again later")

// A keySet follows an issuer's keys. It fetches them only when it is used.
type keySet struct {
	issuer string
	client *http.Client
	now    func() time.Time
	logger *slog.Logger

	mu             sync.Mutex
	keys           []jose.JSONWebKey
	fetched, tried time.Time
	problem        string        // with the last fetch
	fetching       chan struct{} // closed when the fetch under way ends; nil if there is none
}

func newKeySet(issuer string, roots *x509.CertPool, now func() time.Time, logger *slog.Logger) *keySet {
	return &keySet{issuer: issuer, now: now, logger: logger, client: &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// find returns the keys with an id, or all for no id. It waits for the issuer only if it knows none.
func (s *keySet) find(ctx context.Context, id string) ([]jose.JSONWebKey, error) {
	keys, fetching := s.lookUp(id)
	if len(keys) > 0 {
		return keys, nil
	}
	if fetching != nil {
		select {
		case <-fetching:
		case <-ctx.Done():
			return nil, errNoKeys
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if keys = s.matching(id); len(keys) == 0 && s.problem != "" {
		return nil, errNoKeys
	}
	return keys, nil
}

// lookUp starts a fetch if one is due.
func (s *keySet) lookUp(id string) (keys []jose.JSONWebKey, fetching <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys = s.matching(id)
	if now := s.now(); (len(keys) == 0 || now.Sub(s.fetched) >= refreshAfter) && s.fetching == nil && now.Sub(s.tried) >= minFetchInterval {
		s.fetching = make(chan struct{})
		go s.refresh()
	}
	return keys, s.fetching
}

// matching needs s.mu.
func (s *keySet) matching(id string) (keys []jose.JSONWebKey) {
	if s.now().Sub(s.fetched) >= maxKeyAge {
		return nil
	}
	for _, key := range s.keys {
		if id == "" || key.KeyID == id {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *keySet) refresh() {
	keys, err := s.fetch()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tried = s.now(); err == nil {
		s.keys, s.fetched, s.problem = keys, s.tried, ""
	} else if s.problem != err.Error() {
		s.problem = err.Error()
		s.logger.Warn("cannot fetch the keys of --oauth-issuer", "error", err)
	}
	close(s.fetching)
	s.fetching = nil
}

func (s *keySet) fetch() (keys []jose.JSONWebKey, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	var provider struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if err := s.get(ctx, strings.TrimSuffix(s.issuer, "/")+"/.well-known/openid-configuration", &provider); err != nil {
		return nil, err
	}
	if provider.Issuer != s.issuer {
		return nil, fmt.Errorf("it calls itself %.200q: write it exactly so", provider.Issuer)
	}
	if u, isSecure := parseSecure(provider.Keys); !isSecure || u.Scheme == "http" && strings.HasPrefix(s.issuer, "https:") {
		return nil, fmt.Errorf("its jwks_uri %.200q is not an https:// URL", provider.Keys)
	}
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if err := s.get(ctx, provider.Keys, &set); err != nil {
		return nil, err
	}
	for _, text := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" { // RFC 7517 has a reader skip what it cannot use
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		s.logger.Warn("--oauth-issuer publishes no public key for signatures, so no token is accepted")
	}
	return keys, nil
}

func (s *keySet) get(ctx context.Context, url string, document any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered HTTP %d", url, resp.StatusCode)
	}
	if err := json.UnmarshalRead(io.LimitReader(resp.Body, maxDocument), document); err != nil {
		return fmt.Errorf("%s is not the JSON that it should be, in at most %d bytes: %w", url, maxDocument, err)
	}
	return nil
}
