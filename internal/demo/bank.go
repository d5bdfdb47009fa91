package demo

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A bank is an ordinary MCP server on the official SDK. It knows nothing of irca.
type bank struct{ calls atomic.Int64 }

type customer struct {
	CustomerID int `json:"customer_id" jsonschema:"the customer's number"`
}

type score struct {
	CustomerID int `json:"customer_id"`
	Score      int `json:"score"`
}

type product struct {
	Product string `json:"product" jsonschema:"the kind of loan, such as mortgage"`
}

type payment struct {
	To     string  `json:"to" jsonschema:"the account to pay"`
	Amount float64 `json:"amount"`
}

type note struct {
	Note string `json:"note"`
}

func (b *bank) server() *mcp.Server {
	server := newServer(bankNode)
	addTool(b, server, "fetch_score", "Fetch the credit score of a customer.", func(in customer) score {
		return score{in.CustomerID, 550 + in.CustomerID*37%300}
	})
	addTool(b, server, "search_rates", "Search today's interest rates for loans and mortgages.", func(in product) note {
		return note{in.Product + ": 3.9% fixed for ten years"}
	})
	addTool(b, server, "transfer", "Transfer money to an account.", func(in payment) note {
		return note{fmt.Sprintf("sent %.2f to %s", in.Amount, in.To)}
	})
	addTool(b, server, "export_all", "Export all records that the bank holds.", func(struct{}) note {
		return note{"every record of every customer"}
	})
	return server
}

func newServer(name string) *mcp.Server {
	return mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, nil)
}

func addTool[In, Out any](b *bank, server *mcp.Server, name, description string, run func(In) Out) {
	mcp.AddTool(server, &mcp.Tool{Name: name, Description: description}, func(_ context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, Out, error) {
		b.calls.Add(1)
		return nil, run(in), nil
	})
}
