package mint

import (
	"crypto/ed25519"
	"path/filepath"
	"testing"
	"time"

	"irca/gateway/approval"
	"irca/gateway/registry"
	"irca/gateway/state"
	"irca/gateway/store"
	"irca/internal/audit"
	"irca/internal/policy"
	"irca/internal/wire"
)

func TestAResentSpendIsNotRefusedByItsOwnCount(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	db, err := store.Open(filepath.Join(dir, store.FileName))
	check(err)
	defer db.Close()
	log, err := audit.Open(audit.Config{Dir: audit.Dir(dir), Name: audit.GatewayName, Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))})
	check(err)
	defer log.Close()
	p, err := policy.Parse("policy", []byte("trust_domain: test\nnodes: {bank: {channels: [a], tools: {pay: {rate: 1/h}}}}"))
	check(err)
	m := &Mint{Store: db, Approvals: &approval.Desk{Store: db, Audit: log, Now: time.Now}, Now: time.Now}

	_, err = m.Approvals.File(approval.Call{
		Filing: wire.Filing{Capability: "bank/pay", Call: []byte(`{"method":"tools/call","params":{"name":"pay","arguments":{}}}`)},
		Caller: "agent", Offered: func(string) bool { return true },
	})
	id := wire.AsRefusal(err, wire.ApprovalRequired, "").ID
	_, err = m.Approvals.Decide(approval.Decision{ID: id, Operator: "risk", Approve: true}, func(wire.Approval) error { return nil })
	check(err)

	own := wire.NewID()
	for i, decision := range []string{own, own, wire.NewID()} {
		spent, err := m.Spend(registry.Caller{Node: "bank", State: &state.Snapshot{Policy: p}}, wire.Spend{Caller: "agent", Name: "pay", DecisionID: decision, ApprovalID: id})
		if check(err); (spent.Refusal == nil) != (decision == own) {
			t.Errorf("spend %d: %v", i+1, spent.Refusal)
		}
	}
}
