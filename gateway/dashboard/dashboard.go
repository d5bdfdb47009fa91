// Package dashboard shows a gateway's mesh to its operators, as pages and as
// JSON. It only reads. The pages are public and hold no data; the JSON needs a
// credential, which no browser sends by itself.
package dashboard

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"irca/gateway/evidence"
	"irca/gateway/registry"
	"irca/gateway/state"
	"irca/internal/hop"
	"irca/internal/wire"
)

//go:embed web
var web embed.FS

// With no Trusted Types policy allowed, no script can turn text into markup or code.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// maxRows bounds each list in an answer, which also says how long the whole is.
const maxRows = 200

// Config is what a dashboard reads.
type Config struct {
	State    func() *state.Snapshot
	Registry *registry.Registry
	Feed     *evidence.Feed
	DataDir  string // for the commands that the local operator is shown

	Admit     func(*Visit) error // whether its operator may view now
	Status    func(*state.Snapshot) (*wire.Status, error)
	Undecided func(*state.Snapshot) ([]wire.Pending, error)
	Why       func(v *Visit, id string) (*evidence.Explanation, error)

	Now    func() time.Time
	Logger *slog.Logger
}

// A Visit is one request with a sound credential, answered under one revision.
type Visit struct {
	Credential
	Context context.Context
	State   *state.Snapshot

	query url.Values
}

// A Dashboard is a hop.Handler for GET requests.
type Dashboard struct {
	Config
	meter  *meter
	routes map[string]func(*Visit) (any, error)
}

// New returns a dashboard, whose rates stay empty until it runs.
func New(config Config) *Dashboard {
	d := &Dashboard{Config: config, meter: newMeter(config.Now())}
	d.routes = map[string]func(*Visit) (any, error){
		"/topology":       d.topology,
		"/api/summary":    d.summary,
		"/api/catalogue":  d.catalogue,
		"/api/capability": d.capability,
		"/api/reach":      d.reach,
		"/api/explain":    d.explain,
		"/api/decisions":  d.decisions,
		"/api/why":        func(v *Visit) (any, error) { return d.Why(v, v.query.Get("id")) },
		"/api/pending":    d.pending,
		"/api/rates":      d.rates,
	}
	return d
}

// Do answers a request.
func (d *Dashboard) Do(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	name, query, _ := strings.Cut(req.Path, "?")
	var resp *hop.Response
	if route, ok := d.routes[name]; ok {
		resp = d.answer(ctx, req.Header.Bearer(), query, route)
	} else {
		resp = asset(name)
	}
	resp.Header.Set("Content-Security-Policy", contentSecurityPolicy)
	resp.Header.Set("X-Content-Type-Options", "nosniff")
	resp.Header.Set("Referrer-Policy", "no-referrer")
	resp.Header.Set("Cross-Origin-Resource-Policy", "same-origin")
	resp.Header.Set("Cache-Control", "no-store")
	return resp, nil
}

func (d *Dashboard) answer(ctx context.Context, token, query string, route func(*Visit) (any, error)) *hop.Response {
	v := &Visit{Context: ctx, State: d.State()}
	v.query, _ = url.ParseQuery(query) // a pair that does not parse is missing
	if err := d.admit(v, token); err != nil {
		return d.failure(http.StatusUnauthorized, err)
	}
	answer, err := route(v)
	switch {
	case wire.IsRefusal(err, wire.NotFound):
		return d.failure(http.StatusNotFound, err)
	case wire.IsRefusal(err, wire.RateLimited):
		return d.failure(http.StatusTooManyRequests, err)
	case err != nil:
		return d.failure(http.StatusBadRequest, err)
	}
	return d.reply(http.StatusOK, answer)
}

func (d *Dashboard) admit(v *Visit, token string) (err error) {
	if v.Credential, err = unseal(token, v.State.Keys.Challenge, d.Now()); err != nil {
		return err
	}
	return d.Admit(v)
}

// failure answers a refusal with status. Any other error is the gateway's own.
func (d *Dashboard) failure(status int, err error) *hop.Response {
	refusal, ok := errors.AsType[*wire.Refusal](err)
	if !ok {
		d.Logger.Error("could not serve the dashboard", "error", err)
		status, refusal = http.StatusServiceUnavailable, wire.Refuse(wire.GatewayUnavailable, "the gateway cannot use its store or its log")
	}
	resp := d.reply(status, wire.Failure{Error: refusal})
	if status == http.StatusUnauthorized {
		resp.Header.Set("WWW-Authenticate", "Bearer")
	}
	return resp
}

func (d *Dashboard) reply(status int, answer any) *hop.Response {
	body, err := json.Marshal(answer, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return d.failure(http.StatusInternalServerError, err)
	}
	return hop.Reply(status, "application/json", append(body, '\n'))
}

func asset(name string) *hop.Response {
	if name == "/" {
		name = "/index.html"
	}
	body, err := fs.ReadFile(web, "web"+name)
	if err != nil {
		return hop.Text(http.StatusNotFound, "try /, /topology, /healthz or /readyz")
	}
	// Not package mime, which reads the host's tables.
	types := map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	return hop.Reply(http.StatusOK, types[path.Ext(name)]+"; charset=utf-8", body)
}

// A page is the start of a list.
type page[T any] struct {
	Rows  []T `json:"rows"`
	Total int `json:"total"`
}

func (p *page[T]) add(row T) {
	if p.Total++; len(p.Rows) < maxRows {
		p.Rows = append(p.Rows, row)
	}
}

// matches reports whether each word of the visit's search is in one of texts, whatever the case.
func (v *Visit) matches(texts ...string) bool {
	words := strings.Fields(strings.ToLower(v.query.Get("q")))
	if len(words) == 0 {
		return true
	}
	text := strings.ToLower(strings.Join(texts, " "))
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}
