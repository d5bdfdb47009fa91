package egress

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"

	"irca/internal/hop"
	"irca/sidecar/mcp"
)

// The HTTP+SSE transport of revision 2024-11-05 is a bridge whose pipes are a
// GET's stream, and POSTs to the endpoint that its first event names.

const sseParameter = "sessionId"

type sseClient struct {
	*bridge
	ctx context.Context
}

// opensSSE tells that GET from the one of Streamable HTTP, which follows a handshake.
func opensSSE(req *hop.Request) bool {
	return req.Method == http.MethodGet && strings.Contains(req.Header.Get("Accept"), mcp.EventStream) &&
		req.Header.Get(mcp.SessionHeader) == "" && req.Header.Get(mcp.VersionHeader) == "" && req.Header.Get("Last-Event-ID") == ""
}

func (e *Egress) openSSE(ctx context.Context, path string, header hop.Header) *hop.Response {
	ctx, cancel := e.untilShutdown(ctx)
	out := newOutbox(ctx)
	b := e.newBridge(path, out.write)
	for _, f := range header {
		if f.Is(ActorHeader) || f.Is(PurposeHeader) {
			b.behalf = append(b.behalf, hop.Field{Name: strings.Clone(f.Name), Value: strings.Clone(f.Value)})
		}
	}
	e.sseClients.Store(b.id, sseClient{b, ctx})
	endpoint := "event: endpoint\ndata: " + path + "?" + sseParameter + "=" + b.id + "\n\n"
	return eventStream(net.Buffers{[]byte(endpoint)}, out.next, func() {
		e.sseClients.Delete(b.id)
		cancel()
		b.hangUp(ctx)
	})
}

// postSSE returns nil if req is not of this transport.
func (e *Egress) postSSE(ctx context.Context, req *hop.Request, path, query string) *hop.Response {
	parameters, _ := url.ParseQuery(query)
	if req.Method != http.MethodPost || !parameters.Has(sseParameter) {
		return nil
	}
	found, _ := e.sseClients.Load(parameters.Get(sseParameter))
	c, ok := found.(sseClient)
	if !ok || c.path != path || visitorOf(c.ctx).Subject != visitorOf(ctx).Subject {
		return new(mcp.Message).Refuse(mcp.SessionGone())
	}
	// Any other fault is answered on the stream: clients hang up when a POST fails.
	m, err := mcp.ParseRequest(req)
	if fault, ok := errors.AsType[*mcp.Fault](err); ok && fault.Status == http.StatusUnsupportedMediaType {
		return m.Refuse(err)
	}
	c.receive(c.ctx, req.Body)
	return hop.Reply(http.StatusAccepted, "", nil)
}
