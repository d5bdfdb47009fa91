package mcp

import (
	"context"
	"io"
	"net/http"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// ChangesCatalogue reports whether a notification says that the server's tools or prompts have changed.
func ChangesCatalogue(method string) bool {
	return method == "notifications/tools/list_changed" || method == "notifications/prompts/list_changed"
}

// WatchCatalogue calls changed at each such notification, until the server ends the stream or ctx ends.
func (s *Session) WatchCatalogue(ctx context.Context, server hop.Handler, changed func()) error {
	req := s.within(&hop.Request{Method: http.MethodGet, Path: "/mcp", Header: hop.Header{{Name: "Accept", Value: EventStream}}})
	if IsModern(s.Version) {
		filter := jsonrpc.Object{}.With("notifications", []byte(`{"toolsListChanged":true,"promptsListChanged":true}`))
		req = s.Request(&Message{ID: s.NextID(), Method: MethodListen}, filter, jsonrpc.Object{}, nil)
	}
	resp, err := server.Do(ctx, req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	for reader := NewReader(resp); ; {
		frame, err := s.Next(ctx, server, reader)
		if err != nil {
			return err
		}
		if ChangesCatalogue(frame.Method) {
			changed()
		}
	}
}

// NoteCapabilities returns server, and stores in declared the capabilities that any of its results has.
func NoteCapabilities(server hop.Handler, declared *strictjson.Value) hop.Handler {
	return hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
		resp, err := server.Do(ctx, req)
		if err != nil {
			return nil, err
		}
		splitter := NewSplitter(resp, wire.MaxDefinition, func(message []byte, _ bool) {
			if parsed, _ := strictjson.Parse(message); parsed.Get("result").Get("capabilities").Exists() {
				*declared = parsed.Get("result").Get("capabilities")
			}
		})
		resp.Body = splitBody{resp.Body, splitter}
		return resp, nil
	})
}

type splitBody struct {
	io.ReadCloser
	splitter *Splitter
}

func (b splitBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.splitter.Feed(p[:n]); err != nil {
		b.splitter.End()
	}
	return n, err
}
