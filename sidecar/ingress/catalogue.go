package ingress

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/guard"
	"irca/sidecar/mcp"
	"irca/sidecar/upstream"
)

// A catalogueReader lists an upstream's tools as any MCP client would.
type catalogueReader struct {
	upstream hop.Handler
	logger   *slog.Logger

	session  *mcp.Session // nil until connected
	versions []string
	listed   []jsontext.Value // last time
	last     *guard.Catalogue
}

func newCatalogueReader(server hop.Handler, self string, logger *slog.Logger) *catalogueReader {
	return &catalogueReader{logger: logger, upstream: hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
		req.Header.Set(upstream.CallerHeader, self)
		return server.Do(ctx, req)
	})}
}

// read returns the upstream's catalogue: the same pointer as before if nothing has changed.
func (r *catalogueReader) read(ctx context.Context) (*guard.Catalogue, error) {
	listed, err := r.list(ctx)
	if err != nil {
		return nil, err
	}
	same := func(a, b jsontext.Value) bool { return string(a) == string(b) }
	if r.last == nil || !slices.Equal(r.versions, r.last.Versions) || !slices.EqualFunc(listed, r.listed, same) {
		r.listed, r.last = listed, &guard.Catalogue{Versions: r.versions, Tools: r.usable(listed)}
	}
	return r.last, nil
}

func (r *catalogueReader) list(ctx context.Context) (listed []jsontext.Value, err error) {
	if r.session != nil {
		if listed, err = r.pages(ctx); err == nil {
			return listed, nil
		}
		r.close(ctx) // the server may have restarted, even as another version
	}
	if r.session, r.versions, err = mcp.Connect(ctx, r.upstream); err != nil {
		r.session = nil
		return nil, err
	}
	return r.pages(ctx)
}

func (r *catalogueReader) pages(ctx context.Context) ([]jsontext.Value, error) {
	var listed []jsontext.Value
	var params jsonrpc.Object
	for size, page := 0, 0; ; page++ {
		result, err := r.session.CallRaw(ctx, r.upstream, mcp.MethodListTools, params)
		if e, ok := errors.AsType[*mcp.ServerError](err); ok && page == 0 && e.Code == strconv.Itoa(jsonrpc.CodeNoMethod) {
			return nil, nil // a server without tools
		}
		if err != nil {
			return nil, err
		}
		var body struct {
			Tools      []jsontext.Value `json:"tools"`
			NextCursor jsontext.Value   `json:"nextCursor"`
		}
		// Each definition is parsed strictly later, on its own.
		if err := json.Unmarshal(result, &body, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
			return nil, fmt.Errorf("the server's list of tools cannot be read: %w", err)
		}
		listed = append(listed, body.Tools...)
		if size += len(result); len(listed) > wire.MaxTools || page > wire.MaxTools || size > wire.MaxRegistration/2 {
			return nil, fmt.Errorf("the server lists more than %d tools or %d MiB, or its pages never end", wire.MaxTools, wire.MaxRegistration>>21)
		}
		if body.NextCursor.Kind() != '"' { // an empty string is a cursor too
			return listed, nil
		}
		params = jsonrpc.Object{}.With("cursor", body.NextCursor)
	}
}

// usable leaves out what cannot be registered, so that one bad tool does not cost the rest.
func (r *catalogueReader) usable(listed []jsontext.Value) []*guard.Tool {
	count := map[string]int{}
	var definitions []strictjson.Value
	for _, text := range listed {
		definition, err := strictjson.Parse(text)
		if err != nil {
			r.logger.Warn("left a tool out", "start", string(text[:min(len(text), 100)]), "error", err)
			continue
		}
		definitions = append(definitions, definition)
		count[definition.Get("name").Text()]++
	}
	var tools []*guard.Tool
	for _, definition := range definitions {
		tool := guard.NewTool(definition, r.logger)
		err := wire.CheckToolName(tool.Name)
		switch {
		case count[tool.Name] > 1:
			err = errors.New("the server lists it twice")
		case definition.Get("inputSchema").Kind() != strictjson.Object:
			err = errors.New("it has no inputSchema, without which clients refuse the whole list")
		case len(tool.Definition) > wire.MaxDefinition:
			err = fmt.Errorf("its definition is larger than %d bytes", wire.MaxDefinition)
		}
		if err != nil {
			r.logger.Warn("left a tool out", "tool", tool.Name, "error", err)
			continue
		}
		tools = append(tools, tool)
	}
	return tools
}

func (r *catalogueReader) close(ctx context.Context) {
	if r.session != nil {
		_ = r.session.Close(ctx, r.upstream) // a server that is gone has ended it already
		r.session = nil
	}
}
