package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/sidecar/egress"
	"irca/sidecar/mcp"
)

// An agent is the command line acting as an MCP client of an egress.
type agent struct{ address, token, actor string }

func agentFlags(cmd *cobra.Command) *agent {
	a := new(agent)
	cmd.Flags().StringVar(&a.address, "egress", "", "`address` of the node's egress, or its public URL")
	cmd.Flags().StringVar(&a.token, "egress-token", "", "its bearer `token`, if it has one")
	require(cmd, "egress")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return a
}

func (a *agent) request(ctx context.Context, method string, params jsonrpc.Object) (strictjson.Value, error) {
	address := a.address
	if hostPort, isURL := strings.CutPrefix(address, "http://"); isURL {
		address, _, _ = strings.Cut(hostPort, "/")
	}
	var secure *tls.Config
	if u, err := url.Parse(address); err == nil && u.Scheme == "https" {
		address, secure = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")), new(tls.Config)
	}
	network, address, err := hop.ParseAddress(address)
	if err != nil {
		return strictjson.Value{}, fmt.Errorf("--egress: %w", err)
	}
	client := hop.NewClient(hop.ClientConfig{Network: network, Address: address, TLS: secure})
	defer client.Close()
	result, err := (&mcp.Session{Version: mcp.Modern}).Call(ctx, hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
		if a.token != "" {
			req.Header.Set("Authorization", "Bearer "+a.token)
		}
		if a.actor != "" {
			req.Header.Set(egress.ActorHeader, a.actor)
		}
		resp, err := client.Do(ctx, req)
		if err == nil && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/plain") {
			text, _ := hop.ReadAll(resp, 1<<10)
			return nil, fmt.Errorf("%s answered HTTP %d: %s", a.address, resp.Status, oneLine(string(text), 200))
		}
		return resp, err
	}), method, params)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		err = fmt.Errorf("the certificate of %s is not trusted: use the name that it was issued for, and set SSL_CERT_FILE if its CA is private (%w)", a.address, err)
	} else if errors.Is(err, hop.ErrNotSent) {
		err = fmt.Errorf("no egress answers at %s: start `irca sidecar --egress %[1]s ...` (%w)", a.address, err)
	}
	return result, err
}

// useTool calls one of the egress's two tools, and returns the mesh's refusal beside the result that holds it.
func (a *agent) useTool(ctx context.Context, name string, arguments jsonrpc.Object) (strictjson.Value, error) {
	result, err := a.request(ctx, mcp.MethodCallTool, jsonrpc.Object{}.WithText("name", name).With("arguments", arguments.JSON()))
	if refusal := mcp.RefusalOf(result); refusal != nil {
		err = refusal
	}
	return result, err
}
