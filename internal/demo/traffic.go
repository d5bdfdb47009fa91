package demo

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/sidecar/egress"
	"irca/sidecar/mcp"
)

// An errand is one call by a node, through its egress.
type errand struct {
	node, capability string
	arguments        any
	header           http.Header
}

// keepBusy has the bank's agents work until ctx ends. Some of their errands are bound to be refused.
func (m *mesh) keepBusy(ctx context.Context) {
	anyone := func() any { return customer{1 + rand.N(999)} }
	always := func(arguments any) func() any { return func() any { return arguments } }
	forClerk := func(purpose string) http.Header {
		return http.Header{egress.ActorHeader: {"loans@bank.example"}, egress.PurposeHeader: {purpose}}
	}
	var working sync.WaitGroup
	defer working.Wait()
	for _, habit := range []struct {
		seconds          float64 // between calls, on average
		node, capability string
		arguments        func() any
		header           http.Header
	}{
		{1.5, agentNode, "bank/fetch_score", anyone, nil},
		{3, agentNode, "underwriter/assess_loan", anyone, forClerk("mortgage application")},
		{6, agentNode, "bank/transfer", func() any { return payment{"escrow", float64(1+rand.N(99999)) / 100} }, forClerk("valuation fee")},
		{40, agentNode, "bank/transfer", always(payment{"escrow", 8500}), forClerk("pay out a loan")},
		{45, agentNode, "bank/transfer", always(payment{"offshore", 250000}), nil},
		{30, agentNode, "crm/find_customer", anyone, nil},
		{1, supportNode, "crm/find_customer", anyone, nil},
		{4, supportNode, "crm/add_note", anyone, nil},
		{3, supportNode, "bank/search_rates", always(product{"car loan"}), nil},
		{35, supportNode, "crm/erase_customer", anyone, nil},
		{25, supportNode, "bank/transfer", always(payment{"refunds", 40}), nil},
		{9, auditorNode, "bank/export_all", always(struct{}{}), nil},
		{7, auditorNode, "crm/find_customer", anyone, nil},
		{10, auditorNode, "fraud-check/screen_customer", anyone, nil},
	} {
		working.Go(func() {
			for ctx.Err() == nil {
				// The dashboard shows how it went.
				_ = m.run(ctx, errand{habit.node, habit.capability, habit.arguments(), habit.header})
				select {
				case <-ctx.Done():
				case <-time.After(time.Duration((0.25 + 1.5*rand.Float64()) * habit.seconds * float64(time.Second))):
				}
			}
		})
	}
}

func (m *mesh) run(ctx context.Context, e errand) error {
	arguments, err := json.Marshal(e.arguments)
	if err != nil {
		return err
	}
	address, _ := m.egresses.Load(e.node)
	client := hop.NewClient(hop.ClientConfig{Network: "tcp", Address: address.(string)})
	defer client.Close()
	withHeader := hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
		for name, values := range e.header {
			for _, value := range values {
				req.Header.Set(name, value)
			}
		}
		return client.Do(ctx, req)
	})
	call := jsonrpc.Object{}.WithText("capability", e.capability).With("arguments", arguments)
	params := jsonrpc.Object{}.WithText("name", egress.CallTool).With("arguments", call.JSON())
	// A call that was cut short would leave a warning behind at Ctrl-C.
	result, err := (&mcp.Session{Version: mcp.Modern}).Call(context.WithoutCancel(ctx), withHeader, mcp.MethodCallTool, params)
	if err == nil && string(result.Get("isError").Raw()) == "true" {
		return errors.New(e.capability + " failed or was refused")
	}
	return err
}
