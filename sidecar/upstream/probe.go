package upstream

import (
	"context"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

const probeCaller = "irca-check"

// Probe connects to a server as its sidecar would, and returns the revision that
// they agree on and the number of tools on the first page of its list.
func Probe(ctx context.Context, server hop.Handler) (version string, tools int, err error) {
	named := hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
		req.Header.Set(CallerHeader, probeCaller)
		return server.Do(ctx, req)
	})
	session, _, err := mcp.Connect(ctx, named)
	if err != nil {
		return "", 0, err
	}
	defer session.Close(ctx, named) // what is not closed expires
	result, err := session.CallRaw(ctx, named, mcp.MethodListTools, jsonrpc.Object{})
	if e, ok := errors.AsType[*mcp.ServerError](err); ok && e.Code == strconv.Itoa(jsonrpc.CodeNoMethod) {
		return session.Version, 0, nil
	} else if err != nil {
		return "", 0, err
	}
	var page struct {
		Tools []jsontext.Value `json:"tools"`
	}
	err = json.Unmarshal(result, &page, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return session.Version, len(page.Tools), err
}
