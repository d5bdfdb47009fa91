package egress

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// A toolset is what one of the egress's own MCP servers offers.
type toolset interface {
	instructions() string
	list(ctx context.Context, legacy bool) ([][]byte, error)
	call(ctx context.Context, r request) (*hop.Response, error)
}

// localVersions are the revisions of the egress's own servers, newest first.
var localVersions = []string{mcp.Modern, mcp.Legacy, "2025-06-18", "2025-03-26", "2024-11-05"}

const (
	methodSetLevel     = "logging/setLevel"
	methodRootsChanged = "notifications/roots/list_changed"
)

// serveLocal is an MCP server of both eras, which serves tools only.
func (e *Egress) serveLocal(ctx context.Context, r request, tools toolset) (*hop.Response, error) {
	all, changes := tools.(allTools)
	about := func() jsonrpc.Object {
		capabilities := fmt.Appendf(nil, `{"tools":{"listChanged":%t},"logging":{}}`, changes)
		return jsonrpc.Object{}.With("capabilities", capabilities).WithText("instructions", tools.instructions())
	}
	switch {
	case r.http.Method == http.MethodGet && changes && r.session() != "":
		return all.announce(ctx, r), nil
	case r.http.Method == http.MethodGet:
		resp := hop.Reply(http.StatusMethodNotAllowed, "", nil)
		resp.Header.Set("Allow", "POST, DELETE")
		return resp, nil
	case r.http.Method == http.MethodDelete:
		e.forgetClient(ctx, r.ownSession())
		return hop.Reply(http.StatusNoContent, "", nil), nil
	case !r.IsRequest():
		switch r.Method {
		case "":
			e.questions.answer(r)
		case mcp.MethodCancelled:
			e.running.cancel(r.callKey(r.Params.Get("requestId").Raw()))
		case methodRootsChanged:
			e.sessions.noteRootsChanged(r.ownSession(), r.behalf.UserName())
		}
		return hop.Reply(http.StatusAccepted, "", nil), nil
	case r.Version != "" && r.Version != mcp.Modern:
		return nil, mcp.UnsupportedVersion(r.Message, localVersions)
	case r.Method == mcp.MethodDiscover && r.Version != "":
		meta := jsonrpc.Object{}.With(mcp.ServerInfoKey, mcp.Implementation())
		return r.AnswerPrivately(about().With("supportedVersions", mcp.Strings(localVersions)).With("_meta", meta.JSON())), nil
	case r.Method == mcp.MethodInitialize:
		version := r.Params.Get("protocolVersion").Text()
		if !slices.Contains(localVersions[1:], version) {
			version = mcp.Legacy
		}
		resp := r.Answer(about().WithText("protocolVersion", version).With("serverInfo", mcp.Implementation()))
		resp.Header.Set(mcp.SessionHeader, newSessionID(version, r.Params.Get("capabilities")))
		return resp, nil
	case r.Method == "ping":
		return r.Answer(jsonrpc.Object{}), nil
	case r.Method == methodSetLevel && r.Version == "":
		level := r.Params.Get("level").Text()
		if !slices.Contains(logLevels, level) {
			return nil, wire.Refuse(wire.InvalidArguments, "level must be one of %s", strings.Join(logLevels, ", "))
		}
		e.levels.set(r.ownSession(), r.behalf.UserName(), level)
		return r.Answer(jsonrpc.Object{}), nil
	case r.Method == mcp.MethodListen && changes && r.Version != "":
		return all.announce(ctx, r), nil
	case r.Method == mcp.MethodListTools:
		definitions, err := tools.list(ctx, r.Version == "")
		return r.AnswerList(definitions), err
	case r.Class() == mcp.List:
		return r.AnswerList(nil), nil
	case r.Method == mcp.MethodCallTool:
		return e.running.run(ctx, r, tools.call)
	}
	return nil, r.NoSuchMethod()
}

// forgetClient frees what the egress and its servers hold for a client that has left.
func (e *Egress) forgetClient(ctx context.Context, id string) {
	if id != "" {
		e.levels.set(id, "", "")
		e.sessions.closeIf(context.WithoutCancel(ctx), func(v *conversation) bool { return v.client == id })
	}
}

// A callKey names a legacy request. Those of the modern era are cancelled by closing their stream.
type callKey struct{ session, id string }

func (r request) callKey(id []byte) callKey {
	return callKey{r.ownSession(), jsonrpc.Key(id)}
}

// running holds the calls that a legacy client could cancel.
type running struct{ calls sync.Map }

func (rs *running) run(ctx context.Context, r request, call func(context.Context, request) (*hop.Response, error)) (*hop.Response, error) {
	key := r.callKey(r.ID)
	if key.session == "" {
		return call(ctx, r)
	}
	ctx, cancel := context.WithCancel(ctx)
	rs.calls.Store(key, &cancel)
	done := func() {
		rs.calls.CompareAndDelete(key, &cancel)
		cancel()
	}
	resp, err := call(ctx, r)
	if err != nil {
		done()
		return nil, err
	}
	resp.Body = afterClose{resp.Body, done}
	return resp, nil
}

func (rs *running) cancel(key callKey) {
	if cancel, ok := rs.calls.Load(key); ok {
		(*cancel.(*context.CancelFunc))()
	}
}

type afterClose struct {
	io.ReadCloser
	after func()
}

func (a afterClose) Close() error {
	defer a.after()
	return a.ReadCloser.Close()
}
