package chain

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/hop"
	"irca/internal/wire"
)

// Path is where an ingress answers an egress of its own node that runs in another process.
const Path = "/chain"

const (
	askTimeout = 3 * time.Second
	maxAnswer  = 2 * maxParents * det.MaxTokenLength
)

type question struct {
	TraceID string `json:"trace_id"`
	SpanID  string `json:"span_id"`
	State   string `json:"tracestate,omitempty"`
}

type answer struct {
	Parents Parents       `json:"parents,omitempty"`
	Refusal *wire.Refusal `json:"refusal,omitzero"`
}

// Answer serves a Remote. The caller has made sure that it is of the table's node.
func (t *Table) Answer(ctx context.Context, req *hop.Request) *hop.Response {
	var q question
	var a answer
	err := json.Unmarshal(req.Body, &q)
	if err == nil {
		a.Parents, err = t.Find(ctx, Context{TraceID: q.TraceID, SpanID: q.SpanID, State: q.State})
	}
	if err != nil {
		a.Refusal = wire.AsRefusal(err, wire.Malformed, "the body does not fit this route")
	}
	body, _ := json.Marshal(a) // it holds only text that has been read as JSON
	return hop.Reply(http.StatusOK, "application/json", body)
}

// A Remote is the table of an ingress in another process. It must be closed.
type Remote struct{ *hop.Client }

// NewRemote returns the table of node's ingress at address, which source is also an instance of.
func NewRemote(address, node string, source *identity.Source) *Remote {
	return &Remote{hop.NewClient(hop.ClientConfig{Network: "tcp", Address: address, TLS: source.ClientTLS(func(p identity.Peer) error {
		if p.Kind != identity.Node || p.Name != node {
			return fmt.Errorf("--ingress names %s, not an ingress of %s", p.ID, node)
		}
		return nil
	})})}
}

// Find implements Finder. It fails closed, since a chain that was lost would lose its actor and its limits.
func (r *Remote) Find(ctx context.Context, c Context) (Parents, error) {
	a, err := r.ask(ctx, question{c.TraceID, c.SpanID, c.State})
	switch {
	case err != nil:
		return nil, wire.Refuse(wire.UpstreamUnavailable, "this node's own ingress cannot be asked which call this one continues, so nothing was done; try again, or check --ingress (%v)", err)
	case a.Refusal != nil:
		return nil, a.Refusal
	}
	return a.Parents, nil
}

func (r *Remote) ask(ctx context.Context, q question) (a answer, err error) {
	body, err := json.Marshal(q)
	if err != nil {
		return a, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	resp, err := r.Do(ctx, &hop.Request{Method: http.MethodPost, Path: Path, Body: body})
	if err != nil {
		return a, err
	}
	defer resp.Body.Close()
	if resp.Status != http.StatusOK {
		return a, fmt.Errorf("HTTP %d", resp.Status)
	}
	err = json.UnmarshalRead(io.LimitReader(resp.Body, maxAnswer), &a)
	return a, err
}
