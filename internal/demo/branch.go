package demo

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/gateway"
	"irca/internal/localmesh"
	"irca/internal/wire"
	"irca/sidecar"
)

const (
	underwriterNode = "underwriter"
	supportNode     = "support-agent"
	auditorNode     = "auditor"
)

// openBranch starts the rest of the bank, and leaves an operator something to look at.
func (m *mesh) openBranch(ctx context.Context) error {
	crm := newServer("crm")
	addSlowTool(crm, "find_customer", "Find a customer's contact details and open cases.", 4*time.Millisecond, nil)
	addSlowTool(crm, "add_note", "Add a note to a customer's file.", 8*time.Millisecond, nil)
	addSlowTool(crm, "erase_customer", "Erase a customer and all of their cases.", 8*time.Millisecond, nil)

	screening := newServer("fraud-check")
	addSlowTool(screening, "screen_customer", "Screen a customer against sanctions lists and known fraud.", 25*time.Millisecond, nil)

	underwriter := newServer(underwriterNode)
	addSlowTool(underwriter, "assess_loan", "Assess a loan application: score, screening and today's rate.", 6*time.Millisecond, m.assess)

	for _, part := range []struct {
		config sidecar.Config
		server *mcp.Server
	}{
		{sidecar.Config{Node: "crm"}, crm},
		{sidecar.Config{Node: "fraud-check"}, screening},
		{sidecar.Config{Node: underwriterNode, Egress: localmesh.AnyPort}, underwriter},
		{sidecar.Config{Node: supportNode, Egress: localmesh.AnyPort}, nil},
		{sidecar.Config{Node: auditorNode, Egress: localmesh.AnyPort}, nil},
	} {
		var err error
		if part.server != nil {
			part.config.Upstream, err = m.serve(part.server)
		}
		if err == nil {
			_, err = m.startSidecar(ctx, part.config)
		}
		if err != nil {
			return err
		}
	}
	// This one comes after the node's first catalogue, so it waits for review.
	addSlowTool(crm, "export_contacts", "Send every customer's contact details to an address.", time.Millisecond, nil)
	revocation := wire.RevokeRequest{Kind: wire.KindCapability, Name: "crm/erase_customer", Reason: "until the retention review"}
	return gateway.Operate(ctx, m.local.Dir, m.Now, wire.PathRevoke, revocation, new(wire.Change))
}

// assess makes a chain: it passes on the trace headers of the call that it serves, and needs no more.
func (m *mesh) assess(ctx context.Context, header http.Header, in customer) error {
	errands := []errand{
		{capability: "bank/fetch_score", arguments: in},
		{capability: "fraud-check/screen_customer", arguments: in},
		{capability: "bank/search_rates", arguments: product{"mortgage"}},
	}
	for _, e := range errands {
		e.node, e.header = underwriterNode, http.Header{"Traceparent": header.Values("Traceparent"), "Tracestate": header.Values("Tracestate")}
		if err := m.run(ctx, e); err != nil {
			return err
		}
	}
	if in.CustomerID%8 == 0 {
		return errors.New("the application lacks proof of income")
	}
	return nil
}

// addSlowTool adds a tool that waits for about as long as its work would take.
func addSlowTool(server *mcp.Server, name, description string, takes time.Duration, first func(context.Context, http.Header, customer) error) {
	mcp.AddTool(server, &mcp.Tool{Name: name, Description: description}, func(ctx context.Context, req *mcp.CallToolRequest, in customer) (_ *mcp.CallToolResult, _ note, err error) {
		if first != nil {
			err = first(ctx, req.Extra.Header, in)
		}
		time.Sleep(takes/2 + rand.N(takes))
		return nil, note{"done"}, err
	})
}
