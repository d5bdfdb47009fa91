package ingress

import (
	"context"
	"errors"
	"net/http"

	"irca/identity"
	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/sidecar/guard"
	"irca/sidecar/mcp"
	"irca/sidecar/upstream"
)

// An aside is the ingress's own word with the server, in a caller's session, and so with the caller's process.
type aside struct {
	server  hop.Handler
	caller  upstream.Caller
	request hop.Header // of the caller's request, as it goes upstream
}

func (in *Ingress) aside(pass *guard.Pass, peer *identity.Peer, out *hop.Request) aside {
	return aside{in.Upstream, callerOf(pass, peer), out.Header}
}

func (a aside) send(ctx context.Context, m *mcp.Message, body []byte) (*hop.Response, error) {
	req := m.Post(body)
	req.Header = a.caller.AppendTo(req.Header)
	for _, name := range []string{mcp.SessionHeader, mcp.VersionHeader} {
		if value := a.request.Get(name); value != "" {
			req.Header.Set(name, value)
		}
	}
	resp, err := a.server.Do(ctx, req)
	if err == nil && resp.Status != http.StatusOK && mcp.SessionLost(req, resp) {
		resp.Body.Close()
		return nil, mcp.SessionGone()
	}
	return resp, err
}

// respond answers a server's request that the caller will not see.
func (a aside) respond(ctx context.Context, response []byte) error {
	resp, err := a.send(ctx, new(mcp.Message), response)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// listTools returns one page of the tools that the server shows to the maker of call.
func (a aside) listTools(ctx context.Context, call *mcp.Message, cursor []byte) (page, error) {
	params := jsonrpc.Object{}.With("cursor", cursor)
	if call.Version != "" {
		var meta jsonrpc.Object
		for _, key := range []string{mcp.VersionKey, mcp.CapabilitiesKey, mcp.ClientInfoKey} {
			meta = meta.With(key, call.Meta().Get(key).Raw())
		}
		params = params.With("_meta", meta.JSON())
	}
	list := &mcp.Message{Method: mcp.MethodListTools, Version: call.Version}
	resp, err := a.send(ctx, list, jsonrpc.Request(upstream.AsideID(), list.Method, params.JSON()))
	if err != nil {
		return page{}, err
	}
	defer resp.Body.Close()
	for reader := mcp.NewReader(resp); ; {
		frame, err := reader.Next()
		switch {
		case err != nil:
		case frame.IsError:
			err = errors.New("the server refused to list its tools")
		case frame.IsResponse:
			return parsePage(list.Method, frame.At(frame.Body))
		case frame.ID.Exists():
			err = a.respond(ctx, mcp.Decline(frame))
		}
		if err != nil {
			return page{}, err
		}
	}
}

// findTool returns the definition of the tool that call names, which is absent if the server lists none.
func (a aside) findTool(ctx context.Context, call *mcp.Message) (strictjson.Value, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var cursor []byte
	for range maxListPages {
		p, err := a.listTools(ctx, call, cursor)
		for _, text := range p.entries {
			if entry, _ := strictjson.Parse(text); entry.Get("name").Text() == call.Name {
				return entry, nil
			}
		}
		if cursor = p.cursor; err != nil || cursor == nil {
			return strictjson.Value{}, err
		}
	}
	return strictjson.Value{}, errors.New("the server's pages never end")
}
