package evidence

import (
	"testing"

	"irca/internal/audit"
)

func TestChainOfAnIngressWhoseClockIsAhead(t *testing.T) {
	chain := chainOf([]Entry{
		{audit.GatewayName, audit.Record{Event: audit.Granted, ID: "child", Parent: "first"}},
		{"a.1", audit.Record{Event: audit.Dispatched, ID: "first"}},
		{"a.1", audit.Record{Event: audit.Dispatched, ID: "own", Parent: "own"}},
	})
	if len(chain) != 2 || chain[0].Outcome != Running || len(chain[0].Calls) != 1 || chain[0].Calls[0].ID != "child" || len(chain[1].Calls) != 0 {
		t.Errorf("got %+v", chain)
	}
}
