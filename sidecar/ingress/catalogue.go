package ingress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/guard"
	"irca/sidecar/mcp"
	"irca/sidecar/upstream"
)

// A catalogueReader lists an upstream's tools and prompts as any MCP client would.
type catalogueReader struct {
	upstream hop.Handler
	logger   *slog.Logger

	session  *mcp.Session // nil until connected
	versions []string
	declared strictjson.Value // the server's capabilities
	listed   listing          // last time
	last     *guard.Catalogue

	promptsProblem string // the last one logged
	subscription   context.Context
	unsubscribe    context.CancelFunc
}

func newCatalogueReader(server hop.Handler, self string, logger *slog.Logger) *catalogueReader {
	return &catalogueReader{logger: logger, upstream: hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
		req.Header.Set(upstream.CallerHeader, self)
		return server.Do(ctx, req)
	})}
}

// A listing is what a server has listed, as it wrote it.
type listing struct {
	tools, prompts []jsontext.Value
	resources      bool
}

func (l listing) equal(other listing) bool {
	same := func(a, b jsontext.Value) bool { return string(a) == string(b) }
	return l.resources == other.resources && slices.EqualFunc(l.tools, other.tools, same) && slices.EqualFunc(l.prompts, other.prompts, same)
}

// read returns the upstream's catalogue: the same pointer as before if nothing has changed.
func (r *catalogueReader) read(ctx context.Context) (*guard.Catalogue, error) {
	listed, err := r.list(ctx)
	if err != nil {
		return nil, err
	}
	if r.last == nil || !slices.Equal(r.versions, r.last.Versions) || !listed.equal(r.listed) {
		tools := slices.Concat(r.usable("", listed.tools), r.usable(wire.PromptPrefix, listed.prompts))
		if listed.resources {
			tools = append(tools, guard.NewBareCapability(wire.Resources))
		}
		r.listed, r.last = listed, guard.NewCatalogue(r.versions, tools, slices.Concat(listed.tools, listed.prompts))
	}
	return r.last, nil
}

func (r *catalogueReader) list(ctx context.Context) (listed listing, err error) {
	if r.session != nil {
		if err = r.rediscover(ctx); err == nil {
			listed, err = r.lists(ctx)
		}
		if err == nil {
			return listed, nil
		}
		r.close(ctx) // the server may have restarted, even as another version
	}
	if r.session, r.versions, err = mcp.Connect(ctx, mcp.NoteCapabilities(r.upstream, &r.declared)); err != nil {
		r.session = nil
		return listing{}, err
	}
	return r.lists(ctx)
}

// rediscover notices a stateless server that has gained prompts or resources.
func (r *catalogueReader) rediscover(ctx context.Context) error {
	if !mcp.IsModern(r.session.Version) {
		return nil
	}
	discovered, err := r.session.Call(ctx, r.upstream, mcp.MethodDiscover, jsonrpc.Object{})
	r.declared = discovered.Get("capabilities")
	return err
}

func (r *catalogueReader) lists(ctx context.Context) (listed listing, err error) {
	listed.resources = r.declared.Get("resources").Kind() == strictjson.Object
	size := 0
	if listed.tools, err = r.pages(ctx, mcp.MethodListTools, wire.MaxTools, &size); err != nil || r.declared.Get("prompts").Kind() != strictjson.Object {
		return listed, err
	}
	if listed.prompts, err = r.pages(ctx, mcp.MethodListPrompts, wire.MaxTools-len(listed.tools), &size); err != nil && ctx.Err() == nil {
		// The server has just listed its tools, which are not to be lost over this.
		if err.Error() != r.promptsProblem {
			r.logger.Warn("cannot read the server's prompts, so they stay as they were", "error", err)
		}
		listed.prompts, r.promptsProblem, err = r.listed.prompts, err.Error(), nil
	}
	return listed, err
}

// pages reads up to limit entries of a list, and adds its bytes to size.
func (r *catalogueReader) pages(ctx context.Context, method string, limit int, size *int) ([]jsontext.Value, error) {
	var listed []jsontext.Value
	var params jsonrpc.Object
	for page := 0; ; page++ {
		result, err := r.session.CallRaw(ctx, r.upstream, method, params)
		if e, ok := errors.AsType[*mcp.ServerError](err); ok && page == 0 && e.Code == strconv.Itoa(jsonrpc.CodeNoMethod) {
			return nil, nil // a server without any
		}
		if err != nil {
			return nil, err
		}
		p, err := parsePage(method, result)
		if err != nil {
			return nil, err
		}
		listed = append(listed, p.entries...)
		if *size += len(result); len(listed) > limit || page > maxListPages || *size > maxListSize {
			return nil, fmt.Errorf("the server lists more than %d tools and prompts or %d MiB, or its pages never end", wire.MaxTools, maxListSize>>20)
		}
		if p.cursor == nil {
			return listed, nil
		}
		params = jsonrpc.Object{}.With("cursor", p.cursor)
	}
}

// usable leaves out what cannot be registered, so that one bad tool or prompt does not cost the rest.
func (r *catalogueReader) usable(namespace string, listed []jsontext.Value) []*guard.Tool {
	noun := cmp.Or(strings.TrimSuffix(namespace, ":"), "tool")
	count := map[string]int{}
	var definitions []strictjson.Value
	for _, text := range listed {
		definition, err := strictjson.Parse(text)
		if err != nil {
			r.logger.Warn("left a "+noun+" out", "start", string(text[:min(len(text), 100)]), "error", err)
			continue
		}
		definitions = append(definitions, definition)
		count[definition.Get("name").Text()]++
	}
	var tools []*guard.Tool
	for _, definition := range definitions {
		name := definition.Get("name").Text()
		err := cmp.Or(wire.CheckToolName(name), wire.CheckToolName(namespace+name))
		switch {
		case count[name] > 1:
			err = errors.New("the server lists it twice")
		case wire.Namespace(namespace+name) != namespace:
			err = errors.New("its name begins with a reserved prefix")
		case namespace == "" && definition.Get("inputSchema").Kind() != strictjson.Object:
			err = errors.New("it has no inputSchema, without which clients refuse the whole list")
		case len(definition.Raw()) > wire.MaxDefinition:
			err = fmt.Errorf("its definition is larger than %d bytes", wire.MaxDefinition)
		}
		switch {
		case err != nil:
			r.logger.Warn("left a "+noun+" out", noun, name, "error", err)
		case namespace == "":
			tools = append(tools, guard.NewTool(definition, r.logger))
		default:
			tools = append(tools, guard.NewCapability(namespace, definition))
		}
	}
	return tools
}

// subscribe has changed called when the server announces a change. A stream that has ended is opened again by the next call.
func (r *catalogueReader) subscribe(ctx context.Context, changed func()) {
	announces := func(kind string) bool { return string(r.declared.Get(kind).Get("listChanged").Raw()) == "true" }
	if r.subscription != nil && r.subscription.Err() == nil || !announces("tools") && !announces("prompts") {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	r.subscription, r.unsubscribe = ctx, cancel
	go func(session *mcp.Session) {
		defer cancel()
		r.logger.Debug("the server's announcements have ended", "error", session.WatchCatalogue(ctx, r.upstream, changed))
	}(r.session)
}

func (r *catalogueReader) close(ctx context.Context) {
	if r.subscription != nil {
		r.unsubscribe()
	}
	if r.session != nil {
		_ = r.session.Close(ctx, r.upstream) // a server that is gone has ended it already
		r.session = nil
	}
}
