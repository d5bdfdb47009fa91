package egress

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/mcp"
)

// errNoAgent means that a capability with an agent's name is a tool, or is not there.
var errNoAgent = errors.New("the node is no agent")

// callAgent makes c, a call of a tool, as a request to an agent.
func (e *Egress) callAgent(ctx context.Context, c *call) (*hop.Response, error) {
	capability, _ := wire.ParseCapability(c.delivery.Capability) // it was made of one
	card, err := e.cardOf(ctx, capability.Node, c.delivery)
	if wire.IsRefusal(err, wire.NotFound, wire.UpstreamUnavailable) { // the gateway words these for the capability, and knows where its key went
		return nil, errNoAgent
	} else if err != nil {
		return nil, err
	}
	r, err := card.Call(c.arguments, cmp.Or(c.delivery.IdempotencyKey, wire.NewID()))
	if err != nil {
		return nil, err
	}
	baggage := cmp.Or(c.first.Meta().Get("baggage").Text(), c.first.http.Header.Get("Baggage"))
	resp, err := e.runErrand(ctx, newErrand(capability.Node, r.Traced(c.first.trace, baggage), c.delivery))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	result, err := r.ToolResult(resp)
	if err != nil {
		return nil, err
	}
	frame, _ := jsonrpc.Scan(c.first.Result(result))
	return hop.Reply(http.StatusOK, mcp.JSON, jsonrpc.AppendLine(nil, frame.Text, fitResult(frame, e.clientOf(c.first).version)...)), nil
}

// cardErrand asks for an agent's card, for the same actor as d.
func cardErrand(node string, d delivery) errand {
	r, _ := a2a.Parse(&hop.Request{Method: http.MethodGet, Path: a2a.CardPath}, "") // a constant
	return newErrand(node, r, d)
}

func (e *Egress) cardOf(ctx context.Context, node string, d delivery) (*a2a.Card, error) {
	resp, err := e.runErrand(ctx, cardErrand(node, d))
	if err != nil {
		return nil, err
	}
	text, err := hop.ReadAll(resp, wire.MaxDefinition)
	if err != nil {
		return nil, err
	}
	return a2a.ReadCard(text)
}
