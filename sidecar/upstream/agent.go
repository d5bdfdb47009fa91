package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"irca/internal/hop"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/a2a"
)

// An Agent is an A2A server. A request's path is one on the agent's host.
type Agent struct {
	server *httpServer // whose endpoint is the card
}

// newAgent returns the agent whose card is below config.URL, or at it if that ends in .json.
func newAgent(config HTTPConfig) (Upstream, error) {
	s, err := newHTTPServer(config, "/")
	if err != nil {
		return nil, err
	}
	card := *s.endpoint.Load().url
	if card.RawQuery != "" {
		return nil, errors.New("an agent's URL cannot have a query: pass a secret with --header-file")
	}
	if !strings.HasSuffix(card.Path, ".json") {
		s.endpoint.Store(newEndpoint(card.JoinPath(a2a.CardPath)))
	}
	return &Agent{s}, nil
}

// Do implements hop.Handler. In A2A's REST binding 401 and 403 are errors
// like any other, which may follow work, so neither says that nothing ran.
func (a *Agent) Do(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	target, err := url.ParseRequestURI(req.Path)
	if err != nil {
		return nil, notSent(err)
	}
	origin := a.server.endpoint.Load().url
	target.Scheme, target.Host = origin.Scheme, origin.Host
	var at atomic.Pointer[endpoint]
	at.Store(newEndpoint(target))
	resp, err := a.server.follow(ctx, &at, req)
	if err != nil || resp.Status != http.StatusUnauthorized && resp.Status != http.StatusForbidden {
		return admitted(resp, err)
	}
	if a2a.IsError(resp) {
		return resp, nil
	}
	resp.Body.Close()
	return nil, turnedAway(resp.Status)
}

// ReadCard returns the text of the agent's card.
func (a *Agent) ReadCard(ctx context.Context, caller string) ([]byte, error) {
	resp, err := a.server.Do(ctx, &hop.Request{Method: http.MethodGet, Header: hop.Header{{Name: CallerHeader, Value: caller}}})
	if err != nil {
		return nil, err
	}
	card, err := hop.ReadAll(resp, wire.MaxDefinition)
	if resp.Status != http.StatusOK {
		return nil, fmt.Errorf("%w: HTTP %d for %s", ErrNoCard, resp.Status, a.server.endpoint.Load().target)
	}
	return card, err
}

// ErrNoCard means that a server answers, and not with an agent's card.
var ErrNoCard = errors.New("there is no agent card")

// Probe reads the card. As that is often public, it also asks for a task that does not exist, to try the credentials.
func (a *Agent) Probe(ctx context.Context) (*a2a.Card, error) {
	text, err := a.ReadCard(ctx, probeCaller)
	if err != nil {
		return nil, err
	}
	card, err := a2a.ReadCard(text)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoCard, err)
	}
	arguments, _ := strictjson.Parse([]byte(`{"task_id":"irca-check"}`))
	r, err := card.Call(arguments, "")
	if err != nil {
		return nil, err
	}
	base, _ := card.Base(r) // it is in the card's own form
	req := r.To(base)
	req.Header.Set(CallerHeader, probeCaller)
	resp, err := admitted(a.Do(ctx, req))
	if err != nil {
		return nil, err
	}
	return card, resp.Body.Close()
}

// Close implements io.Closer.
func (a *Agent) Close() error {
	a.server.client.Close()
	return nil
}
