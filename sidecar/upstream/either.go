package upstream

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

// What is known of a server's transport.
const (
	undecided int32 = iota
	streamable
	oldSSE
)

// An eitherTransport finds out which HTTP transport a server speaks as MCP tells
// clients to: if initialize gets 400, 404 or 405, it tries the old one. It decides
// again only after the server was away, so no caller's request can change its mind.
type eitherTransport struct {
	streamable *httpServer
	old        *host
	stated     bool
	known      atomic.Int32
}

func newEitherTransport(s *httpServer, config HTTPConfig) *eitherTransport {
	t := &eitherTransport{streamable: s, old: &host{pool: newPool(config.PoolConfig, s.runSSE), legacyOnly: true}, stated: config.SSE}
	if config.SSE {
		t.known.Store(oldSSE)
	}
	return t
}

func (t *eitherTransport) Do(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	known := t.known.Load()
	if known == oldSSE {
		resp, err := t.old.Do(ctx, req)
		if errors.Is(err, errNotSSE) && !t.stated {
			t.known.Store(undecided)
		}
		return resp, err
	}
	resp, err := t.streamable.Do(ctx, req)
	switch {
	case err != nil:
		if isAway(err) {
			t.known.CompareAndSwap(streamable, undecided)
		}
	case known == streamable:
	case resp.Status == http.StatusOK && req.Method == http.MethodPost:
		t.known.Store(streamable)
	case suggestsSSE(req, resp):
		return t.tryOld(ctx, req, resp)
	}
	return resp, err
}

func isAway(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

func suggestsSSE(req *hop.Request, resp *hop.Response) bool {
	if resp.Status != http.StatusBadRequest && resp.Status != http.StatusNotFound && resp.Status != http.StatusMethodNotAllowed {
		return false
	}
	m, _ := jsonrpc.Scan(req.Body)
	return m.Method == mcp.MethodInitialize
}

// tryOld sends an initialize over the old transport. If the server does not speak that, its first answer stands.
func (t *eitherTransport) tryOld(ctx context.Context, req *hop.Request, first *hop.Response) (*hop.Response, error) {
	resp, err := t.old.Do(ctx, req)
	if errors.Is(err, errNotSSE) {
		return first, nil
	}
	if first.Body.Close(); err == nil {
		t.known.Store(oldSSE)
	}
	return resp, err
}

func (t *eitherTransport) Close() error {
	defer t.streamable.client.Close()
	return t.old.Close()
}
