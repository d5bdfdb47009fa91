package ingress

import (
	"context"
	"crypto/ed25519"
	"io"
	"log/slog"
	"net/http"
	"testing"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/wire"
	"irca/sidecar/guard"
	"irca/sidecar/mcp"
)

// A lossyGateway acts on a deregistration, and loses the answer.
type lossyGateway struct{ inService bool }

func (g *lossyGateway) Post(_ context.Context, path string, _, _ any) error {
	if g.inService = path == wire.PathRegister; !g.inService {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func TestAnIngressRegistersAgainAfterALostAnswerToItsDeregistration(t *testing.T) {
	gateway, up := new(lossyGateway), true
	server := hop.HandlerFunc(func(_ context.Context, req *hop.Request) (*hop.Response, error) {
		if !up {
			return nil, hop.ErrNotSent
		}
		m, _ := mcp.Parse(req.Body)
		const result = `{"supportedVersions":["` + mcp.Modern + `"],"tools":[{"name":"note","inputSchema":{}}]}`
		return hop.Reply(http.StatusOK, mcp.JSON, jsonrpc.Result(m.ID, []byte(result))), nil
	})
	r := NewRegistrar(RegistrarConfig{Guard: new(guard.Guard), Upstream: server, Gateway: gateway, Key: make(ed25519.PrivateKey, ed25519.PrivateKeySize), Logger: slog.New(slog.DiscardHandler)})
	for _, up = range []bool{true, false, true} {
		if err := r.sync(t.Context()); (err == nil) != up || gateway.inService != up {
			t.Fatalf("the server is up: %t; in service: %t; got %v", up, gateway.inService, err)
		}
	}
}
