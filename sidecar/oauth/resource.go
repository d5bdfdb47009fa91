// Package oauth makes a server an OAuth resource server, as MCP specifies one:
// it publishes its metadata (RFC 9728), and admits the bearers of JWTs that an
// OpenID Connect issuer has signed for it (RFC 8707).
package oauth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"irca/internal/hop"
	"irca/internal/textfile"
)

const metadataPath = "/.well-known/oauth-protected-resource"

// scopeToken is RFC 6749's. It needs no escaping between quotes.
var scopeToken = regexp.MustCompile(`^[!#-\[\]-~]+$`)

// Config configures a Resource.
type Config struct {
	PublicURL string // at which clients reach the server, with no path
	Issuer    string
	CAFile    string   // of the issuer's certificate; empty for the system's
	Scopes    []string // a token needs them all
}

// IsSet reports whether any part of c is given.
func (c Config) IsSet() bool { return c.PublicURL+c.Issuer+c.CAFile != "" || len(c.Scopes) > 0 }

// Validate says what is wrong with c, without touching anything.
func (c Config) Validate() error {
	issuer, isSecure := parseSecure(c.Issuer)
	switch {
	case c.Issuer == "":
		return errors.New("serving outside clients needs --oauth-issuer, the OpenID Connect provider that signs their tokens")
	case !isSecure || issuer.RawQuery != "":
		return errors.New("--oauth-issuer must be an https:// URL with no query, exactly as tokens have it in iss; http:// is for loopback only")
	case Origin(c.PublicURL) == "":
		return errors.New("--oauth-issuer needs --public-url: https://HOST or https://HOST:PORT as clients reach this egress, with no path; http:// is for loopback only")
	}
	for _, scope := range c.Scopes {
		if !scopeToken.MatchString(scope) {
			return fmt.Errorf("--oauth-scope %.100q is not one scope: put commas between several", scope)
		}
	}
	return nil
}

// parseSecure reports whether nobody on the network can read or change what is sent to a URL.
func parseSecure(rawURL string) (*url.URL, bool) {
	u, err := url.Parse(rawURL)
	return u, err == nil && u.Hostname() != "" && u.User == nil && u.Fragment == "" && (u.Scheme == "https" || u.Scheme == "http" && hop.IsLoopback(u))
}

// canonical returns a secure URL in lower case up to its path, and without a default port or a final slash. Any other gives "".
func canonical(rawURL string) (origin, path string) {
	u, isSecure := parseSecure(rawURL)
	if !isSecure || u.RawQuery != "" {
		return "", ""
	}
	defaultPort := ":443"
	if u.Scheme == "http" {
		defaultPort = ":80"
	}
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort), strings.TrimSuffix(u.EscapedPath(), "/")
}

// Origin returns the canonical form of a secure URL that has no path, or else "".
func Origin(rawURL string) string {
	if origin, path := canonical(rawURL); path == "" {
		return origin
	}
	return ""
}

// A Resource is safe for concurrent use.
type Resource struct {
	config Config
	keys   *keySet
	now    func() time.Time
}

// New returns a resource that has yet to hear from its issuer.
func New(config Config, now func() time.Time, logger *slog.Logger) (*Resource, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	roots, err := textfile.Roots(config.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--oauth-ca: %w", err)
	}
	config.PublicURL = Origin(config.PublicURL)
	return &Resource{config, newKeySet(config.Issuer, roots, now, logger), now}, nil
}

// URL returns the canonical public URL.
func (r *Resource) URL() string { return r.config.PublicURL }

// Prefetch asks for the issuer's keys in the background, so that a wrong setting shows in the log at once.
func (r *Resource) Prefetch() { r.keys.lookUp("") }

// Admit returns the user who sent req, or else the answer to it. endpointOf returns
// the endpoint that a path is in, which is a resource of its own, or "" if there is none.
func (r *Resource) Admit(ctx context.Context, req *hop.Request, endpointOf func(path string) string) (*User, *hop.Response) {
	path, _, _ := strings.Cut(req.Path, "?")
	if below, ok := strings.CutPrefix(strings.TrimSuffix(path, "/"), metadataPath); ok && req.Method == http.MethodGet {
		if below != endpointOf(below) {
			return nil, hop.Text(http.StatusNotFound, "there is no such resource")
		}
		return nil, r.metadata(below)
	}
	endpoint := endpointOf(path)
	token := req.Header.Bearer()
	if req.Header.Delete("Authorization"); token == "" {
		return nil, r.challenge(http.StatusUnauthorized, endpoint, "", "this egress needs an access token, as Authorization: Bearer TOKEN")
	}
	user, granted, err := r.verify(ctx, token, endpoint)
	switch {
	case errors.Is(err, errNoKeys): // a 401 would send the user to log in again, which could not help
		resp := hop.Text(http.StatusServiceUnavailable, err.Error())
		resp.Header.Set("Retry-After", fmt.Sprint(minFetchInterval.Seconds()))
		return nil, resp
	case err != nil:
		return nil, r.challenge(http.StatusUnauthorized, endpoint, "invalid_token", err.Error())
	case slices.ContainsFunc(r.config.Scopes, func(scope string) bool { return !slices.Contains(granted, scope) }):
		return nil, r.challenge(http.StatusForbidden, endpoint, "insufficient_scope", "the token lacks a scope that this egress requires")
	}
	return user, nil
}

func (r *Resource) metadata(endpoint string) *hop.Response {
	body, _ := json.Marshal(struct { // its strings have been validated
		Resource string   `json:"resource"`
		Servers  []string `json:"authorization_servers"`
		Scopes   []string `json:"scopes_supported,omitempty"`
		Methods  []string `json:"bearer_methods_supported"`
	}{r.URL() + endpoint, []string{r.config.Issuer}, r.config.Scopes, []string{"header"}})
	return hop.Reply(http.StatusOK, "application/json", body)
}

// challenge has no error code for a request with no token, as RFC 6750 asks.
func (r *Resource) challenge(status int, endpoint, code, description string) *hop.Response {
	value := fmt.Sprintf("Bearer resource_metadata=%q", r.URL()+metadataPath+endpoint)
	if len(r.config.Scopes) > 0 {
		value += fmt.Sprintf(", scope=%q", strings.Join(r.config.Scopes, " "))
	}
	if code != "" {
		value += fmt.Sprintf(", error=%q, error_description=%q", code, description)
	}
	resp := hop.Text(status, description)
	resp.Header.Set("WWW-Authenticate", value)
	return resp
}
