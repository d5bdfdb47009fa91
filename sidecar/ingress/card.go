package ingress

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"

	"irca/internal/hop"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/guard"
	"irca/sidecar/upstream"
)

// A source tells what an upstream offers.
type source interface {
	// read returns the same pointer as before if nothing has changed.
	read(ctx context.Context) (*guard.Catalogue, error)
	subscribe(ctx context.Context, changed func())
	close(ctx context.Context)
}

func sourceOf(server hop.Handler, self string, logger *slog.Logger) source {
	if agent, ok := server.(*upstream.Agent); ok {
		return &cardReader{agent: agent, self: self}
	}
	return newCatalogueReader(server, self, logger)
}

// A cardReader makes a catalogue of one capability from an agent's card.
type cardReader struct {
	agent *upstream.Agent
	self  string

	text []byte // last time
	last *guard.Catalogue
}

func (r *cardReader) read(ctx context.Context) (*guard.Catalogue, error) {
	text, err := r.agent.ReadCard(ctx, r.self)
	if err != nil {
		return nil, err
	}
	if r.last != nil && bytes.Equal(text, r.text) {
		return r.last, nil
	}
	card, err := a2a.ReadCard(text)
	if err != nil {
		return nil, err
	}
	definition, err := strictjson.Parse(card.Definition())
	if err != nil || len(definition.Raw()) > wire.MaxDefinition {
		return nil, fmt.Errorf("the agent's card is too large or too deep: with its skills indexed it must fit in %d bytes", wire.MaxDefinition)
	}
	r.text, r.last = text, &guard.Catalogue{Versions: []string{wire.A2A}, Tools: []*guard.Tool{guard.NewCapability("", definition)}, Card: card}
	return r.last, nil
}

func (*cardReader) subscribe(context.Context, func()) {} // A2A announces no changes
func (*cardReader) close(context.Context)             {}
