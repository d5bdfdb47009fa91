package demo

import (
	"context"
	"fmt"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/api"
	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// A permit is a DET got by hand with the agent's own identity, as its sidecar
// gets them, so that the story can show one and then misuse it.
type permit struct {
	wire.Authorization
	source *identity.Source
	tool   string
	salt   det.Salt
}

func callParams(tool string, customerID int) jsonrpc.Object {
	return jsonrpc.Object{}.WithText("name", tool).With("arguments", fmt.Appendf(nil, `{"customer_id":%d}`, customerID))
}

func (m *mesh) authorize(ctx context.Context, capability string, customerID int) (*permit, error) {
	parsed, err := wire.ParseCapability(capability)
	if err != nil {
		return nil, err
	}
	p := &permit{tool: parsed.Name, salt: det.NewSalt()}
	if p.source, err = identity.Load(m.path(agentNode), m.Now); err != nil {
		return nil, err
	}
	address, err := api.Address(m.local.URL)
	if err != nil {
		return nil, err
	}
	params, err := strictjson.Parse(callParams(p.tool, customerID).JSON())
	if err != nil {
		return nil, err
	}
	client := api.NewClient(address, p.source.ClientTLS(identity.OfKind(identity.Gateway)))
	defer client.Close()
	request := wire.AuthorizeRequest{Capability: capability, ParamsDigest: det.Digest(p.salt, det.Canonical(mcp.MethodCallTool, params))}
	return p, client.Post(ctx, wire.PathAuthorize, request, &p.Authorization)
}

// present sends the DET to its audience, with a call for customerID.
func (p *permit) present(ctx context.Context, customerID int) (strictjson.Value, error) {
	client := hop.NewClient(hop.ClientConfig{Network: "tcp", Address: p.Target.Address, TLS: p.source.ClientTLS(identity.Instance(p.Target.Node, p.Target.Instance))})
	defer client.Close()
	withDET := hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
		req.Header.Set(det.Header, p.DET)
		req.Header.Set(det.SaltHeader, p.salt.String())
		return client.Do(ctx, req)
	})
	return (&mcp.Session{Version: mcp.Modern}).Call(ctx, withDET, mcp.MethodCallTool, callParams(p.tool, customerID))
}
